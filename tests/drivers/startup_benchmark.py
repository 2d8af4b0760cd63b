"""What selection and kernel loading add to start-up with a warm cache. Not a test: it is timed.

    python3 tests/drivers/startup_benchmark.py build/clinfer MODEL [PLATFORM] [ICD_LIBRARY]

It answers one token on the platform and on the CPU, and subtracts the driver's own start: loading
its library and making a context.
"""

import ctypes
import statistics
import subprocess
import sys
import time

ROUNDS = 11


def start_driver(library: str) -> float:
    """Seconds that this process takes to load one driver and make a context on it."""
    pointer = ctypes.c_void_p
    start = time.perf_counter()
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
    return time.perf_counter() - start


def time_run(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main(clinfer: str, model: str, platform: str = "pocl", library: str = "libpocl.so.2") -> None:
    run = [clinfer, "run", "-m", model, "-p", "Hi", "--raw", "-n", "1", "--no-cpu-fallback"]
    alone = [sys.executable, __file__, "--driver", library]
    time_run([*run, "--platform", platform])
    rounds = [
        (
            time_run([*run, "--platform", platform]),
            time_run([*run, "--platform", "cpu"]),
            float(subprocess.check_output(alone)),
        )
        for _ in range(ROUNDS)
    ]
    whole, cpu, driver = (1000 * statistics.median(column) for column in zip(*rounds))
    print(f"on {platform} {whole:.0f} ms, on the CPU {cpu:.0f} ms, driver alone {driver:.0f} ms")
    print(f"added by selection and kernel loading: {whole - cpu - driver:.0f} ms")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    elif sys.argv[1] == "--driver":
        print(start_driver(sys.argv[2]))
    else:
        main(*sys.argv[1:])
