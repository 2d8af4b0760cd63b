"""What the audio tests share."""

import json
import shutil
import subprocess
from pathlib import Path

from any_numpy import np
from harness import BUILD, TestCase, built_with, missing
from recordings import LIBRIVOX, MUSIC, music

DUMP = BUILD / "tests/audio/dump"
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


class AudioCase(TestCase):
    def setUp(self):
        super().setUp()
        if not LIBRIVOX.exists():
            missing("pocketsphinx-testdata")
        if not built_with("SNDFILE"):
            missing("libsndfile")

    def music(self, seconds):
        if not MUSIC.exists():
            missing("asterisk-moh-opsound-wav")
        return music(seconds)

    def dump(self, *arguments, stdin=b"", status=0, env=None):
        result = subprocess.run(
            [DUMP, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            cwd=self.folder,
            env=self.environment(env),
            timeout=300,
            check=False,
        )
        self.assertEqual(result.returncode, status, f"{arguments}: {result.stderr}")
        return result

    def floats(self, *arguments, **options):
        return np.frombuffer(self.dump(*arguments, **options).stdout, np.float32)

    def encode(self, source, outputs):
        """One run of ffmpeg makes a file for each name, with that name's options."""
        if not shutil.which("ffmpeg"):
            missing("ffmpeg")
        command = ["ffmpeg", "-v", "error", "-nostdin", "-i", source]
        for name, options in outputs.items():
            command += [*options.split(), self.folder / name]
        subprocess.run(command, check=True)
        return [self.folder / name for name in outputs]
