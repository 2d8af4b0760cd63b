"""What every command must bear: locales, closed pipes, full disks, and files that are no models."""

import os

from command_case import TEXT, CommandCase
from harness import built_with, main
from tiny_voice import write_voice


class EveryCommand(CommandCase):
    def test_a_decimal_comma_and_no_home_change_nothing(self):
        self.commands["onnx"] += ("--overwrite",)
        usual = {name: self.start(name) for name in self.commands}
        self.use_decimal_comma()
        self.env = self.environment(dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")))
        for name, expected in usual.items():
            with self.subTest(name):
                result = self.start(name)
                self.assertTrue(result.stdout, result.stderr)
                self.assertEqual(result.stdout, expected.stdout)
                self.assertEqual(result.returncode, expected.returncode)

    def test_a_closed_pipe_is_no_error(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for name in self.commands:
            with self.subTest(name):
                result = self.start(name, output=writer)
                self.assertEqual(result.returncode, 0, result.stderr)
                self.assertNotIn(b"error", result.stderr)

    def test_a_full_disk_is_one(self):
        for name in self.commands:
            with self.subTest(name), open("/dev/full", "wb") as full:
                result = self.start(name, output=full)
                self.assertEqual(result.returncode, 1, result.stderr)
                self.assertIn(b"No space", result.stderr)

    def test_pointers_and_pages_are_named(self):
        flags = [(name, *given[2:], "-m") for name, given in self.commands.items() if "-m" in given]
        flags += [("tune", "-m")]
        if built_with("MHD"):
            flags += [("serve", "--port", 0, flag) for flag in ("-m", "--whisper", "--voice")]
        write_voice(self.folder / "saved.onnx")  # for the settings that lie beside a voice
        for kind, content in [
            ("Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
            ("HTML page", "\ufeff<!doctype html>\r\n<html><body>Sign in</body></html>"),
        ]:
            path = self.write("saved.onnx", content)
            for arguments in flags:
                with self.subTest(kind, command=arguments[0]):
                    self.assertIn(kind, self.clinfer(*arguments, path, status=2, stdin=TEXT).stderr)


if __name__ == "__main__":
    main()
