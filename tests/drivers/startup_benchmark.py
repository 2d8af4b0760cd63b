"""What selection and kernel loading add to start-up with a warm cache. Not a test: it is timed.

    python3 tests/drivers/startup_benchmark.py build/clinfer MODEL [PLATFORM] [ICD_LIBRARY]

It answers one token on the platform and on the CPU, and subtracts the driver's own start: loading
its library and making a context. Processor time, summed over all processes, holds on a busy machine
too, where the clock does not.
"""

import ctypes
import json
import resource
import statistics
import subprocess
import sys
import time

ROUNDS = 11


def clocks() -> list[float]:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return [time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime]


def since(start: list[float]) -> list[float]:
    return [now - then for now, then in zip(clocks(), start)]


def start_driver(library: str) -> list[float]:
    """Seconds that this process takes to load one driver and make a context on it."""
    pointer = ctypes.c_void_p
    start = clocks()
    find = ctypes.CDLL(library).clGetExtensionFunctionAddress
    find.restype = pointer
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, pointer, pointer)
    platform, device, status = pointer(), pointer(), ctypes.c_int()
    signature(find(b"clIcdGetPlatformIDsKHR"))(1, ctypes.byref(platform), None)
    # Through the driver's own table, because the loader would start the other drivers too.
    table = ctypes.cast(platform, ctypes.POINTER(ctypes.POINTER(pointer)))[0]
    get_devices, create_context = (ctypes.CFUNCTYPE(pointer)(table[slot]) for slot in (2, 4))
    get_devices(platform, ctypes.c_uint64(0xFFFFFFFF), 1, ctypes.byref(device), None)
    create_context(None, 1, ctypes.byref(device), None, None, ctypes.byref(status))
    if status.value != 0:
        sys.exit(f"{library}: clCreateContext returned {status.value}")
    return since(start)


def time_run(command: list[str]) -> list[float]:
    start = clocks()
    subprocess.run(command, check=True, capture_output=True)
    return since(start)


def main(clinfer: str, model: str, platform: str = "pocl", library: str = "libpocl.so.2") -> None:
    run = [clinfer, "run", "-m", model, "-p", "Hi", "--raw", "-n", "1", "--no-cpu-fallback"]
    alone = [sys.executable, __file__, "--driver", library]
    time_run([*run, "--platform", platform])
    rounds = [
        (
            time_run([*run, "--platform", platform]),
            time_run([*run, "--platform", "cpu"]),
            json.loads(subprocess.check_output(alone)),
        )
        for _ in range(ROUNDS)
    ]
    for index, clock in enumerate(["wall clock", "processor time"]):
        whole, cpu, driver = (
            1000 * statistics.median(times[index] for times in column) for column in zip(*rounds)
        )
        print(
            f"{clock}: {whole:.0f} ms on {platform} - {cpu:.0f} ms on the CPU"
            f" - {driver:.0f} ms for the driver = {whole - cpu - driver:.0f} ms added"
        )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    elif sys.argv[1] == "--driver":
        print(start_driver(sys.argv[2]))
    else:
        main(*sys.argv[1:])
