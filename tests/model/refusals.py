"""What cannot be run exactly is refused by name: one message, naming the file, and exit 2."""

import families
from families import FAMILIES
from harness import TestCase, main
from model_files import Tensor, write_gguf
from tiny_model import tiny_keys, tiny_tensors

VECTOR = Tensor((128,), [0.0] * 128)


class Refusals(TestCase):
    def setUp(self):
        super().setUp()
        self.use_drivers()

    def assert_refused(self, model, *words, flags=()):
        result = self.clinfer("run", "-m", model, "-p", "hi", "-dev", "none", *flags, status=2)
        self.assertEqual(result.stdout, "")
        message = [line for line in result.stderr.splitlines() if words[0] in line]
        self.assertEqual(len(message), 1, result.stderr)
        for word in (str(model), *words):
            self.assertIn(word, message[0])

    def gguf(self, keys=None, tensors=None):
        def merge(base, changes):
            return {k: v for k, v in (base | (changes or {})).items() if v is not None}

        keys, tensors = merge(tiny_keys(1), keys), merge(tiny_tensors(layers=1), tensors)
        return write_gguf(self.folder / "model.gguf", keys, tensors)

    def test_gguf_keys(self):
        yarn = {"llama.rope.scaling.type": "yarn", "llama.rope.scaling.factor": 4.0}
        experts = {"llama.expert_count": 8, "llama.expert_used_count": 2}
        groups = {"llama.expert_group_count": 3, "llama.expert_group_used_count": 1}
        for keys, *words in [
            ({"general.architecture": "rwkv7"}, '"rwkv7"', "llama", "gemma3", "gpt2"),
            ({"general.architecture": None}, "general.architecture is missing"),
            ({"general.type": "adapter"}, "adapter"),
            ({"llama.rope.scaling.type": "ntk"}, '"ntk"', "linear, yarn"),
            (yarn | {"llama.rope.scaling.yarn_ext_factor": 0.5}, "yarn_ext_factor"),
            ({"llama.expert_count": 8}, "llama.expert_used_count is missing"),
            (experts | {"llama.expert_gating_func": 4}, "expert_gating_func 4", "sigmoid"),
            (experts | groups, "2 of 8 experts in 1 of 3 equal groups"),
            ({"llama.attention.clamp_kqv": 8.0}, "llama.attention.clamp_kqv"),
            ({"llama.attention.causal": False}, "llama.attention.causal"),
            ({"llama.attention.value_length": 16}, "value_length"),
            ({"llama.attention.head_count_kv": [2, 1]}, "head_count_kv must be one whole number"),
            ({"llama.attention.head_count_kv": 3}, "4 heads cannot share 3"),
            ({"llama.attention.head_count": 0}, "head_count is zero"),
            ({"llama.attention.key_length": 1024}, "head size is 1024"),
            ({"llama.block_count": None}, "llama.block_count is missing"),
            ({"llama.block_count": 2**30}, "the limit is 1024"),
            ({"llama.block_count": 2}, "blk.1.attn_norm.weight is missing"),
            ({"llama.rope.dimension_count": 34}, "34 of the 32"),
            ({"llama.rope.freq_base": 0.0}, "RoPE base"),
            ({"llama.rope.freq_base": float("nan")}, "freq_base must be a number"),
            ({"llama.feed_forward_length": 64}, "[192, 128]", "calls for [64, 128]"),
            ({"tokenizer.ggml.tokens": None}, "no vocabulary"),
            ({"tokenizer.ggml.scores": [0.0]}, "1 items for 384 tokens"),
        ]:
            with self.subTest(keys):
                self.assert_refused(self.gguf(keys), *words)

    def test_gguf_tensors(self):
        query = tiny_tensors(layers=1)["blk.0.attn_q.weight"]
        for tensors, *words in [
            ({"blk.0.attn_q.weight": query._replace(type="35")}, "tq2_0", "attn_q", "q4_k"),
            ({"blk.0.attn_q.weight": query._replace(type="999")}, "number 999"),
            ({"blk.0.attn_sinks.weight": VECTOR}, "blk.0.attn_sinks.weight"),
            ({"blk.0.ffn_gate.bias": VECTOR}, "blk.0.ffn_gate.bias"),
            ({"rope_freqs.weight": VECTOR}, "rope_freqs.weight must hold 16"),
            ({"token_embd.weight": None}, "token_embd.weight is missing"),
        ]:
            with self.subTest(list(tensors)):
                self.assert_refused(self.gguf(None, tensors), *words)

    def test_a_vocabulary_of_any_architecture_tokenizes_but_does_not_run(self):
        model = write_gguf(self.folder / "v.gguf", tiny_keys(), {})
        self.assert_refused(model, "no weights")
        expected = self.clinfer("tokenize", "-m", model, "-p", "hello").stdout
        other = self.gguf({"general.architecture": "mamba"})
        self.assertEqual(self.clinfer("tokenize", "-m", other, "-p", "hello").stdout, expected)

    def test_folder_options(self):
        yarn = {"rope_type": "yarn", "factor": 2.0}
        for family, changes, *words in [
            ("llama2", {"model_type": "bloom"}, '"bloom"', "qwen3_moe"),
            ("llama2", {"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic"', "yarn"),
            ("llama2", {"rope_scaling": yarn | {"alpha": 0.7}}, "alpha"),
            ("llama2", {"rope_scaling": {"type": "linear"}}, "lacks factor"),
            ("llama2", {"hidden_act": "relu2"}, '"relu2"', "silu"),
            ("llama2", {"quantization_config": {"quant_method": "hqq"}}, "hqq", "gptq"),
            ("llama2", {"hidden_size": "128"}, "hidden_size must be"),
            ("qwen2", {"tie_word_embeddings": False}, "lm_head.weight is missing"),
            ("qwen2", {"layer_types": ["linear_attention"] * 2}, '"linear_attention"'),
            ("qwen3-moe", {"num_experts_per_tok": 6}, "6 of 5 experts"),
            ("gemma2", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
            ("phi3-long", {"partial_rotary_factor": 1.0}, "short_factor must list 16"),
            ("llama2", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
            ("gemma3", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
            ("falcon-7b", {"alibi": True}, "alibi"),
            ("falcon-7b", {"parallel_attn": False}, "parallel_attn"),
            ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse"),
        ]:
            with self.subTest(changes):
                tensors = families.folder_tensors(FAMILIES[family])
                families.write_folder(self.folder / "m", FAMILIES[family] | changes, tensors)
                self.assert_refused(self.folder / "m", *words)

    def test_a_folder_without_a_tokenizer(self):
        config = FAMILIES["llama2"]
        families.write_folder(self.folder, config, families.folder_tensors(config))
        (self.folder / "tokenizer.json").unlink()
        self.assert_refused(self.folder, "no tokenizer.json")

    def test_a_context_past_learned_positions(self):
        model = families.write_family_gguf(self.folder / "gpt2.gguf", FAMILIES["gpt2"])
        self.assert_refused(model, "cannot exceed 128", flags=("-c", 129))


if __name__ == "__main__":
    main()
