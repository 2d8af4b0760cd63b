"""No command drops or misreads a part of its text."""

import fcntl
import os
import random
import shlex
import socket
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor

from command_case import TEXT, CommandCase
from harness import CLINFER, main

READERS = "run", "chat", "tokenize", "perplexity", "embed", "classify", "speak"
ENCODINGS = "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"
LINES = TEXT + "Zoë is at the café.\n"
WAITING, SILENT = b"waiting for the text", b"open but silent"


class Case(CommandCase):
    def printed(self, *arguments, **options):
        result = self.start(*arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def command(self, name, *more):
        return [CLINFER, name, *map(str, self.commands[name] + more)]

    def launch(self, command, stdin=subprocess.PIPE):
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.env, bufsize=0, **streams)


class Decoding(Case):
    def test_marks_and_line_ends_change_nothing(self):
        for name in READERS:
            expected = self.printed(name, text=LINES)
            for encoding, end in zip(ENCODINGS, ("\r", "\r\n", "\r", "\r\n", "\n")):
                saved = "\ufeff" + (LINES if name == "tokenize" else LINES.replace("\n", end))
                with self.subTest(name, encoding=encoding):
                    self.assertTrue(self.printed(name, text=saved, encoding=encoding) == expected)
        self.assertEqual(
            self.printed("embed", "-p", "cat\rdog", text=""), self.printed("embed", text="cat\ndog")
        )

    def test_blank_lines_count_only_between_texts(self):
        self.assertEqual(len(self.printed("embed", text="\ncat\n\ndog\n\n \n").splitlines()), 4)

    def test_other_encodings_are_refused_by_line(self):
        for name in READERS:
            with self.subTest(name):
                result = self.start(name, text=LINES.replace("\n", "\r\n"), encoding="cp1252")
                self.assertEqual((result.returncode, len(result.stdout)), (2, 0))
                self.assertRegex(result.stderr, b"line 2 is not UTF-8\n.*iconv -f")
        for data, says in [
            ("a\rb\rcafé".encode()[:-1], "line 3 is not UTF-8"),
            (b"\xed\xa0\x80", "line 1 is not UTF-8"),
            (b"\xf4\x90\x80\x80", "line 1 is not UTF-8"),
            (b"a\n\xf8\x88\x80\x80\x80", "line 2 is not UTF-8"),
            (b"\xef\xbb", "line 1 is not UTF-8"),
            ("a\nb".encode("utf-16")[:-1], "line 2 is not the UTF-16LE"),
        ]:
            path = self.write("prompt", data)
            for option in "-f", "-sysf", "--chat-template-file":
                self.assertIn(says, self.start("run", option, path).stderr.decode())

    def test_the_suggested_command_converts_the_file(self):
        for encoding in "cp1252", "utf-16-le":
            path = self.write("Zoë's $(notes)", LINES.encode(encoding))
            hint = self.start("run", "-f", path).stderr.decode()
            converted = subprocess.check_output(hint[hint.index("iconv") :], shell=True)
            self.assertEqual(converted.decode(), LINES)

    def test_arguments_are_text_too(self):
        typed = "café".encode("cp1252").decode(errors="surrogateescape")
        for arguments in [
            *((name, "-p") for name in ("run", "tokenize", "embed", "classify")),
            *(("run", option) for option in ("-sys", "--stop", "--chat-template")),
            ("transcribe", "--prompt"),
            ("speak",),
        ]:
            result = self.start(*arguments, typed)
            self.assertEqual(result.returncode, 2, arguments)
            self.assertIn(b"is not UTF-8", result.stderr)

    def test_a_pipe_may_be_cut_at_any_byte(self):
        def unread(pipe):
            return any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))

        choose = random.Random(1)
        for name in "run", "chat":
            for encoding in ENCODINGS:
                text = "a" + "".join(choose.choices([*"aé世🙂\r\n", "\r\n"], k=20))
                data = ("\ufeff" + text).encode(encoding)
                with self.launch(self.command(name)) as process:
                    while data:
                        data = data[process.stdin.write(data[: choose.randint(1, 3)]) :]
                        while unread(process.stdin) and process.poll() is None:
                            time.sleep(0.001)
                    printed = process.communicate()[0]
                plain = text.replace("\r\n", "\n").replace("\r", "\n")
                self.assertEqual(printed, self.printed(name, text=plain), (encoding, text))


class Values(Case):
    def test_json_that_would_fill_the_memory_is_refused(self):
        def crowded(count):
            return '{"clinfer_snapshot": 1, "text": "a", "x": [' + "[]," * count + "[]]}"

        config = self.commands["embed"][1] / "config.json"
        config.write_text(crowded(5_000_000))
        self.commands["doctor"] = "--from", "-"
        for arguments in ["doctor"], ["speak", "--json-input"], ["embed"]:
            result = self.start(*arguments, text=crowded(200_000))
            self.assertEqual(result.returncode, 2, arguments)
            self.assertIn(b"too many values", result.stderr)


class Piped(Case):
    def prompt_of(self, *options, **more):
        return self.clinfer_json("run", *self.commands["run"], *options, **more)["prompt_tokens"]

    def test_it_follows_the_prompt(self):
        expected = self.prompt_of("-p", "Summarise:\n\nNOTES")
        self.assertEqual(self.prompt_of("-p", "Summarise:", stdin="NOTES\n"), expected)
        file = self.write("prompt", "Summarise:\n")
        self.assertEqual(self.prompt_of("-f", file, stdin="NOTES\r\n"), expected)
        for name, option, between in [
            ("tokenize", ["-p"], "\n\n"),
            ("embed", ["-p"], "\n"),
            ("classify", ["-p"], "\n"),
            ("speak", [], "\n"),
        ]:
            joined = self.printed(name, text=f"Cat{between}Dog\nMat")
            self.assertTrue(self.printed(name, *option, "Cat", text="Dog\nMat") == joined, name)
            from_file = "-i" if name == "speak" else "-f", self.write("first", "Cat")
            self.assertTrue(self.printed(name, *from_file, text="Dog\nMat") == joined, name)

    def test_a_caller_keeps_its_own_standard_input(self):
        words = self.command("tokenize", "-p", "a")
        call = shlex.join(map(str, words))
        alone, joined = (self.printed("tokenize", text=text) for text in ("a", "a\n\nb\nc\n"))
        program = f"import os; os.system({call!r}); print(input())"
        added, left = b"adding the text", b"`cat | clinfer ...` adds"
        for script, expected, note in [
            (f"cat | while read l; do {call}; done", alone * 2, left),
            (f"cat | while read l; do timeout 60 {call}; done", alone * 2, left),
            (f"printf '%s\\n' {shlex.quote(call)} 'echo end' | bash", alone + b"end\n", left),
            (shlex.join([sys.executable, "-c", program]), alone + b"b\n", left),
            (f"cat | {call}; true", joined, added),
            (f"cat | timeout 60 nice {call}; true", joined, added),
            (f"cat | sh -c {shlex.quote(call)}; true", joined, added),
        ]:
            printed, notes = self.launch(["bash", "-c", script]).communicate(b"b\nc\n")
            self.assertEqual(printed, expected, script)
            self.assertIn(note, notes, script)

    def test_a_file_is_read_once_and_a_loop_keeps_its_list(self):
        for options, skipped, text in [
            (["-p", "a"], 0, "a\n\none\ntwo"),
            (["-p", "a"], 4, "a"),
            (["-f", "/dev/stdin"], 0, "one\ntwo"),
        ]:
            with self.write("list", "one\ntwo").open("rb", buffering=0) as file:
                file.read(skipped)
                printed = self.launch(self.command("run", *options), file).communicate()[0]
            self.assertEqual(printed, self.printed("run", text=text), options)

    def await_note(self, process, note):
        self.assertTrue(any(note in line for line in process.stderr), note)

    def slow_pipeline(self):
        with self.launch(["cat"]) as writer:
            process = self.launch(self.command("run", "-p", "a"), writer.stdout)
            self.await_note(process, WAITING)
            writer.stdin.write(b"b")
        self.assertEqual(process.communicate()[0], self.printed("run", text="a\n\nb"))

    def idle(self, stdin=subprocess.PIPE):
        with self.launch(self.command("run", "-p", "a"), stdin) as process:
            self.assertEqual(process.stdout.read(), self.printed("run", text="a"))
        self.assertEqual(process.returncode, 0)

    def idle_socket(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.idle(theirs)

    def hidden_writer(self):
        """No process shows the write end, which is on its way through a socket."""
        (reader, writer), (ours, theirs) = os.pipe(), socket.socketpair()
        with ours, theirs, open(reader) as stdin:
            socket.send_fds(ours, [b"x"], [writer])
            os.close(writer)
            self.idle(stdin)

    def late(self):
        """Its output fills the pipe, so it cannot end before the text is sent."""
        with self.launch(self.command("tokenize", "-p", "a" * 100000)) as process:
            self.await_note(process, SILENT)
            self.assertIn(b"the result is without it", process.communicate(b"b")[1])
        self.assertEqual(process.returncode, 2)

    def test_silence(self):
        """Side by side, since each waits for seconds."""
        with ThreadPoolExecutor(5) as pool:
            scenes = self.slow_pipeline, self.idle, self.idle_socket, self.hidden_writer, self.late
            for scene in [pool.submit(scene) for scene in scenes]:
                scene.result()


if __name__ == "__main__":
    main()
