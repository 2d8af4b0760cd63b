"""Several handles of one program on one card."""

import ctypes as C
import re

from binding import POINTER, SIZE, TEXT, Compute, in_host, struct
from fake_drivers import AMD_APP, RX_6700_XT_ROCM, MachineTestCase
from harness import main
from tiny_model import write_tiny_llama

DeviceOptions = struct(size=SIZE, platform=TEXT, device=TEXT, policy=TEXT, kernels=TEXT, limit=TEXT)
DecoderOptions = struct(
    size=SIZE, context=SIZE, sequences=SIZE, batch=SIZE, keys=TEXT, values=TEXT, devices=POINTER
)


class Handles(MachineTestCase):
    def check_sharing(self, limit):
        """In 136 MiB. A model has 4 layers of 16.5 MiB, and needs about 28 MiB of scratch."""
        path = write_tiny_llama(self.folder / "tiny.gguf", layers=4)

        def scene():
            compute = Compute()
            compute.library.clinfer_decoder_describe.restype = TEXT
            model = compute.make("model_load", bytes(path), None)
            devices = DeviceOptions(C.sizeof(DeviceOptions), limit=limit)
            options = DecoderOptions(
                C.sizeof(DecoderOptions), 1 << 16, devices=C.addressof(devices)
            )
            texts, decoders = [], []
            for number in range(4):
                if number == 3:
                    compute.library.clinfer_decoder_free(decoders[0])
                decoders.append(compute.make("decoder_create", model, C.byref(options)))
                texts.append(compute.library.clinfer_decoder_describe(decoders[-1]).decode())
            return texts

        found = [re.search(r"\(amd-app\).* (layers? [\d-]+)", t) for t in in_host(self, scene)]
        placed = [match and match[1] for match in found]
        self.assertEqual(placed, ["layers 0-3", "layer 3", None, "layers 0-3"])

    def test_they_share_the_card(self):
        self.add_driver(AMD_APP, {**RX_6700_XT_ROCM, "memory": (136 << 20) * 4 // 3})
        self.check_sharing(None)

    def test_they_share_the_limit(self):
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        self.check_sharing(b"136M")


main()
