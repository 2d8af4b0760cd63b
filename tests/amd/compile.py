"""Compile every kernel that each AMD card would get, and check what the compiler made of it.

    compile.py BUILD_FOLDER [--table] [GFX]...

Nothing is run. Needs clang and the ROCm device libraries.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

TARGETS = ["gfx803", "gfx900", "gfx906", "gfx90c", "gfx1010", "gfx1012", "gfx1031", "gfx1100"]
WITH_DOT = {"gfx906", "gfx1012", "gfx1031", "gfx1100"}
SYNTAX_ONLY = {"gfx1100"}  # Debian 12's device libraries do not know it
MUST_NOT_SPILL = ("matvec", "matmul", "attention", "gemm", "conv", "finish")
LOCAL_MEMORY = 32 * 1024


class Program(NamedTuple):
    target: str
    source: str
    options: str

    @property
    def kernel(self) -> str:
        return re.findall(r"\bkernel\s+GROUP_OF\(\w+\)\s+void\s+(\w+)", self.source)[0]

    def constant(self, name: str) -> int:
        found = re.search(rf"-D{name}=(\d+)", self.options)
        return int(found[1]) if found else 0


def find_compiler() -> list[str]:
    libraries = [*Path("/usr/lib").glob("*/amdgcn/bitcode"), *Path("/opt").glob("*/amdgcn/bitcode")]
    clang = shutil.which("clang-15") or shutil.which("clang")
    if not clang or not libraries:
        sys.exit("clang and the ROCm device libraries are needed; ./bootstrap deps ci has them")
    return [clang, f"--rocm-device-lib-path={libraries[0]}"]


def programs_for(build: Path, target: str) -> list[Program]:
    command = [str(build / "tests/amd/kernel-sources"), target]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [Program(target, **json.loads(line)) for line in lines]


def run_clang(compiler: list[str], program: Program, *flags: str) -> tuple[str, str]:
    """The output, and the complaints if it failed."""
    command = [*compiler, "-x", "cl", "-Wall", "-Werror", "-Wno-pass-failed", *flags]
    result = subprocess.run(
        [*command, *program.options.split(), "-o", "-", "-"],
        input=program.source,
        capture_output=True,
        text=True,
        check=False,
    )
    return result.stdout, (result.stderr or "clang failed") if result.returncode else ""


def figure(assembly: str, name: str) -> int:
    return max(int(number) for number in re.findall(rf"; {name}: (\d+)", assembly))


def examine(compiler: list[str], program: Program) -> tuple[str, list[str]]:
    """A line for the table, and the problems."""
    target = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={program.target}"]
    is_matrix = program.kernel in ("matvec", "matmul")
    wants_dot = is_matrix and program.target in WITH_DOT and program.constant("FORMAT") & 63 <= 8
    problems = []
    if wants_dot and not program.constant("DOT"):
        problems.append("it is not in the dot tier")
    if program.target == TARGETS[0]:
        problems.append(run_clang(compiler[:1], program, "-cl-std=CL1.1", "-fsyntax-only")[1])
    if program.target in SYNTAX_ONLY:
        problems.append(run_clang(compiler[:1], program, *target, "-nogpulib", "-fsyntax-only")[1])
        return "syntax only", problems
    assembly, complaints = run_clang(compiler, program, *target, "-O3", "-S")
    if complaints:
        return "failed", [complaints]
    scratch = figure(assembly, "ScratchSize")
    if scratch and program.kernel.startswith(MUST_NOT_SPILL):
        problems.append(f"it spills {scratch} bytes")
    if figure(assembly, "LDSByteSize") > LOCAL_MEMORY:
        problems.append("it takes more than 32 KiB of local memory")
    if wants_dot and "v_dot4" not in assembly:
        problems.append("it holds no v_dot4")
    registers, occupancy = figure(assembly, "NumVgprs"), figure(assembly, "Occupancy")
    return f"{registers} registers, occupancy {occupancy}, scratch {scratch}", problems


def main() -> int:
    parser = argparse.ArgumentParser(description="Compile the kernels for AMD cards.")
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--table", action="store_true", help="print each kernel's figures")
    arguments = parser.parse_intermixed_args()
    compiler = find_compiler()
    programs = [
        program for target in arguments.targets for program in programs_for(arguments.build, target)
    ]
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda program: examine(compiler, program), programs)
        for program, (line, found) in zip(programs, results):
            title = f"{program.target} {program.kernel} {program.options}"
            problems = [problem for problem in found if problem]
            failures += bool(problems)
            if arguments.table:
                print(f"{title}: {line}", flush=True)
            for problem in problems:
                print(f"FAIL {title}: {problem}", flush=True)
    print(f"{len(programs)} programs compiled, {failures} with problems")
    return int(failures > 0 or not programs)


if __name__ == "__main__":
    sys.exit(main())
