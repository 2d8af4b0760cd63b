"""GPTQ, AWQ and compressed-tensors folders, against what their own packages decode."""

import hashlib
import io
import json
import struct
import subprocess
from pathlib import Path

import families
from families import FAMILIES, POSITIONS, PROMPT_LENGTH, STRIDE, TOKENS
from harness import BUILD, main
from logits_case import LogitsCase, relative_error
from model_files import Tensor
from packed import CASES, COMPRESSED, integers, matrices, packed_tensors, quantization_config

REFERENCE = json.loads(Path(__file__).with_name("packed_reference.json").read_text())
EXACT = 1e-4
ROUNDED_INPUTS = 5e-2  # the CPU rounds the inputs of a quantised matrix to 8 bits
QUERY = "model.layers.0.self_attn.q_proj"


class Packed(LogitsCase):
    def setUp(self):
        super().setUp()
        self.use_platform("cpu")

    def write(self, name, settings=None, tensors=None):
        case = CASES[name]
        config = {"quantization_config": quantization_config(case) | (settings or {})}
        tensors = {k: t for k, t in (packed_tensors(case) | (tensors or {})).items() if t}
        return families.write_folder(self.folder / "m", FAMILIES[case.family] | config, tensors)

    def assert_decodes(self, folder, name):
        command = [BUILD / "tests/model/repacked", folder]
        output = io.BytesIO(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        digest = hashlib.sha256()
        while line := output.readline():
            _, held_as, size = line.decode().split()
            self.assertEqual(held_as, CASES[name].held_as)
            digest.update(output.read(int(size)))
        self.assertEqual(digest.hexdigest(), REFERENCE[name]["weights"])

    def assert_runs(self, folder, name, tolerance, **options):
        rows, _ = self.logits(folder, TOKENS, PROMPT_LENGTH, STRIDE, **options)
        kept = [value for position in POSITIONS for value in rows[position + 1 - PROMPT_LENGTH]]
        error = relative_error(kept[::3], REFERENCE[name]["logits"])
        print(f"{self.env['CLINFER_PLATFORM']}: {name}: {error:.1e}")
        self.assertLess(error, tolerance)

    def test_every_weight_is_exact_and_runs_on_the_cpu(self):
        for name, case in CASES.items():
            with self.subTest(name):
                folder = self.write(name)
                self.assert_decodes(folder, name)
                self.assert_runs(folder, name, EXACT if case.held_as == "f32" else ROUNDED_INPUTS)

    def test_pocl(self):
        self.use_platform("pocl")
        for name in "gptq act-order", "gptq experts":
            with self.subTest(name):
                self.assert_runs(self.write(name), name, EXACT)

    def test_the_first_folders_of_autogptq(self):
        """Their settings are in a file of their own, and every matrix has a bias."""
        name = "gptq asymmetric"
        case = CASES[name]
        tensors = {k: t for k, t in packed_tensors(case).items() if not k.endswith("g_idx")}
        for matrix, (rows, _) in matrices(case.family).items():
            tensors[f"{matrix}.bias"] = Tensor((rows,), [0.0] * rows, "f16")
        folder = families.write_folder(self.folder / "m", FAMILIES[case.family], tensors, 2)
        settings = json.dumps({"bits": 4, "group_size": 128, "sym": False}, indent=1)
        (folder / "quantize_config.json").write_text(settings, "utf-8-sig", newline="\r\n")
        self.assert_decodes(folder, name)
        self.assert_runs(folder, name, ROUNDED_INPUTS)

    def test_a_matrix_keeps_its_own_bits_and_groups(self):
        folder = self.write("gptq 8 bits", {"bits": 4, "group_size": 128})
        self.assert_decodes(folder, "gptq 8 bits")

    def test_a_stored_zero_point_wraps(self):
        """The first format stores 0 less one, as 15."""
        for version, word in ("gptq", -1), ("gptq_v2", 0):
            config = {"quant_method": "gptq", "checkpoint_format": version}
            tensors = {
                "m.qzeros": integers((1, 1), [word]),
                "m.scales": Tensor((1, 8), [0.5] * 8, "f16"),
                "m.qweight": integers((4, 8), [0x11111111] * 32),
            }
            families.write_folder(self.folder, {"quantization_config": config}, tensors)
            decoded = subprocess.check_output([BUILD / "tests/model/repacked", self.folder])
            self.assertEqual(decoded, b"m q5_0 1024\n" + struct.pack("<f", 0.5) * 256)

    def test_widening_warns_and_gives_way_to_quantize(self):
        name = "gptq 8 bits asymmetric"
        run = ["run", "-m", self.write(name), "--dry-run"]
        self.assertEqual(self.clinfer(*run).stderr.count("widened to fp32"), 1)
        self.assertNotIn("widened", self.clinfer(*run, "--quantize", "q8_0").stderr)
        self.assert_runs(run[2], name, ROUNDED_INPUTS, quantize="q8_0")

    def assert_refused(self, folder, *words):
        message = self.clinfer("run", "-m", folder, "-p", "hi", status=2).stderr
        for word in (str(folder), *words):
            self.assertIn(word, message)

    def test_variants_are_refused_by_name(self):
        def scheme(**changes):
            return {"config_groups": {"group_0": changes}}

        for name, settings, *words in [
            ("gptq", {"quant_method": "bitsandbytes"}, "bitsandbytes", "gptq, awq"),
            ("gptq", {"checkpoint_format": "marlin"}, '"marlin"', "gptq_v2"),
            ("gptq", {"is_marlin_format": True}, "is_marlin_format"),
            ("gptq", {"pack_dtype": "int16"}, '"int16"'),
            ("gptq", {"bits": 5}, "5 bits"),
            ("awq", {"version": "gemv"}, '"gemv"', "gemm"),
            ("awq", {"backend": "llm-awq"}, '"llm-awq"'),
            ("awq", {"bits": 8}, "8 bits"),
            (COMPRESSED, {"format": "float-quantized"}, '"float-quantized"', "pack-quantized"),
            (COMPRESSED, {"kv_cache_scheme": {"num_bits": 8}}, "kv_cache_scheme"),
            (COMPRESSED, {"transform_config": {"config_groups": {}}}, "transform_config"),
            (COMPRESSED, {"sparsity_config": {"format": "sparse-bitmask"}}, '"sparse-bitmask"'),
            (COMPRESSED, scheme(input_activations={"num_bits": 8}), "input_activations"),
            (COMPRESSED, scheme(weights={"type": "float"}), '"float"'),
            (COMPRESSED, scheme(weights={"strategy": "block"}), '"block"'),
        ]:
            with self.subTest(settings):
                self.assert_refused(self.write(name, settings), *words)

    def test_damaged_matrices_are_refused(self):
        for name, suffix, tensor, *words in [
            ("gptq", "qzeros", None, "qzeros is missing"),
            ("gptq", "qzeros", integers((3, 16), [0] * 48), "[3, 16]", "[4, 16]"),
            ("gptq", "qzeros", integers((4, 20), [0] * 80), "5 bits"),
            ("gptq", "g_idx", integers((128,), [4] * 128), "none of its 4 groups"),
            ("gptq", "qweight", Tensor((16, 128), [0.0] * 2048), "type F32"),
            ("awq", "qweight", integers((64, 16), [0] * 1024), "[128, 64]", "[128, 128]"),
            (COMPRESSED, "weight_shape", integers((2,), [128, -1]), "0 bits"),
            (COMPRESSED, "weight_scale", Tensor((1,), [1.0]), "shape [1]"),
        ]:
            with self.subTest(f"{name} {words}"):
                folder = self.write(name, None, {f"{QUERY}.{suffix}": tensor})
                self.assert_refused(folder, QUERY, *words)


if __name__ == "__main__":
    main()
