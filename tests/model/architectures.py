"""Every family's logits, from a folder and from a GGUF file, on the CPU and on PoCL."""

import json
import re
import struct
from pathlib import Path

import families
from families import FAMILIES, POSITIONS, PROMPT_LENGTH, STRIDE, TOKENS
from harness import main
from logits_case import LogitsCase, relative_error
from model_files import Raw, Tensor, seeded_matrix, write_gguf

REFERENCE = json.loads(Path(__file__).with_name("family_reference.json").read_text())
EXACT = 1e-4
# llama.cpp reads GELU from a table of halves, and uses the tanh form for Falcon's exact one.
LLAMA_CPP_GELU = 1e-3


class Case(LogitsCase):
    def setUp(self):
        super().setUp()
        self.use_platform("cpu")

    def kept_logits(self, model, positions=POSITIONS, **options):
        rows, _ = self.logits(model, TOKENS[: positions[-1] + 1], PROMPT_LENGTH, STRIDE, **options)
        return [value for position in positions for value in rows[position + 1 - PROMPT_LENGTH]]

    def assert_matches(self, model, reference, tolerance=EXACT, **options):
        actual = self.kept_logits(model, **options)
        error = relative_error(actual, REFERENCE[reference][: len(actual)])
        print(f"{self.env['CLINFER_PLATFORM']}: {reference}: {error:.1e}")
        self.assertLess(error, tolerance)
        return error

    def write_folder(self, family, config=None, tensors=None, shards=1):
        tensors = tensors or families.folder_tensors(FAMILIES[family])
        folder = self.folder / family
        return families.write_folder(folder, config or FAMILIES[family], tensors, shards)

    def write_gguf(self, family):
        return families.write_family_gguf(self.folder / f"{family}.gguf", FAMILIES[family])


class Families(Case):
    def check_every_family(self):
        for family in FAMILIES:
            with self.subTest(family):
                self.assert_matches(self.write_folder(family), f"{family} transformers")
                # llama.cpp ignores the window that a Phi-3 file declares.
                source = "transformers" if family == "phi3" else "llama.cpp"
                gelu = family.startswith(("gemma", "falcon", "gpt2"))
                tolerance = LLAMA_CPP_GELU if gelu else EXACT
                self.assert_matches(self.write_gguf(family), f"{family} {source}", tolerance)

    def test_cpu(self):
        self.check_every_family()

    def test_pocl(self):
        self.use_platform("pocl")
        self.check_every_family()


class Placement(Case):
    def test_experts_leave_a_small_device_first(self):
        self.use_drivers("pocl")
        run = ["run", "-m", self.write_gguf("qwen3-moe"), "--raw", "-p", "hi", "-n", 8, "--temp", 0]
        run += ["-ctk", "f32", "-ctv", "f32"]
        limits = {}  # for each outcome, what the CPU holds
        for limit in range(4096, 1024, -128):
            limited = [*run, "--platform", "pocl", "--memory-limit", f"{limit}KiB"]
            found = re.search(r"\(cpu\): (.*)", self.clinfer(*limited, "--dry-run").stdout)
            limits.setdefault(found[1] if found else "", limited)
        outcomes = ["", "embedding", "embedding, experts of 1 layer"]
        outcomes += ["embedding, experts of 2 layers", "embedding, layer 0, experts of 2 layers"]
        self.assertEqual(list(limits)[: len(outcomes)], outcomes)

        answer = self.clinfer_json(*limits[outcomes[2]])
        self.assertGreater(answer["backend"]["cpu_ops"], 0)
        self.assertGreater(answer["backend"]["device_ops"], 0)
        self.assertEqual(answer["backend"]["fallbacks"], [])
        self.assertEqual(answer["tokens"], self.clinfer_json(*run)["tokens"])


class Forms(Case):
    def test_shards_named_by_folder_or_by_file(self):
        folder = self.write_folder("qwen3-moe", shards=3)
        for model in (folder, folder / "config.json", folder / "model-00002-of-00003.safetensors"):
            self.assert_matches(model, "qwen3-moe transformers")

    def test_split_gguf_named_by_any_part(self):
        config = FAMILIES["llama3"]
        tensors = list(families.gguf_tensors(config).items())
        paths = [self.folder / f"m-{number:05}-of-00003.gguf" for number in (1, 2, 3)]
        for number, share in enumerate([[], tensors[:7], tensors[7:]]):
            keys = {
                "split.no": Raw(2, struct.pack("<H", number)),
                "split.count": Raw(2, struct.pack("<H", 3)),
                "split.tensors.count": Raw(5, struct.pack("<i", len(tensors))),
            }
            keys |= {} if number else families.gguf_keys(config)
            write_gguf(paths[number], keys, dict(share))
        for path in paths:
            self.assert_matches(path, "llama3 llama.cpp")

    def test_half_precision_weights(self):
        for family, weight_type in (("llama2", "bf16"), ("gpt2", "f16"), ("gemma2", "bf16")):
            tensors = families.folder_tensors(FAMILIES[family])
            tensors = {name: tensor._replace(type=weight_type) for name, tensor in tensors.items()}
            if family == "llama2":  # its norms are not exact in bf16
                tensors |= {n: t._replace(type="f16") for n, t in tensors.items() if "norm" in n}
            self.assert_matches(self.write_folder(family, None, tensors), f"{family} transformers")

    def test_transformers_5_configuration(self):
        config = {k: v for k, v in FAMILIES["gemma3"].items() if not k.startswith("rope_")}
        config["layer_types"] = ["sliding_attention"] * 5 + ["full_attention"]
        config["rope_parameters"] = {
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        }
        self.assert_matches(self.write_folder("gemma3", config), "gemma3 transformers")

    def test_gemma3_with_an_image_encoder(self):
        defaults = ("rope_theta", "rope_local_base_freq", "num_attention_heads")
        text = {k: v for k, v in FAMILIES["gemma3"].items() if k not in defaults}
        tensors = families.folder_tensors(FAMILIES["gemma3"])
        tensors = {f"language_model.{name}": tensor for name, tensor in tensors.items()}
        tensors["vision_tower.vision_model.post_layernorm.weight"] = Tensor((2,), [1.0, 1.0])
        folder = self.write_folder("gemma3", {"model_type": "gemma3", "text_config": text}, tensors)
        self.assert_matches(folder, "gemma3 transformers")

    def test_gemma3_as_ollama_stores_it(self):
        config = FAMILIES["gemma3"]
        usual, tensors = families.gguf_keys(config), families.gguf_tensors(config)
        keys = {key: value for key, value in usual.items() if ".rope." not in key}
        keys |= {"gemma3.mm.tokens_per_image": 256, "gemma3.vision.block_count": 1}
        for key, item in ("tokens", "<image_soft_token>"), ("scores", 0.0), ("token_type", 4):
            keys[f"tokenizer.ggml.{key}"] = [*keys[f"tokenizer.ggml.{key}"], item]
        for name in "v.post_layernorm.weight", "mm.mm_soft_emb_norm.weight":
            tensors[name] = Tensor((2,), [1.0, 1.0])
        first = {"rope.global.freq_base": 1e6, "rope.local.freq_base": 1e4}
        first = {f"gemma3.{k}": v for k, v in (first | {"final_logit_softcapping": 3.0}).items()}
        keys.pop("tokenizer.ggml.add_space_prefix", None)
        keys.pop("tokenizer.chat_template", None)
        for more in {}, first:
            blob = write_gguf(self.folder / "blob", keys | more, tensors)
            self.assert_matches(blob, "gemma3 transformers")
        prompt = "<start_of_turn>user\n<image_soft_token><end_of_turn>\n<start_of_turn>model\n"
        usual |= {"tokenizer.ggml.add_space_prefix": False}
        plain = write_gguf(self.folder / "plain.gguf", usual, families.gguf_tensors(config))
        self.assertEqual(
            self.clinfer_json("run", "-m", blob, "-p", "<image_soft_token>", "-n", 1)[
                "prompt_tokens"
            ],
            json.loads(self.clinfer("tokenize", "-m", plain, "-p", prompt).stdout),
        )

    def test_files_saved_on_windows(self):
        folder = self.write_folder("qwen2")
        for path in folder.glob("*.json"):
            text = json.dumps(json.loads(path.read_text()), indent=1).replace("\n", "\r\n")
            path.write_bytes(text.encode("utf-8-sig"))
        (folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": 10**30}))
        self.assert_matches(folder, "qwen2 transformers")

    def test_a_stored_head_is_used_even_if_declared_tied(self):
        config = FAMILIES["llama2"] | {"tie_word_embeddings": True}
        self.assert_matches(self.write_folder("llama2", config), "llama2 transformers")

    def test_a_head_stored_twice_is_held_once(self):
        tensors = families.folder_tensors(FAMILIES["qwen2"])
        once = self.clinfer("run", "-m", self.write_folder("qwen2"), "--dry-run").stdout
        name = "model.embed_tokens.weight"
        tensors["lm_head.weight"] = seeded_matrix(name, *tensors[name].shape)
        folder = self.write_folder("qwen2", None, tensors)
        self.assertEqual(self.clinfer("run", "-m", folder, "--dry-run").stdout, once)
        self.assert_matches(folder, "qwen2 transformers")

    def test_long_rope_in_a_gguf_goes_by_the_context(self):
        model = self.write_gguf("phi3-long")
        short = {"positions": POSITIONS[:2], "context": families.ORIGINAL_CONTEXT}
        self.assert_matches(model, "phi3-long transformers", **short)

    def test_gemma2_files_from_before_the_soft_cap_keys(self):
        config = FAMILIES["gemma2"] | {
            "attn_logit_softcapping": 50.0,
            "final_logit_softcapping": 30.0,
        }
        keys = {k: v for k, v in families.gguf_keys(config).items() if "softcapping" not in k}
        old = write_gguf(self.folder / "old.gguf", keys, families.gguf_tensors(config))
        new = families.write_family_gguf(self.folder / "new.gguf", config)
        self.assertEqual(self.kept_logits(old), self.kept_logits(new))

    def test_cache_types(self):
        folder = self.write_folder("qwen3-yarn")
        half = self.assert_matches(folder, "qwen3-yarn transformers", 2e-3, cache="f16")
        byte = self.assert_matches(folder, "qwen3-yarn transformers", 3e-2, cache="q8_0")
        self.assertGreater(byte, 2 * half)

    def test_quantising_gives_the_gguf_of_that_type(self):
        """The same weights, quantised by model_files.py: joined, transposed and stacked."""
        kept = ("position_embd", "ffn_gate_inp")
        for family in ("phi3", "gpt2", "qwen3-moe"):
            config = FAMILIES[family]
            for weight_type in ("q8_0", "q4_0"):
                tensors = families.gguf_tensors(config)
                head = "output.weight" if "output.weight" in tensors else "token_embd.weight"
                for name, tensor in tensors.items():
                    if len(tensor.shape) > 1 and not any(word in name for word in kept):
                        tensors[name] = tensor._replace(
                            type="q8_0" if name == head else weight_type
                        )
                model = write_gguf(self.folder / "q.gguf", families.gguf_keys(config), tensors)
                actual = self.kept_logits(self.write_folder(family), quantize=weight_type)
                with self.subTest(f"{family} {weight_type}"):
                    self.assertLess(relative_error(actual, self.kept_logits(model)), EXACT)


if __name__ == "__main__":
    main()
