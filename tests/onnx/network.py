"""<clinfer/network.h> through ctypes, for several runs of one model."""

import ctypes as c
import os
from unittest import mock

from any_numpy import np
from harness import BUILD, TestCase
from onnx_wire import ELEMENTS, NUMBERS

LIBRARY = c.CDLL(os.environ.get("CLINFER_LIBRARY", str(BUILD / ".libs/libclinfer.so")))


def structure(**members):
    return type("Structure", (c.Structure,), {"_fields_": list(members.items())})


Error = structure(status=c.c_int, what=c.c_char * 512, why=c.c_char * 1024, hint=c.c_char * 512)
Array = structure(
    name=c.c_char_p, data=c.c_void_p, element=c.c_int, rank=c.c_int32, sizes=c.c_int64 * 8
)
Devices = structure(size=c.c_size_t, platform=c.c_char_p, texts=c.c_char_p * 5, threads=c.c_size_t)
Options = structure(size=c.c_size_t, devices=c.POINTER(Devices), seed=c.c_uint64)
Info = structure(arrays=c.c_void_p * 2, input_count=c.c_size_t, output_count=c.c_size_t)
Report = structure(
    platform=c.c_char_p,
    device=c.c_char_p,
    **dict.fromkeys(("device_ops", "cpu_ops", "clblast_calls", "launches"), c.c_uint64),
    fallbacks=c.c_void_p,
    fallback_count=c.c_size_t,
)
LIBRARY.clinfer_network_get_info.restype = c.POINTER(Info)
LIBRARY.clinfer_network_report.restype = c.POINTER(Report)


def call(function, *arguments):
    error = Error()
    if function(*arguments, c.byref(error)):
        raise ValueError(error.why.decode())


def to_numpy(array):
    dtype, shape = np.dtype(ELEMENTS[array.element]), array.sizes[: array.rank]
    data = c.string_at(array.data, int(np.prod(shape)) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape)


class Network:
    def __init__(self, path, platform="cpu", threads=1, seed=0):
        devices = Devices(c.sizeof(Devices), platform.encode(), threads=threads)
        options = Options(c.sizeof(Options), c.pointer(devices), seed)
        self.handle, self.outputs = c.c_void_p(), c.POINTER(Array)()
        call(LIBRARY.clinfer_network_load, bytes(path), c.byref(options), c.byref(self.handle))
        self.output_count = LIBRARY.clinfer_network_get_info(self.handle)[0].output_count

    def __enter__(self):
        return self

    def __exit__(self, *_):
        LIBRARY.clinfer_network_free(self.handle)

    def run_arrays(self, arrays):
        given, count = (Array * len(arrays))(*arrays), c.c_size_t(len(arrays))
        call(LIBRARY.clinfer_network_run, self.handle, given, count, c.byref(self.outputs))
        return [to_numpy(self.outputs[index]) for index in range(self.output_count)]

    def run(self, *inputs):
        held = [np.array(x, order="C") for x in inputs]
        return self.run_arrays(
            [Array(None, x.ctypes.data, NUMBERS[str(x.dtype)], x.ndim, x.shape) for x in held]
        )

    def report(self):
        return LIBRARY.clinfer_network_report(self.handle)[0]


class NetworkCase(TestCase):
    """Gives the test's environment to this process, where the library runs."""

    platform = "cpu"

    def setUp(self):
        super().setUp()
        self.use_drivers("pocl")
        self.enterContext(mock.patch.dict(os.environ, self.env, clear=True))
