"""An installed tree works after it was moved."""

import json
import subprocess

from harness import BUILD, TestCase, main
from tiny_model import write_tiny_llama
from tiny_voice import write_voice


class Install(TestCase):
    def output_of(self, *command):
        env = self.environment({"LD_LIBRARY_PATH": None, "MAKEFLAGS": None})
        result = subprocess.run(command, env=env, capture_output=True, text=True, cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_a_moved_prefix(self):
        self.use_drivers("pocl")
        self.use_private_cache()
        self.output_of("make", "-C", BUILD, "install", f"DESTDIR={self.folder}/staged")
        moved = (self.folder / "staged").rename(self.folder / "moved é")
        (program,) = moved.rglob("bin/clinfer")

        self.assertRegex(self.output_of("ldd", program), f"libclinfer.* => {moved}/")
        model = write_tiny_llama(self.folder / "tiny.gguf")
        options = ("-p", "hi", "-n", "3", "--ignore-eos", "--json", "--platform", "cpu")
        answer = json.loads(self.output_of(program, "run", "-m", model, *options))
        self.assertEqual(len(answer["tokens"]), 3)

        voice = ("-m", write_voice(self.folder / "voice.onnx"), "--platform", "cpu")
        self.output_of(program, "speak", *voice, "-f", "hi.wav", "Hi")

        def usable():
            listed = json.loads(self.output_of(program, "devices", "--json"))["platforms"]
            return [d["usable"] for platform in listed for d in platform["devices"]] == [True]

        # It must be the moved probe program that runs, and not the one in the build folder.
        # It is replaced, since a missing one would give way to one that is really installed.
        (probe,) = moved.rglob("clinfer-probe")
        hidden = probe.rename(self.folder / "hidden")
        probe.write_text("#!/bin/sh\nexit 1\n")
        probe.chmod(0o755)
        self.assertFalse(usable())
        hidden.rename(probe)
        self.assertTrue(usable())


if __name__ == "__main__":
    main()
