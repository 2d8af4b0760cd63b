"""Batches of pieces, with prefixes and several hypotheses, as a binding would give them."""

import ctypes as C
import json

from binding import INPUT, OK, POINTER, SIZE, TEXT, in_host, struct
from harness import BUILD, SOURCE, TestCase, main
from tiny_translators import write_ctranslate2

TINY = json.loads((SOURCE / "tests/translate/reference.json").read_text())["tiny"]
Pieces = struct(pieces=C.POINTER(TEXT), count=SIZE)
Options = struct(
    size=SIZE,
    source=TEXT,
    target=TEXT,
    split=C.c_int,
    unwrap=C.c_bool,
    beam_size=SIZE,
    hypotheses=SIZE,
    max_length=SIZE,
)
Translation = struct(text=TEXT, size=SIZE, pieces=Pieces, score=C.c_double)


def batch(sentences):
    lists = [(TEXT * len(pieces))(*map(str.encode, pieces)) for pieces in sentences]
    return (Pieces * len(lists))(*(Pieces(pieces, len(pieces)) for pieces in lists))


class Translator(TestCase):
    def test_hypotheses_after_prefixes_are_ctranslate2s(self):
        self.use_drivers()
        self.env["CLINFER_PLATFORM"] = "cpu"
        folder = write_ctranslate2(self.folder / "model", 6)
        count = len(TINY["pieces"])

        def scene():
            library, handle = C.CDLL(str(BUILD / ".libs/libclinfer.so")), POINTER()
            library.clinfer_translator_result.restype = C.POINTER(Translation)
            assert library.clinfer_translator_load(bytes(folder), None, C.byref(handle), None) == OK
            options = Options(C.sizeof(Options), hypotheses=3, max_length=TINY["length"])

            def run(sources, prefixes):
                given = batch(sources), prefixes, SIZE(len(sources)), C.byref(options), None
                return library.clinfer_translator_run_pieces(handle, *given)

            def result(index, rank):
                found = library.clinfer_translator_result(handle, SIZE(index), SIZE(rank))
                if not found:
                    return None
                pieces = found[0].pieces
                return [b" ".join(pieces.pieces[: pieces.count]).decode(), found[0].score]

            assert run([["a"] * 200], None) == INPUT and result(0, 0) is None
            assert run(TINY["pieces"], batch(TINY["prefixes"])) == OK and result(0, 3) is None
            return [result(index, rank) for index in range(count) for rank in range(3)]

        results = in_host(self, scene)
        self.assertEqual([pieces for pieces, _ in results], [p for p, _ in TINY["hypotheses"]])
        for index, (_, score) in enumerate(TINY["hypotheses"]):
            self.assertAlmostEqual(results[index][1], score, delta=1e-3)


if __name__ == "__main__":
    main()
