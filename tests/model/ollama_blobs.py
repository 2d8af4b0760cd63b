"""The recorded families under the keys and tensor names that Ollama's converter gives them."""

import json

from harness import main
from recorded_architectures import STRAY, Case

PRE, TEMPLATE = "tokenizer.ggml.pre", "tokenizer.chat_template"


def changed(keys, changes, architecture=None):
    """`changes` lack the architecture's prefix, and None removes a key."""
    old = keys["general.architecture"]
    new = architecture or old
    keys = {key.replace(f"{old}.", f"{new}."): value for key, value in keys.items()}
    keys |= {f"{new}.{key}": value for key, value in changes.items()}
    return {k: v for k, v in keys.items() if v is not None} | {"general.architecture": new}


def renamed(tensors, old, new):
    assert any(old in name for name in tensors)
    return {name.replace(old, new): tensor for name, tensor in tensors.items()}


class Blobs(Case):
    def tokens(self, model, text):
        return json.loads(self.clinfer("tokenize", "-m", model, "-p", text).stdout)

    def assert_refused(self, model, words):
        self.assertIn(words, self.clinfer("run", "-m", model, "-p", "x", status=2).stderr)

    def assert_chat(self, keys, tensors, prompt, *flags):
        model = self.gguf_of({k: v for k, v in keys.items() if k != TEMPLATE}, tensors)
        answer = self.clinfer_json("run", "-m", model, "-p", "x", "-n", 1, *flags)
        self.assertEqual(answer["prompt_tokens"], self.tokens(model, prompt))

    def test_gemma4_joins_by_merges_and_starts_with_bos(self):
        keys = {
            "general.architecture": "gemma4",
            PRE: "gemma4",
            "tokenizer.ggml.tokens": ["<bos>", "\u2581", "a", "b", "c", "ab", "bc"],
            "tokenizer.ggml.scores": [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
            "tokenizer.ggml.merges": ["a b", "b c"],
            "tokenizer.ggml.bos_token_id": 0,
            "tokenizer.ggml.add_bos_token": False,
        }
        for kind in "llama", "gemma4":
            model = self.gguf_of(keys | {"tokenizer.ggml.model": kind}, {})
            self.assertEqual(self.tokens(model, "abc"), [0, 5, 4])

    def test_each_family_gets_its_pre_tokenizer(self):
        keys = {
            PRE: "default",
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.tokens": ["(", "a", "B", "1", "(a", "aB", "11"],
            "tokenizer.ggml.merges": ["( a", "a B", "1 1"],
        }
        for architecture, expected in [
            ("gptoss", [4, 1, 2, 6]),
            ("mistral3", [4, 1, 2, 3, 3]),
            ("glm4moelite", [4, 5, 6]),
            ("lfm2", [4, 5, 6]),
            ("llama", [0, 1, 5, 6]),
        ]:
            with self.subTest(architecture):
                model = self.gguf_of(keys | {"general.architecture": architecture}, {})
                self.assertEqual(self.tokens(model, "(aaB11"), expected)

    def test_gemma4(self):
        ollama = {PRE: "gemma4", "tokenizer.ggml.merges": ["a n"]}
        turn = "<|turn>user\nx<turn|>\n<|turn>model\n"
        *_, keys, tensors = self.files("gemma4")
        self.assert_chat(keys | ollama, tensors, turn)
        *_, keys, tensors = self.files("gemma4-moe")
        keys |= ollama
        tensors = renamed(tensors, "ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale")
        self.assert_matches(self.gguf_of(keys, tensors), "gemma4-moe")
        self.assert_chat(keys, tensors, turn + "<|channel>thought\n<channel|>")
        thinks = "--chat-template-kwargs", '{"enable_thinking": true}'
        self.assert_chat(keys, tensors, "<|turn>system\n<|think|>\n<turn|>\n" + turn, *thinks)

    def test_gpt_oss(self):
        *_, keys, tensors = self.files("gpt-oss")
        absent = "rope.scaling.type", "rope.scaling.yarn_truncate", "expert_feed_forward_length"
        keys = changed(keys, dict.fromkeys(absent), "gptoss")
        tensors = renamed(tensors, "attn_output", "attn_out")
        tensors = renamed(tensors, "post_attention_norm", "ffn_norm")
        tensors = renamed(tensors, "attn_sinks.weight", "attn_sinks")
        self.assert_matches(self.gguf_of(keys, tensors), "gpt-oss")
        first = self.gguf_of(keys, {"blk.0.ffn_gate_up_exps.weight": STRAY})
        self.assert_refused(first, "first form of gpt-oss")

    def test_mistral3(self):
        *_, keys, tensors = self.files("mistral3")
        more = {"image_token_index": 10, "spatial_merge_size": 2, "vision.block_count": 1}
        more |= {"attention.temperature_scale": None, "rope.scaling_beta": 0.3}

        def blob(**scaling):
            scaling = {"yarn_log_multiplier": None} | scaling
            scaling = {f"rope.scaling.{key}": value for key, value in scaling.items()}
            return self.gguf_of(changed(keys, more | scaling), tensors)

        yarn = {"beta_fast": 32.0, "beta_slow": 1.0, "mscale_all_dim": 0.5}
        self.assert_matches(blob(mscale=1.0, **yarn), "mistral3")
        self.assert_refused(blob(mscale=2.0, **yarn), "rope.scaling.mscale")
        self.assertEqual(
            self.all_logits(blob(type="", factor=0.0, beta_fast=0.0, beta_slow=0.0)),
            self.all_logits(blob(type="none")),
        )

    def test_glm4moelite(self):
        *_, keys, tensors = self.files("glm4.7-flash")
        sizes = {"head_count_kv": 4, "key_length": 96, "key_length_mla": 64}
        keys = changed(keys, {f"attention.{k}": v for k, v in sizes.items()}, "glm4moelite")
        self.assert_matches(self.gguf_of(keys, tensors), "glm4.7-flash")
        self.assert_chat(keys, tensors, "[gMASK]<sop><|user|>x<|assistant|><think>")

    def test_lfm2(self):
        *_, keys, tensors = self.files("lfm2")
        keys = changed(keys, {"feed_forward_length": 250})
        tensors = renamed(tensors, "token_embd_norm", "output_norm")
        self.assert_matches(self.gguf_of(keys, tensors), "lfm2")

    def test_qwen35_chats(self):
        *_, keys, tensors = self.files("qwen35")
        prompt = "<|im_start|>user\nx<|im_end|>\n<|im_start|>assistant\n<think>\n"
        self.assert_chat(changed(keys, {"vision.block_count": 1}), tensors, prompt)


if __name__ == "__main__":
    main()
