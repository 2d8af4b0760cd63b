"""Includes point one way."""

import re
import unittest

from harness import SOURCE, main

# What each folder may include directly; whatever those may include comes with them.
BELOW = {
    "lib/include": [],
    "lib/base": ["lib/include"],
    "lib/platform": ["lib/base"],
    "lib/policy": ["lib/platform"],
    "lib/doctor": ["lib/policy"],
    "lib/tensor": ["lib/base"],
    "lib/graph": ["lib/tensor"],
    "lib/runtime": ["lib/graph"],
    "lib/backend/cpu": ["lib/graph", "lib/platform"],
    "lib/backend/opencl": ["lib/graph", "lib/platform", "kernels"],
    "lib/format": ["lib/tensor"],
    "lib/text": ["lib/base"],
    "lib/signal": ["lib/base"],
    "lib/model": ["lib/runtime", "lib/format", "lib/text", "lib/signal"],
    "lib/api": ["lib/model", "lib/doctor", "lib/backend/cpu", "lib/backend/opencl"],
    "lib/probe": ["lib/doctor", "lib/backend/cpu", "lib/backend/opencl"],
    "lib/cblas": ["lib/include"],
    "lib/io": ["lib/base"],
    "kernels": [],
    "cli": ["lib/base"],
}
# The library's calls that are not installed and that the command line may use.
TOOLS_HEADER = "lib/api/tools.h"
# libclinfer-io checks its arguments as the core does, with headers that need no symbol of that.
FROM_THE_API = {
    "cli": [TOOLS_HEADER],
    "lib/io": [TOOLS_HEADER, "lib/api/required.h", "lib/api/sized.h"],
}


def allowed(layer):
    return {layer}.union(*map(allowed, BELOW[layer]))


def layer_of(path):
    return next((layer for layer in BELOW if path.startswith(layer + "/")), None)


def project_includes(file):
    """The paths, from the top of the tree, of the project's files that `file` includes."""
    for quote, name in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', file.read_text(), re.M):
        places = [SOURCE / "lib/include", SOURCE / "lib", SOURCE]
        places = [file.parent, *places] if quote == '"' else places
        found = [(place / name).resolve() for place in places if (place / name).exists()]
        if found:
            yield found[0].relative_to(SOURCE).as_posix()


class Layers(unittest.TestCase):
    def test_includes_point_one_way(self):
        files = [file for top in ("lib", "cli") for file in (SOURCE / top).rglob("*.[ch]")]
        wrong, seen = [], 0
        for file in files:
            path = file.relative_to(SOURCE).as_posix()
            layer = "cli" if path == TOOLS_HEADER else layer_of(path)
            self.assertIsNotNone(layer, f"{path} is in a folder that has no place in BELOW")
            for included in project_includes(file):
                seen += 1
                tool = included in FROM_THE_API.get(layer, [])
                if not tool and layer_of(included) not in allowed(layer):
                    wrong.append(f"{path} includes {included}")
        self.assertEqual(wrong, [])
        self.assertGreater(seen, len(files))

    def test_only_the_executor_makes_plans_and_recovers(self):
        call = re.compile(r"\b(plan_(create|bind|run|free)|scheduler_recover)\(")
        files = [file for top in ("lib", "cli") for file in (SOURCE / top).rglob("*.[ch]")]
        callers = {file.parent for file in files if call.search(file.read_text())}
        self.assertEqual(callers, {SOURCE / "lib/runtime"})


if __name__ == "__main__":
    main()
