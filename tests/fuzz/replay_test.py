"""The fuzz targets on their seeds, and on every input that once made one of them fail."""

import subprocess

from harness import BUILD, SOURCE, TestCase, main
from seeds import write_seeds


class Replay(TestCase):
    def replay(self, folder):
        """How many of a target's inputs it accepted."""
        inputs = sorted(folder.iterdir())
        command = [BUILD / "tests/fuzz/replay", folder.name, *inputs]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=600)
        self.assertEqual(result.returncode, 0, result.stdout[-300:] + result.stderr)
        self.assertEqual(len(result.stdout.splitlines()), len(inputs))
        return result.stdout.count("accepted ")

    def test_seeds_get_past_each_parser(self):
        write_seeds(self.folder / "seeds")
        for folder in sorted((self.folder / "seeds").iterdir()):
            with self.subTest(folder.name):
                self.assertGreater(self.replay(folder), 0)

    def test_finds(self):
        for folder in sorted((SOURCE / "tests/fuzz/finds").iterdir()):
            with self.subTest(folder.name):
                self.replay(folder)


if __name__ == "__main__":
    main()
