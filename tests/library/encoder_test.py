"""The library refuses the texts that an encoder would misread, and finds spans in bytes."""

import ctypes as C
import sys

from binding import INPUT, OK, POINTER, SIZE, TEXT, Error, in_host, struct
from harness import BUILD, SOURCE, TestCase, main
from tiny_encoders import POSITIONS, WIDTH, write_encoder

sys.path.append(str(SOURCE / "tests/encoders"))
from task_case import EXPECTED
from tiny_tasks import write_head

Text = struct(text=TEXT, size=SIZE)
Options = struct(size=SIZE, task=C.c_int)
Span = struct(text=SIZE, start=SIZE, end=SIZE, label=TEXT, score=C.c_float)
FIND_ENTITIES = 2


class Texts(TestCase):
    def test_none_is_cut_or_has_bytes_left_out(self):
        self.use_drivers()
        self.env["CLINFER_PLATFORM"] = "cpu"
        folder = write_encoder(self.folder / "bert", "bert")

        def scene():
            library, encoder = C.CDLL(str(BUILD / ".libs/libclinfer.so")), POINTER()
            assert library.clinfer_encoder_load(bytes(folder), None, C.byref(encoder), None) == OK

            def run(text):
                error, results = Error(), (C.c_float * WIDTH)()
                given = C.byref(Text(text, len(text))), SIZE(1), results, None, C.byref(error)
                return [library.clinfer_encoder_run_texts(encoder, *given), error.why.decode()]

            return [run(b"a " * (POSITIONS - 2)), run(b"a " * (POSITIONS - 1)), run(b"caf\xe9")]

        too_long = f"it has {POSITIONS + 1} tokens, and the model takes {POSITIONS}"
        expected = [[OK, ""], [INPUT, too_long], [INPUT, "it is not UTF-8"]]
        self.assertEqual(in_host(self, scene), expected)

    def test_spans_of_several_texts(self):
        self.use_drivers()
        self.env["CLINFER_PLATFORM"] = "cpu"
        folder, story = write_head(self.folder / "model", "entities"), EXPECTED["entities"]["text"]

        def scene():
            library, encoder = C.CDLL(str(BUILD / ".libs/libclinfer.so")), POINTER()
            options = C.byref(Options(C.sizeof(Options), FIND_ENTITIES))
            assert (
                library.clinfer_encoder_load(bytes(folder), options, C.byref(encoder), None) == OK
            )
            whole = Text(story.encode(), len(story.encode()))
            texts, spans, count = (Text * 3)(whole, Text(), whole), C.POINTER(Span)(), SIZE()
            given = texts, SIZE(3), None, C.byref(spans), C.byref(count), None
            assert library.clinfer_encoder_find_spans(encoder, *given) == OK
            return [[s.text, s.start, s.end, s.label.decode()] for s in spans[: count.value]]

        expected = [
            [index, len(story[:start].encode()), len(story[:end].encode()), label]
            for index in (0, 2)
            for start, end, label, _ in EXPECTED["entities"]["entities"]
        ]
        self.assertEqual(in_host(self, scene), expected)


if __name__ == "__main__":
    main()
