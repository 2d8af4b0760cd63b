"""Runs the steps of doc/deploy/Containerfile in Debian 13 roots, and serves from the result.

It needs no container engine, but root, debootstrap, 4 GB and several minutes, so CI leaves it out:

    sudo unshare --mount env PYTHONPATH=tests/support python3 tests/serve/container.py

CLINFER_TEST_ROOT names a bare root to copy, instead of making one.
"""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import SOURCE, TestCase, main
from server_case import MODEL, Server


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, **options)


def instructions():
    text = (SOURCE / "doc/deploy/Containerfile").read_text().replace("\\\n", "")
    return [line.split(maxsplit=1) for line in text.splitlines() if line and line[0] != "#"]


class Stage:
    def __init__(self, test, bare, root):
        self.root, self.folder, self.user, self.entry = root, "/", "root", []
        self.variables = {"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"}
        run("cp", "-a", bare, root)
        for name in "etc/hosts", "etc/resolv.conf":
            shutil.copyfile("/" + name, root / name)
        run("mount", "-t", "proc", "proc", root / "proc")
        test.addCleanup(run, "umount", root / "proc")

    def command(self, *words):
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        enter = ["chroot", f"--userspec={self.user}", self.root, "/usr/bin/env", "-i"]
        return [*enter, "-C", self.folder, *variables, *words]

    def inside(self, path):
        return self.root / Path(self.folder, path).relative_to("/")

    def copy_source(self, target):
        listing = run("git", "-C", SOURCE, "ls-files", capture_output=True, text=True).stdout
        for name in listing.splitlines():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, target / name)

    def apply(self, instruction, rest, stages):
        words = shlex.split(rest)
        if instruction == "RUN":
            run(*self.command("sh", "-c", rest))
        elif instruction == "WORKDIR":
            self.inside(rest).mkdir(parents=True, exist_ok=True)
            self.folder = rest
        elif instruction == "COPY" and words[0] == ".":
            self.copy_source(self.inside(words[1]))
        elif instruction == "COPY":
            source = stages[words[0].removeprefix("--from=")].inside(words[1])
            run("cp", "-aT", source, self.inside(words[2]))
        elif instruction == "ENV":
            self.variables.update(word.split("=", 1) for word in words)
        elif instruction == "USER":
            self.user = rest
        elif instruction == "ENTRYPOINT":
            self.entry = json.loads(rest)
        else:
            assert instruction in ("VOLUME", "EXPOSE", "CMD"), instruction


class Container(TestCase):
    def build(self):
        bare = os.environ.get("CLINFER_TEST_ROOT")
        if not bare:
            bare = self.folder / "bare"
            run("debootstrap", "--variant=minbase", "trixie", bare)
        stages, stage = {}, None
        for instruction, rest in instructions():
            if instruction == "FROM":
                image, *name = rest.split(" AS ")
                self.assertEqual(image, "debian:13")
                stage = Stage(self, bare, self.folder / f"stage{len(stages)}")
                stages[name[0] if name else ""] = stage
            else:
                stage.apply(instruction, rest, stages)
        return stage

    def test_the_image_serves_on_rusticl(self):
        image = self.build()
        shutil.copy(MODEL, image.inside("/data/tiny.gguf"))
        image.variables["RUSTICL_ENABLE"] = "llvmpipe"
        answers = []
        for platform in "cpu", "rusticl":
            arguments = ("-m", "/data/tiny.gguf", "--platform", platform, "--no-cpu-fallback")
            server = Server(image.command(*image.entry), arguments, os.environ, self.folder)
            self.addCleanup(server.stop)
            answers.append(server.complete("Hello"))
            self.assertEqual(server.metric("clinfer_device_info", f'platform="{platform}"'), 1)
        self.assertEqual(answers[0], answers[1])
        run(*image.command("espeak-ng", "-q", "--ipa", "Hello"))
        run(*image.command("ffmpeg", "-version"), stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
