"""Times an ONNX model beside onnxruntime on the CPU, once both are loaded.

PYTHONPATH=tests/support python3 tests/onnx/speed.py [--platform P] [-t N] MODEL INPUT.npy...
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from network import Network


def fastest(run: Callable[[], object], repetitions: int) -> float:
    times = []
    for _ in range(repetitions + 1):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times[1:]) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", nargs="*", type=Path)
    parser.add_argument("--platform", default="cpu")
    parser.add_argument("-t", "--threads", type=int, default=0)
    parser.add_argument("-r", "--repetitions", type=int, default=5)
    given = parser.parse_args()
    inputs = [np.load(path) for path in given.inputs]

    with Network(given.model, given.platform, given.threads) as network:
        ours = fastest(lambda: network.run(*inputs), given.repetitions)
        got = network.run(*inputs)[0]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = given.threads
    session = onnxruntime.InferenceSession(given.model, options, ["CPUExecutionProvider"])
    feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    theirs = fastest(lambda: session.run(None, feed), given.repetitions)
    wanted = session.run(None, feed)[0]
    error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    print(
        f"{given.model}: clinfer {ours:.2f} ms on {given.platform}, onnxruntime {theirs:.2f} ms, "
        f"ratio {ours / theirs:.2f}, relative error {error:.1e}"
    )


if __name__ == "__main__":
    main()
