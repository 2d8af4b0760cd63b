"""Models whose files are overwritten or cut short while they are loaded."""

import ctypes as C
import json
import os
import resource
import signal
import struct as packing
import sys

from any_numpy import np
from binding import POINTER, SIZE, TEXT, Compute, failure_of, floats, in_host, struct
from harness import SOURCE, TestCase, main
from host_test import process_state
from onnx_wire import external_tensor, field, model, node
from tiny_encoders import write_encoder
from tiny_model import VOCABULARY_SIZE, write_tiny_llama

sys.path.append(str(SOURCE / "tests/whisper"))
from tiny_whisper import chirp, write_tiny_whisper  # noqa: E402

FAILED, MIB = 1, 1 << 20
LARGE = 17 * MIB  # smaller files are always copied
Row = struct(token=C.c_int32, sequence=C.c_int32, wants_logits=C.c_bool)
Receive = C.CFUNCTYPE(C.c_bool, POINTER, SIZE, C.POINTER(C.c_float))
Text = struct(text=TEXT, size=SIZE)
Array = struct(name=TEXT, data=POINTER)
TranscribeOptions = struct(
    size=SIZE,
    texts=TEXT * 2,
    beams=SIZE,
    others=C.c_char * 35,
    no_fallback=C.c_bool,
    no_context=C.c_bool,
    no_vad=C.c_bool,
)
Progress = C.CFUNCTYPE(C.c_bool, POINTER, C.c_double)
Devices = struct(size=SIZE, platform=TEXT, others=SIZE * 10, progress=Progress)
Decoder = struct(size=SIZE, others=SIZE * 5, devices=C.POINTER(Devices))


def enlarge_safetensors(path):
    """With a tensor that nothing reads."""
    content = path.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header, size = json.loads(content[8:end]), len(content) - end
    header["spare"] = {"dtype": "F32", "shape": [LARGE // 4], "data_offsets": [size, size + LARGE]}
    text = json.dumps(header).encode()
    path.write_bytes(packing.pack("<Q", len(text)) + text + content[end:] + bytes(LARGE))
    return path


def overwrite(path):
    with path.open("r+b") as file:
        file.write(b"\x3c" * path.stat().st_size)


def cut(path):
    os.truncate(path, 0)


def language_model(host, path):
    decoder = host.make("decoder_create", host.make("model_load", bytes(path), None), None)

    def run():
        logits = []
        receive = Receive(lambda _, row, values: not logits.extend(values[:VOCABULARY_SIZE]))
        host.library.clinfer_decoder_truncate(decoder, SIZE(0), SIZE(0))
        host.call("decoder_evaluate", decoder, C.byref(Row(5, 0, True)), 1, receive, None)
        return logits

    return run


def encoder(host, path):
    handle = host.make("encoder_load", bytes(path.parent), None)

    def run():
        vector = floats([0] * 1024)
        host.call("encoder_run_texts", handle, C.byref(Text(b"a b", 3)), 1, vector, None)
        return list(vector)

    return run


def whisper(host, path):
    loaded = host.make("speech_model_load", bytes(path.parent), None)
    handle, samples = host.make("transcriber_create", loaded, None), floats(chirp(1.5))
    options = TranscribeOptions(
        size=C.sizeof(TranscribeOptions), beams=1, no_fallback=True, no_vad=True
    )
    host.library.clinfer_transcriber_get_result.restype = POINTER

    def run():
        host.call("transcriber_run_samples", handle, samples, len(samples), C.byref(options))
        # The language's probability, and the counts of segments and tokens.
        result = host.library.clinfer_transcriber_get_result(handle)
        return list(packing.unpack("8xf20x3Q", C.string_at(result, 56)))

    return run


def network(host, path):
    handle = host.make("network_load", bytes(path.with_suffix(".onnx")), None)

    def run():
        outputs = host.make("network_run", handle, None, 0)
        return C.c_float.from_address(Array.from_address(outputs.value).data).value

    return run


class Changed(TestCase):
    def setUp(self):
        super().setUp()
        self.env["CLINFER_PLATFORM"] = "cpu"
        self.gguf = write_tiny_llama(self.folder / "tiny.gguf")
        os.truncate(self.gguf, LARGE)

    def models(self):
        """How to load each, and the file of its weights."""
        nodes, ones = [node("y = ReduceSum w", keepdims=0)], np.ones(4096, "float32")
        inner = model(nodes, [], ["y"], {"w": ones}) + field(6, bytes(LARGE))
        outer = model(nodes, [], ["y"], {"w": external_tensor("w", [4096], location="b.data")})
        self.write("b.onnx", outer)
        bert, tiny = write_encoder(self.folder / "e", "bert"), write_tiny_whisper(self.folder / "w")
        return [
            (language_model, self.gguf),
            (encoder, enlarge_safetensors(bert / "model.safetensors")),
            (whisper, enlarge_safetensors(tiny / "model.safetensors")),
            (network, self.write("a.onnx", inner)),
            (network, self.write("b.data", ones.tobytes() + bytes(LARGE))),
        ]

    def with_each(self, scene):
        for load, path in self.models():
            content = path.read_bytes()
            for change in overwrite, cut:
                path.write_bytes(content)
                os.utime(path, (0, 0))
                yield path, in_host(self, lambda case=(load, path, change): scene(*case))

    def assert_refused(self, failure):
        self.assertEqual(failure[0], FAILED)
        self.assertIn("overwritten, cut short", failure[1])

    def test_by_default_the_answers_stay_right_and_signals_are_left_alone(self):
        def scene(load, path, change):
            state = process_state()
            run = load(Compute(), path)
            before = run()
            change(path)
            return [before, state], [run(), process_state()]

        for path, (before, after) in self.with_each(scene):
            self.assertEqual(after, before, path)

    def test_files_that_are_read_in_place_are_refused(self):
        def scene(load, path, change):
            host = Compute()
            host.library.clinfer_files_guard()
            run = load(host, path)
            run()
            host.call("files_check")
            change(path)
            return failure_of(run), failure_of(host.call, "files_check")

        for path, failures in self.with_each(scene):
            with self.subTest(path):
                self.assert_refused(failures[0])
                self.assert_refused(failures[1])

    def test_a_file_that_is_renamed_over_it_changes_nothing(self):
        def scene():
            host = Compute()
            host.library.clinfer_files_guard()
            run = language_model(host, self.gguf)
            before = run()
            write_tiny_llama(self.folder / "new.gguf", seed=2).rename(self.gguf)
            return before, run()

        self.assertEqual(*in_host(self, scene))

    def test_a_cut_in_the_middle_of_a_call(self):
        def scene():
            host = Compute()
            host.library.clinfer_files_guard()
            loaded = host.make("model_load", bytes(self.gguf), None)
            # As the weights start to move to the device.
            progress = Progress(lambda *_: not cut(self.gguf))
            devices = Devices(size=C.sizeof(Devices), platform=b"pocl", progress=progress)
            options = Decoder(size=C.sizeof(Decoder), devices=C.pointer(devices))
            decoder = host.make("decoder_create", loaded, C.byref(options))
            rows = C.byref(Row(5, 0, True))
            return failure_of(host.call, "decoder_evaluate", decoder, rows, 1, None, None)

        self.use_drivers("pocl")
        self.assert_refused(in_host(self, scene))

    def test_other_bus_errors_reach_the_programs_handler(self):
        def scene():
            seen = []
            signal.signal(signal.SIGBUS, lambda *_: seen.append("handled"))
            Compute().library.clinfer_files_guard()
            signal.raise_signal(signal.SIGBUS)
            return seen

        self.assertEqual(in_host(self, scene), ["handled"])

    def test_a_model_too_large_to_copy_loads_and_is_checked(self):
        def scene():
            resource.setrlimit(resource.RLIMIT_DATA, (4096 * MIB, 4096 * MIB))
            run = language_model(Compute(), self.gguf)
            logits = run()
            cut(self.gguf)
            return logits, failure_of(run)

        expected = in_host(self, lambda: language_model(Compute(), self.gguf)())
        os.truncate(self.gguf, 8192 * MIB)
        logits, failure = in_host(self, scene)
        self.assertEqual(logits, expected)
        self.assert_refused(failure)


if __name__ == "__main__":
    main()
