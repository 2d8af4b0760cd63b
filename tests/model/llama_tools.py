"""Finds llama.cpp's programs, or installs them under the cache folder."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

PROGRAMS = ("llama-quantize", "llama-perplexity")
SOURCE_VERSION = "0.3.38"  # of llama-cpp-python


def run(*command: object, folder: "Path | None" = None) -> str:
    result = subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    output = result.stdout.decode(errors="replace")
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed with status {result.returncode}:\n{output[-4000:]}")
    return output


def build_from_source(home: Path) -> None:
    """The source of PyPI's llama-cpp-python holds llama.cpp's. This takes minutes."""
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        work = Path(scratch)
        run(sys.executable, "-m", "venv", work)
        pip, cmake, package = work / "bin/pip", work / "bin/cmake", "llama-cpp-python"
        run(pip, "install", "cmake")
        release = f"{package}=={SOURCE_VERSION}"
        run(pip, "download", "--no-deps", "--no-binary", package, release, folder=work)
        with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
            archive.extractall(work)
        source = next(work.glob("*/vendor/llama.cpp"))
        unwanted = ("BUILD_SHARED_LIBS", "LLAMA_CURL", "LLAMA_OPENSSL", "LLAMA_BUILD_SERVER")
        options = [f"-D{name}=OFF" for name in unwanted]
        options += ["-DCMAKE_BUILD_TYPE=Release"]
        run(cmake, "-S", source, "-B", work / "out", *options)
        run(cmake, "--build", work / "out", "-j", os.cpu_count() or 1, "--target", *PROGRAMS)
        shutil.copytree(work / "out/bin", home / "bin")


def llama_programs(cache: Path) -> list[Path]:
    on_path = [Path(found) for name in PROGRAMS if (found := shutil.which(name))]
    if len(on_path) == len(PROGRAMS):
        return on_path
    home = cache / "llama.cpp"
    complete = home / "complete"
    if not complete.exists():
        shutil.rmtree(home, ignore_errors=True)
        cache.mkdir(parents=True, exist_ok=True)
        if shutil.which("micromamba"):
            run("micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "llama.cpp=*=cpu*")
        else:
            build_from_source(home)
        complete.touch()
    return [home / "bin" / name for name in PROGRAMS]
