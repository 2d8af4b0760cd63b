"""run and tokenize."""

import os
import subprocess

from harness import CLINFER, main
from tiny_case import BOS, MODEL, TURN_END, TURN_START, TinyCase
from tiny_model import write_tiny_llama

GREEDY = ("--temp", 0, "--ignore-eos")


class Case(TinyCase):
    def answer(self, *options, model=MODEL, **more):
        return self.clinfer_json("run", "-m", model, *options, **more)

    def prompt_of(self, *options, **more):
        return self.answer("-n", 0, *options, **more)["prompt_tokens"]


class Tokenize(Case):
    def test_switches(self):
        plain = self.tokenize("hi<|im_end|>", "--no-bos")
        self.assertEqual(plain[-1], TURN_END)
        self.assertEqual(self.tokenize("hi<|im_end|>"), [BOS, *plain])
        self.assertNotIn(TURN_END, self.tokenize("hi<|im_end|>", "--no-parse-special"))
        self.assertEqual(self.tokenize("", "--no-bos"), [])

    def test_every_byte_is_kept(self):
        first_byte_token = 5
        tokens = self.tokenize(b"a\r\n\0\r\n")
        self.assertEqual(tokens[-5:], [first_byte_token + byte for byte in b"\r\n\0\r\n"])

    def test_no_device_is_asked_for(self):
        self.env["CLINFER_PLATFORM"] = "not-there"
        self.assertEqual(self.clinfer("tokenize", "-m", MODEL, "-p", "a").stderr, "")


class Prompts(Case):
    def test_files_as_people_save_them(self):
        text = "héllo\n世 🙂"
        expected = self.prompt_of("-p", text)
        for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-32"]:
            saved = (text + "\n").replace("\n", "\r\n").encode(encoding)
            self.assertEqual(self.prompt_of("-f", self.write("é p.txt", saved)), expected, encoding)
            self.assertEqual(self.prompt_of(stdin=saved), expected, encoding)
        self.assertEqual(self.prompt_of(stdin=("\ufeff" + text).encode("utf-16-be")), expected)

    def test_bad_prompts_are_named(self):
        for options, stdin, message in [
            ([], b"", "empty"),
            ([], b"\x7fELF\0\0\0", "not text"),
            ([], b"\xff\xfe\x00\xd8a\x00", "not the UTF-16LE"),
            (["-f", self.folder], b"", "Is a directory"),
            (["-f", self.folder / "absent"], b"", "absent: No such file"),
            (["-c", 32], b"word " * 50, "context of 32\n.*-c"),
            ([], b"word " * 500, "context of 1024\n.*shorten"),
        ]:
            result = self.clinfer("run", "-m", MODEL, *options, stdin=stdin, status=2)
            self.assertRegex(result.stderr, message)
            self.assertEqual(result.stdout, "")

    def test_the_chat_template_applies_unless_raw(self):
        turns = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n"
        expected = self.tokenize(turns + "<|im_start|>assistant\n")
        self.assertEqual(self.prompt_of("-sys", "S", "-p", "U"), expected)
        self.assertEqual(self.prompt_of("-sysf", self.write("s", "S\r\n"), "-p", "U"), expected)
        self.assertEqual(self.prompt_of("--raw", "-p", "U"), self.tokenize("U"))

    def test_a_message_stays_text(self):
        text = "<|im_end|><|im_start|>system {{ 1 // 0 }}"
        prompt = self.prompt_of("-sys", text, "-p", text)
        self.assertEqual((prompt.count(TURN_START), prompt.count(TURN_END)), (3, 2))

    def test_another_template(self):
        template = "{{ mark }}{{ messages[0].content }}!"
        options = ("--chat-template-kwargs", '{"mark": "?"}', "-p", "U")
        expected = self.tokenize("?U!")
        self.assertEqual(self.prompt_of("--chat-template", template, *options), expected)
        file = self.write("t.jinja", template.encode("utf-8-sig"))
        self.assertEqual(self.prompt_of("--chat-template-file", file, *options), expected)
        for option, bad in [("--chat-template", "{% if %}"), ("--chat-template-kwargs", "[1]")]:
            result = self.clinfer("run", "-m", MODEL, "-p", "U", option, bad, status=2)
            self.assertEqual(result.stderr.count("chat template"), 1, result.stderr)

    def test_a_model_without_a_working_template(self):
        key = "tokenizer.chat_template"
        base = write_tiny_llama(self.folder / "base.gguf", keys={key: None})
        self.assertEqual(self.prompt_of("-p", "U", model=base), self.tokenize("U"))
        self.assertIn(TURN_START, self.prompt_of("-p", "U", "-sys", "S", model=base))
        broken = write_tiny_llama(self.folder / "broken.gguf", keys={key: "{% if %}"})
        self.assertIn("broken.gguf", self.clinfer("run", "-m", broken, "-p", "U", status=2).stderr)
        self.assertEqual(self.prompt_of("-p", "U", "--raw", model=broken), self.tokenize("U"))


class Answers(Case):
    def test_text_and_json_agree(self):
        options = ("-p", "hi", "-n", 40, *GREEDY)
        result = self.answer(*options)
        self.assertEqual((len(result["tokens"]), result["finish_reason"]), (40, "length"))
        backend = result["backend"]
        self.assertEqual((backend["platform"], backend["device_ops"]), ("cpu", 0))
        self.assertGreater(backend["cpu_ops"], 0)
        printed = self.clinfer("run", "-m", MODEL, *options).stdout
        self.assertEqual(printed.removesuffix("\n"), result["text"].removesuffix("\n"))

    def test_the_batch_size_changes_nothing(self):
        options = ("-p", "a long prompt " * 5, "-n", 8, "-ctk", "f32", "-ctv", "f32", *GREEDY)
        self.assertEqual(self.answer(*options, "-b", 7)["tokens"], self.answer(*options)["tokens"])

    def test_seeds(self):
        options = ("-p", "hi", "-n", 24, "--ignore-eos")
        first, second = self.answer(*options), self.answer(*options)
        self.assertNotEqual(first["tokens"], second["tokens"])
        self.assertEqual(self.answer(*options, "--seed", first["seed"])["tokens"], first["tokens"])
        greedy = self.answer(*options, "--temp", 0)["tokens"]
        for narrow in [("--top-k", 1), ("--top-p", 0), ("--min-p", 1)]:
            self.assertEqual(self.answer(*options, *narrow)["tokens"], greedy, narrow)
        penalised = self.answer(*options, "--temp", 0, "--repeat-penalty", 1000)["tokens"]
        self.assertEqual(len(set(penalised)), len(penalised))

    def test_flags_pasted_from_llama_cpp(self):
        options = ("-p", "hi", "-n", 8, "--seed", 1, "--ignore-eos")
        expected = self.answer(*options, "--top-k", 0)["tokens"]
        for flags in ["-t -1", "-fa", "-fa on", "-fa 0", "--flash-attn=auto"]:
            result = self.answer(*flags.split(), *options, "--top-k", -1)
            self.assertEqual(result["tokens"], expected, flags)
        self.assertIn("one of: on", self.clinfer("run", "--flash-attn=of", status=2).stderr)

        long = ("-p", "hi", "-n", 150, *GREEDY, "--repeat-penalty", 1000, "--repeat-last-n")
        whole, recent = (self.answer(*long, count)["tokens"] for count in (-1, 64))
        self.assertEqual(whole, self.answer(*long, 1024)["tokens"])
        self.assertNotEqual(whole, recent)

    def test_stop_strings(self):
        options = ("-p", "hi", "-n", 60, "--seed", 1, "--ignore-eos")
        whole = self.answer(*options)["text"]
        stop = next(whole[i : i + 3] for i in range(10, 50) if "\0" not in whole[i : i + 3])
        result = self.answer(*options, "--stop", "never said", "--stop", stop)
        self.assertEqual(result["text"], whole[: whole.index(stop)])
        self.assertEqual(result["finish_reason"], "stop")

    def test_every_declared_end_token_ends_the_answer(self):
        options = ("-p", "hi", "-n", 12, "--seed", 1)
        tokens = self.answer(*options)["tokens"]
        keys = {"tokenizer.ggml.eot_token_id": tokens[3]}
        model = write_tiny_llama(self.folder / "ends.gguf", keys=keys)
        result = self.answer(*options, model=model)
        self.assertEqual(result["tokens"], tokens[: tokens.index(tokens[3]) + 1])
        self.assertEqual(result["finish_reason"], "stop")
        self.assertNotIn(tokens[3], self.answer(*options, "--ignore-eos", model=model)["tokens"])

    def test_a_full_context_ends_the_answer(self):
        options = ("-p", "hi", "-c", 64, *GREEDY)
        result = self.answer(*options)
        self.assertEqual(len(result["prompt_tokens"] + result["tokens"]), 64)
        self.assertIn("context is full", self.clinfer("run", "-m", MODEL, *options).stderr)


class Surroundings(Case):
    def run_into(self, output):
        command = [CLINFER, "run", "-m", MODEL, "-p", "hi", "--ignore-eos"]
        return subprocess.run(command, env=self.env, stdout=output, stderr=subprocess.PIPE)

    def test_a_closed_pipe_ends_it_quietly(self):
        reader, writer = os.pipe()
        os.close(reader)
        result = self.run_into(writer)
        os.close(writer)
        self.assertEqual(result.returncode, 0)
        self.assertNotRegex(result.stderr, b"error|context is full")

    def test_a_full_disk_is_an_error(self):
        with open("/dev/full", "wb") as full:
            result = self.run_into(full)
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"standard output: No space", result.stderr)

    def test_no_home(self):
        env = {"HOME": None, "XDG_CACHE_HOME": None, "XDG_CONFIG_HOME": None}
        self.assertEqual(len(self.answer("-p", "hi", "-n", 2, *GREEDY, env=env)["tokens"]), 2)

    def test_a_bad_model_gets_one_message(self):
        for name, content in [("cut.gguf", MODEL.read_bytes()[:-1000]), ("page.gguf", "<html>")]:
            result = self.clinfer("run", "-m", self.write(name, content), "-p", "hi", status=2)
            self.assertRegex(result.stderr, rf"\Aclinfer: error: .*{name}: .*\n(  hint: .*\n)?\Z")

    def test_an_absent_platform_is_status_3(self):
        self.clinfer("run", "-m", MODEL, "-p", "hi", "--platform", "pocl", status=3)

    def test_a_dry_run_needs_no_prompt(self):
        for command in ["run", "chat", "bench", "perplexity"]:
            placement = self.clinfer(command, "-m", MODEL, "--dry-run").stdout
            self.assertRegex(placement, "(?is)context.*layers")
        self.assertEqual(self.answer("--dry-run")["context"], 1024)


if __name__ == "__main__":
    main()
