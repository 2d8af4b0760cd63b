"""Help, option spelling, and the messages for mistakes."""

import re

from harness import SOURCE, TestCase, main


class Usage(TestCase):
    def commands(self):
        names = re.findall(r"^  ([a-z]+)  +\S", self.clinfer("--help").stdout, re.M)
        self.assertLessEqual({"run", "chat", "bench", "pull"}, set(names))
        return [name for name in names if name != "help"]

    def mistake(self, *arguments):
        result = self.clinfer(*arguments, status=2)
        self.assertEqual(result.stdout, "")
        return result.stderr

    def test_version(self):
        self.assertRegex(self.clinfer("--version").stdout, r"\Aclinfer \d+\.\d+\.\d+\n\Z")

    def test_every_command_has_help_with_an_example(self):
        for command in self.commands():
            page = self.clinfer(command, "--help").stdout
            self.assertRegex(page, rf"(?s)\AUsage: clinfer {command} .*Example:.*clinfer {command}")
            self.assertEqual(self.clinfer("help", command).stdout, page)
            self.assertLessEqual(max(map(len, page.splitlines())), 100, command)
            rows = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", page, re.M)
            names = ", ".join(rows).split(", ")
            self.assertEqual(len(names), len(set(names)), f"{command} has a spelling twice")

    def test_the_manual_names_only_options_that_exist(self):
        pages = "".join(self.clinfer(command, "--help").stdout for command in self.commands())
        for_users = "cli models speech speak encoders onnx server devices troubleshooting tuning"
        manual = "".join((SOURCE / f"doc/{name}.md").read_text() for name in for_users.split())
        named = set(re.findall(r"`(--?[a-z][a-z-]*)", manual))
        self.assertGreater(len(named), 20)
        known = set(re.findall(r"--?[a-z][a-z-]*", pages)) | {"--help", "--version"}
        self.assertEqual(named - known, {"--phoneme"})  # named as the one that Piper has alone

    def test_mistyped_names_get_the_nearest(self):
        self.assertIn("Usage:", self.mistake())
        self.assertIn("did you mean 'bench'", self.mistake("bnech"))
        self.assertIn("the command comes first", self.mistake("-m", "model.gguf"))
        self.assertIn("did you mean '--platform'", self.mistake("run", "--platfrom", "cpu"))
        self.assertIn("did you mean '--ignore-eos'", self.mistake("run", "--ignore"))
        self.assertIn("did you mean '-ngl'", self.mistake("run", "--ngl", "1"))
        self.assertIn("run --help", self.mistake("run", "--frobnicate"))

    def test_underscores_and_equals_signs(self):
        self.assertIn("--top-k: expected", self.mistake("run", "--top_k=a_b"))
        self.assertIn("not 'a_b'", self.mistake("run", "--top_k", "a_b"))
        self.assertIn("--raw: takes no value", self.mistake("run", "--raw=1"))
        self.assertIn("-n: needs a value", self.mistake("run", "-n"))
        self.assertIn("hello: unexpected argument", self.mistake("run", "hello"))

    def test_values_are_checked(self):
        for option, values in {
            "-n": ["", "1.5", "12x", " 1", "0x10", "-3", "2147483648", "1e3"],
            "-c": ["-1", "99999999999999999999"],
            "--temp": ["nan", "inf", "-0.1", "0,5", "1e99"],
            "--top-p": ["1.01"],
            "--seed": ["-2", "x", "9223372036854775808"],
            "-t": ["-2", "1025"],
            "--repeat-last-n": ["-2", "all"],
            "-ctk": ["q5_0"],
            "--quantize": ["q5_k"],
        }.items():
            for value in values:
                self.assertIn(f"{option}: expected", self.mistake("run", option, value))

    def test_options_that_are_missing_or_exclude_each_other(self):
        self.assertIn("give -m", self.mistake("run", "-p", "x"))
        self.assertIn("-m hf:owner/repo", self.mistake("run", "-m", "owner/repo"))
        self.assertIn("-m and -hf", self.mistake("run", "-m", "x", "-hf", "a/b"))
        self.assertIn("-p and -f", self.mistake("run", "-m", "x", "-p", "x", "-f", "x"))
        self.assertIn("--raw", self.mistake("run", "-m", "x", "-p", "x", "--raw", "-sys", "x"))
        self.assertIn("give -f", self.mistake("perplexity", "-m", "x"))

    def test_transcripts_cannot_share_a_file_by_another_spelling(self):
        first, second = self.write("first.txt", ""), self.write("second.wav", "")
        (self.folder / "link").symlink_to(".")
        (self.folder / "alias.txt").symlink_to(self.write("old.txt", ""))
        for names in ("a", "./a"), ("a", "link/a"), ("old", "alias"), ("a", "./first"):
            options = [word for name in names for word in ("-of", f"{self.folder}/{name}")]
            message = self.mistake("transcribe", "-m", "x", *options, first, second)
            self.assertIn("would overwrite", message, names)

    def test_control_characters_are_spelled_out(self):
        message = self.mistake("tokenize", "-p", "x", "-m", b"\x1b[2J\xc2\x9b\r\xff\xc3\xa9%s")
        self.assertIn("\\u001b[2J\\u009b\\u000d\\xffé%s: ", message)


if __name__ == "__main__":
    main()
