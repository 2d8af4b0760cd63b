"""As much of a ctypes binding as the tests need, and a way to run it in a process of its own."""

import ctypes as C
import json
import os
import traceback
from pathlib import Path

from harness import BUILD

OK, INPUT, NO_DEVICE, DEVICE = 0, 2, 4, 6
SIZE, POINTER, TEXT = C.c_size_t, C.c_void_p, C.c_char_p
ROW_MAJOR, AS_IS = 101, 111


def struct(**fields):
    return type("Struct", (C.Structure,), {"_fields_": list(fields.items())})


Error = struct(status=C.c_int, what=C.c_char * 512, why=C.c_char * 1024, hint=C.c_char * 512)
Fallback = struct(what=C.c_char * 256, reason=C.c_char * 1024)
Report = struct(
    platform=TEXT,
    device=TEXT,
    **dict.fromkeys(("device_ops", "cpu_ops", "clblast_calls", "launches"), C.c_uint64),
    fallbacks=C.POINTER(Fallback),
    fallback_count=SIZE,
)
# Only the start of clinfer_device_options, as a program built with older headers would have.
DeviceOptions = struct(size=SIZE, platform=TEXT, device=TEXT, policy=TEXT)
Native = struct(device=POINTER, context=POINTER, queue=POINTER)
Argument = struct(buffer=POINTER, value=POINTER, size=SIZE)
Launch = struct(size=SIZE, all=SIZE * 3, local=SIZE * 3, arguments=C.POINTER(Argument), count=SIZE)
KernelFunction = C.CFUNCTYPE(None, POINTER, C.POINTER(Launch), C.POINTER(POINTER))
KernelOptions = struct(size=SIZE, source=TEXT, name=TEXT, options=TEXT, fallback=KernelFunction)


class Failure(Exception):
    pass


def floats(values):
    return (C.c_float * len(values))(*values)


def failure_of(function, *arguments, **options):
    """The status and cause with which a call fails, or None."""
    try:
        function(*arguments, **options)
    except Failure as failure:
        return failure.args
    return None


class Compute:
    def __init__(self):
        self.library = C.CDLL(str(BUILD / ".libs/libclinfer.so"))
        self.library.clinfer_compute_report.restype = C.POINTER(Report)
        self.library.clinfer_compute_native.restype = C.POINTER(Native)
        self.library.clinfer_buffer_size.restype = SIZE
        options = DeviceOptions(C.sizeof(DeviceOptions))
        self.handle = self.make("compute_create", C.byref(options))

    def call(self, name, *arguments):
        error = Error()
        kinds = {int: SIZE, float: C.c_float}
        passed = [kinds[type(a)](a) if type(a) in kinds else a for a in arguments]
        status = getattr(self.library, f"clinfer_{name}")(*passed, C.byref(error))
        if status != OK:
            raise Failure(status, error.why.decode())

    def make(self, name, *arguments):
        handle = POINTER()
        self.call(name, *arguments, C.byref(handle))
        return handle

    def buffer(self, values):
        return self.make("buffer_create", self.handle, 4 * len(values), floats(values))

    def read(self, buffer):
        values = floats([0] * (self.library.clinfer_buffer_size(buffer) // 4))
        self.call("buffer_read", buffer, 0, values, C.sizeof(values))
        return list(values)

    def square(self, values, side):
        """A matrix times itself, in host memory."""
        a, c = floats(values), floats([0] * len(values))
        form = (ROW_MAJOR, AS_IS, AS_IS, side, side, side)
        self.call("sgemm", self.handle, *form, 1.0, a, side, a, side, 0.0, c, side)
        return list(c)

    def multiply(self, a, b, c, beta=0.0):
        """Of buffers that hold two rows of two."""
        form = (ROW_MAJOR, AS_IS, AS_IS, 2, 2, 2)
        self.call("buffer_sgemm", *form, 1.0, a, 0, 2, b, 0, 2, beta, c, 0, 2)

    def kernel(self, source, fallback, name=b"scale", options=None):
        self.fallback = KernelFunction(fallback) if fallback else KernelFunction()
        given = KernelOptions(C.sizeof(KernelOptions), source, name, options, self.fallback)
        return self.make("kernel_create", self.handle, C.byref(given))

    def launch(self, kernel, arguments, all, local=()):
        array = (Argument * len(arguments))(*arguments)
        launch = Launch(C.sizeof(Launch), all, local, array, len(arguments))
        self.call("kernel_run", kernel, C.byref(launch))

    def report(self):
        report = self.library.clinfer_compute_report(self.handle).contents
        fallbacks = report.fallbacks[: report.fallback_count]
        return {
            "ops": [report.device_ops, report.cpu_ops],
            "fallbacks": [f"{f.what.decode()}: {f.reason.decode()}" for f in fallbacks],
        }


def in_host(test, scene):
    """What `scene` returns in a new process with the test's environment. It must print nothing."""
    printed, answer = test.folder / "printed", test.folder / "answer"
    answer.unlink(missing_ok=True)
    child = os.fork()
    if child == 0:
        try:
            output = os.open(printed, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.environ.clear()
            os.environ.update(test.environment())
            answer.write_text(json.dumps(scene()))
            C.CDLL(None).fflush(None)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    status = os.waitpid(child, 0)[1]
    test.assertEqual((status, printed.read_text()), (0, ""))
    return json.loads(answer.read_text())


def children():
    return [
        pid for f in Path("/proc/self/task").glob("*/children") for pid in f.read_text().split()
    ]
