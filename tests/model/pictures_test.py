"""Logits after pictures, from a folder, from GGUF files and from Ollama's, against transformers."""

import json
import os
import re
import subprocess

import picture_families as pictured
from harness import BUILD, main
from logits_case import LogitsCase, relative_error
from model_files import Tensor, write_gguf

RECORDS = pictured.read_records()
EXACT = 1e-4
SLOW = os.environ.get("CLINFER_TEST_SLOW")


def renamed(tensors, *pairs):
    def rename(name):
        for old, new in pairs:
            name = re.sub(old, new, name)
        return name

    return {rename(name): tensor for name, tensor in tensors.items()}


class Case(LogitsCase):
    def setUp(self):
        super().setUp()
        self.use_platform("cpu")

    def run_on(self, model, family, status=0):
        tokens = pictured.GEMMA4_TOKENS if "gemma4" in family and not model.is_dir() else 0
        words = [BUILD / "tests/model/picture-logits", model, tokens, pictured.TEXT]
        for index, size in enumerate(pictured.SIZES):
            words += [*size, self.write(f"{index}.rgb", pictured.pixels(*size))]
        command = [str(word) for word in words]
        result = subprocess.run(command, env=self.environment(), capture_output=True, check=False)
        self.assertEqual(result.returncode, status, result.stderr.decode())
        return result.stderr.decode() if status else json.loads(result.stdout)

    def assert_matches(self, model, family):
        output = self.run_on(model, family)
        self.assert_ran_there(output["backend"])
        self.assertEqual(output["count"], RECORDS[family]["count"])
        error = relative_error(output["logits"], RECORDS[family]["logits"])
        print(f"{self.env['CLINFER_PLATFORM']}: {model.name}: {error:.1e}")
        self.assertLess(error, EXACT)

    def folder_of(self, family):
        tensors = pictured.folder_tensors(RECORDS[family])
        return pictured.write_folder(self.folder / family, family, tensors)

    def gguf_of(self, family):
        return pictured.write_ggufs(self.folder / f"{family}.gguf")


class Families(Case):
    def check(self, families):
        for family in families:
            for model in self.folder_of(family), self.gguf_of(family):
                with self.subTest(model.name):
                    self.assert_matches(model, family)

    def test_cpu(self):
        self.check(pictured.FAMILIES)

    def test_pocl(self):
        """Each family has kernels of its own to compile."""
        self.use_platform("pocl")
        self.check(pictured.FAMILIES if SLOW else ["gemma4-large"])


class Forms(Case):
    def test_projector_in_halves(self):
        """They hold these weights exactly."""
        model, (keys, tensors) = pictured.gguf_files(RECORDS["qwen3vl"])
        halves = {n: t._replace(type="f16") for n, t in tensors.items() if len(t.shape) > 1}
        write_gguf(self.folder / "mmproj-F16.gguf", keys, tensors | halves)
        for platform in ["cpu", "pocl"] if SLOW else ["cpu"]:
            self.use_platform(platform)
            self.assert_matches(write_gguf(self.folder / "halves.gguf", *model), "qwen3vl")

    def test_gemma3_as_the_first_converter_and_newer_transformers_wrote_it(self):
        (keys, tensors), (own_keys, own) = pictured.gguf_files(RECORDS["gemma3"])
        swapped = renamed(own, ("ffn_up", "X"), ("ffn_down", "ffn_up"), ("X", "ffn_down"))
        write_gguf(self.folder / "mmproj-model-f16.gguf", own_keys, swapped)
        self.assert_matches(write_gguf(self.folder / "old.gguf", keys, tensors), "gemma3")
        tensors = pictured.folder_tensors(RECORDS["gemma3"])
        for root in "vision_tower.", "model.vision_tower.vision_model.":
            moved = renamed(tensors, (r".*vision_tower\.(vision_model\.)?", root))
            self.assert_matches(pictured.write_folder(self.folder / "f", "gemma3", moved), "gemma3")

    def write_blob(self, family, tower, **more):
        """Ollama's converter puts the tower into the model's file."""
        (keys, tensors), (own_keys, _) = pictured.gguf_files(RECORDS[family])
        scope = keys["general.architecture"]
        for key, value in own_keys.items():
            if key.startswith("clip.vision.") and not re.search("_dim|_type|is_deepstack", key):
                keys[key.replace("clip", scope)] = value
        keys |= {f"{scope}.{key}": value for key, value in more.items()}
        return keys, tensors | tower

    def test_ollamas_gemma3_and_gemma4(self):
        own = pictured.gguf_files(RECORDS["gemma3"])[1][1]
        tower = renamed(
            own,
            (r"_embd", "_embedding"),
            ("post_ln", "post_layernorm"),
            (r"\.ln(\d)", r".layer_norm\1"),
            ("attn_out", "attn_output"),
            ("ffn_up", "mlp.fc1"),
            ("ffn_down", "mlp.fc2"),
            (r"^mm\.", "mm.mm_"),
        )
        keys, tensors = self.write_blob("gemma3", tower)
        self.assert_matches(write_gguf(self.folder / "blob", keys, tensors), "gemma3")
        own = pictured.gguf_files(RECORDS["gemma4-small"])[1][1]
        keys, tensors = self.write_blob("gemma4-small", own)
        self.assert_matches(write_gguf(self.folder / "blob", keys, tensors), "gemma4-small")

    def test_ollamas_qwen3vl(self):
        folder = pictured.folder_tensors(RECORDS["qwen3vlmoe"])
        tower = renamed(
            {name: tensor for name, tensor in folder.items() if "visual" in name},
            ("model.visual", "v"),
            ("patch_embed.proj", "patch_embed"),
            ("blocks", "blk"),
            ("attn.proj", "attn_out"),
            ("_list", ""),
        )
        for name in [name for name in tower if "attn.qkv" in name]:
            (rows, *rest), values, *_ = tower.pop(name)
            size = len(values) // 3
            for index, letter in enumerate("qkv"):
                part = Tensor((rows // 3, *rest), values[index * size : (index + 1) * size])
                tower[name.replace("attn.qkv", f"attn_{letter}")] = part
        stem = tower["v.patch_embed.weight"]
        tower["v.patch_embed.weight"] = stem._replace(shape=(48 * 3, 2, 4, 4))
        more = {"vision.deepstack_visual_indexes": [0, 2], "rope.mrope_section": [7, 5, 4]}
        keys, tensors = self.write_blob("qwen3vlmoe", tower, **more)
        for key in "rope.dimension_sections", "n_deepstack_layers", "expert_feed_forward_length":
            del keys[f"qwen3vlmoe.{key}"]
        self.assert_matches(write_gguf(self.folder / "blob", keys, tensors), "qwen3vlmoe")

    def test_ollamas_projector_layer(self):
        layers = []
        for kind, file in zip(("model", "projector"), pictured.gguf_files(RECORDS["qwen35"])):
            (self.folder / "blobs").mkdir(exist_ok=True)
            write_gguf(self.folder / f"blobs/sha256-{len(kind)}", *file)
            media = f"application/vnd.ollama.image.{kind}"
            layers.append({"mediaType": media, "digest": f"sha256:{len(kind)}"})
        manifest = self.write("manifests/host/library/tiny/latest", json.dumps({"layers": layers}))
        self.assert_matches(manifest, "qwen35")


class Finding(Case):
    def test_a_folder_of_many_models(self):
        """Of another model's projector, the name tells or else the contents."""
        model, projector = pictured.gguf_files(RECORDS["qwen3vl"])
        (self.folder / "Q4_K_M").mkdir()
        path = write_gguf(self.folder / "Q4_K_M/Tiny-VL-2B-Q4_K_M.gguf", *model)
        write_gguf(self.folder / "mmproj-Tiny-VL-4B-F16.gguf", *projector)
        self.assertIn("none was found", self.run_on(path, "qwen3vl", status=1))
        for other, words in ("gemma3", "does not fit a qwen3vl"), ("qwen35", "another model"):
            write_gguf(self.folder / "mmproj-F16.gguf", *pictured.gguf_files(RECORDS[other])[1])
            self.assertIn(words, self.run_on(path, "qwen3vl", status=1))
        write_gguf(self.folder / "Tiny-VL-2B.mmproj-Q8_0.gguf", *projector)
        self.assert_matches(path, "qwen3vl")

    def test_a_damaged_tower_is_refused(self):
        model, (keys, tensors) = pictured.gguf_files(RECORDS["gemma3"])
        path = write_gguf(self.folder / "a.gguf", *model)
        for key, value, words in [
            ("attention.head_count", 49, "out of range"),
            ("patch_size", 1 << 30, "out of range"),
            ("image_size", 128, "does not fit the positions"),
            ("projector.scale_factor", 3, "does not fit the positions"),
            ("block_count", 3, "v.blk.2"),
            ("projection_dim", 64, "one of width 64, not 128"),
            ("image_std", [0.0, 0.0, 0.0], "image_std"),
        ]:
            write_gguf(self.folder / "mmproj.gguf", keys | {f"clip.vision.{key}": value}, tensors)
            self.assertIn(words, self.run_on(path, "gemma3", status=1))


if __name__ == "__main__":
    main()
