"""The library refuses the texts that an encoder would misread."""

import ctypes as C

from binding import INPUT, OK, POINTER, SIZE, TEXT, Error, in_host, struct
from harness import BUILD, TestCase, main
from tiny_encoders import POSITIONS, WIDTH, write_encoder

Text = struct(text=TEXT, size=SIZE)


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


if __name__ == "__main__":
    main()
