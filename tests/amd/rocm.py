"""ROCm's compiler, which is clang."""

import shutil
import subprocess
import sys
from pathlib import Path

from programs import Compiled, Program, figures


class Rocm:
    targets = ("gfx803", "gfx900", "gfx906", "gfx90c", "gfx1010", "gfx1012", "gfx1031", "gfx1100")
    syntax_only = ("gfx1100",)  # Debian 12's device libraries do not know it

    def __init__(self, build: Path) -> None:
        self.lister = build / "tests/amd/kernel-sources"
        self.libraries = [
            *Path("/usr/lib").glob("*/amdgcn/bitcode"),
            *Path("/opt").glob("*/amdgcn/bitcode"),
        ]
        self.clang = shutil.which("clang-15") or shutil.which("clang") or ""
        if not self.clang or not self.libraries:
            sys.exit("clang and the ROCm device libraries are needed; ./bootstrap deps ci has them")

    def list_programs(self, target: str) -> str:
        return subprocess.check_output([self.lister, target], text=True)

    def run(self, program: Program, *flags: str) -> Compiled:
        command = [self.clang, "-x", "cl", "-Wall", "-Werror", "-Wno-pass-failed", *flags]
        result = subprocess.run(
            [*command, *program.options.split(), "-o", "-", "-"],
            input=program.source,
            capture_output=True,
            text=True,
            check=False,
        )
        failure = (result.stderr or "clang failed") if result.returncode else ""
        return Compiled(failure, listing=result.stdout)

    def compile_one(self, target: str, program: Program) -> Compiled:
        machine = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}"]
        if target in self.syntax_only:
            return self.run(program, *machine, "-nogpulib", "-fsyntax-only")
        if target == self.targets[0]:
            oldest = self.run(program, "-cl-std=CL1.1", "-fsyntax-only")
            if oldest.failure:
                return oldest
        libraries = f"--rocm-device-lib-path={self.libraries[0]}"
        compiled = self.run(program, libraries, *machine, "-O3", "-S")
        if compiled.failure:
            return compiled
        return compiled._replace(
            registers=max(figures(compiled.listing, "NumVgprs")),
            waves=min(figures(compiled.listing, "Occupancy")),
            scratch=max(figures(compiled.listing, "ScratchSize")),
            local_memory=max(figures(compiled.listing, "LDSByteSize")),
        )

    def compile(self, target: str, programs: list[Program]) -> list[Compiled]:
        return [self.compile_one(target, program) for program in programs]
