"""`make install` into DESTDIR, the examples against it, and `make uninstall`."""

import subprocess

from harness import BUILD, SOURCE, TestCase, main
from tiny_model import write_tiny_llama
from tiny_voice import write_voice


class Staged(TestCase):
    def run_here(self, *command):
        env = self.environment({"LD_LIBRARY_PATH": None, "MAKEFLAGS": None})
        result = subprocess.run(command, env=env, capture_output=True, text=True, cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_installing_relinks_nothing_that_other_tests_are_using(self):
        for library in "libclinfer.la", "libclinfer-cblas.la", "libclinfer-io.la":
            self.assertNotIn("relink_command", (BUILD / library).read_text())

    def test_install_use_and_uninstall(self):
        self.use_drivers("pocl")
        stage = self.folder / "stage"
        self.run_here("make", "-C", BUILD, "install", f"DESTDIR={stage}")
        (headers,) = stage.rglob("include/clinfer")
        public = {header.name for header in (SOURCE / "lib/include/clinfer").iterdir()}
        self.assertEqual({header.name for header in headers.iterdir()}, public)

        model = write_tiny_llama(self.folder / "tiny.gguf")
        voice = write_voice(self.folder / "voice.onnx")
        script = SOURCE / "tests/library/installed.sh"
        self.run_here("bash", script, headers.parents[1], model, voice)

        self.run_here("make", "-C", BUILD, "uninstall", f"DESTDIR={stage}")
        self.assertEqual([path for path in stage.rglob("*") if not path.is_dir()], [])


if __name__ == "__main__":
    main()
