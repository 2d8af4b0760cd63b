"""Other forms of the families with recurrent layers, their limits, and chats with them."""

import math

from harness import main
from logits_case import relative_error
from model_files import Tensor
from recorded_architectures import EXACT, STRAY, Case


def stacked(tensors):
    values = [value for tensor in tensors for value in tensor.values]
    return Tensor((len(tensors), *tensors[0].shape), values)


class Forms(Case):
    def test_qwen_as_published(self):
        """Beside an image encoder, and with each layer's experts in two tensors."""
        config, tensors, *_ = self.files("qwen35-moe")
        for layer in range(3):
            experts = f"model.layers.{layer}.mlp.experts"
            gate, up, down = (
                [tensors.pop(f"{experts}.{expert}.{name}_proj.weight") for expert in range(4)]
                for name in ("gate", "up", "down")
            )
            both = [Tensor((64, 128), g.values + u.values) for g, u in zip(gate, up)]
            tensors[f"{experts}.gate_up_proj"] = stacked(both)
            tensors[f"{experts}.down_proj"] = stacked(down)
        tensors = {n.replace("model.", "model.language_model."): t for n, t in tensors.items()}
        tensors |= {"model.visual.pos_embed.weight": STRAY, "mtp.fc.weight": STRAY}
        text = {key: value for key, value in config.items() if key != "intermediate_size"}
        outer = {"model_type": "qwen3_5_moe", "text_config": text}
        self.assert_matches(self.folder_of(outer, tensors), "qwen35-moe")

    def test_qwen_from_ollama(self):
        *_, keys, converted = self.files("qwen35-moe")
        del keys["qwen35moe.attention.recurrent_layers"]
        changes = {
            "attention.head_count_kv": [0, 2, 0],
            "feed_forward_length": 0,
            "rope.dimension_sections": [2, 1, 1],
            "rope.mrope_section": [2, 1, 1],
            "mrope_sections": [2, 1, 1],
            "rope.mrope_interleaved": True,
            "ssm.v_head_reordered": True,
            "vision.block_count": 27,
            "image_token_id": 7,
        }
        keys |= {f"qwen35moe.{key}": value for key, value in changes.items()}
        tensors = {name.replace("ssm_dt.bias", "ssm_dt"): t for name, t in converted.items()}
        tensors |= {"v.blk.0.attn_q.weight": STRAY, "mtp.fc.weight": STRAY}
        self.assert_matches(self.gguf_of(keys, tensors), "qwen35-moe")

    def test_qwen_with_an_interval_for_its_layers(self):
        config, tensors, keys, converted = self.files("qwen35")
        config = config | {"layer_types": None, "full_attention_interval": 2}
        self.assert_matches(self.folder_of(config, tensors), "qwen35")
        del keys["qwen35.attention.recurrent_layers"]
        keys["qwen35.full_attention_interval"] = 2
        self.assert_matches(self.gguf_of(keys, converted), "qwen35")

    def test_the_first_lfm2_configurations(self):
        config, tensors, *_ = self.files("lfm2")
        config = config | {"layer_types": None, "full_attn_idxs": [1]}
        del config["intermediate_size"]
        self.assert_matches(self.folder_of(config, tensors), "lfm2")

    def test_nemotron_as_transformers_5_saves_it(self):
        config, tensors, *_ = self.files("nemotron-h")
        config = config | {
            "hybrid_override_pattern": None,
            "layers_block_type": ["linear_attention", "full_attention", "linear_attention", "mlp"],
            "time_step_limit": [0.0, {"__float__": "Infinity"}],
            "n_routed_experts": 8,
            "num_experts_per_tok": 2,
        }
        del config["num_hidden_layers"]
        self.assert_matches(self.folder_of(config, tensors), "nemotron-h")

    def test_no_layer_attends(self):
        """As if attention added nothing."""
        config, tensors, *_ = self.files("nemotron-h")
        name = "backbone.layers.1.mixer.o_proj.weight"
        tensors[name] = tensors[name]._replace(values=[0.0] * len(tensors[name].values))
        expected = self.all_logits(self.folder_of(config, tensors))
        kept = {
            name.replace("s.2.", "s.1.").replace("s.3.", "s.2."): tensor
            for name, tensor in tensors.items()
            if "layers.1." not in name
        }
        model = self.folder_of(config | {"hybrid_override_pattern": "MM-"}, kept)
        self.assertLess(relative_error(self.all_logits(model), expected), EXACT)


class Refusals(Case):
    def test_each_names_its_cause(self):
        for family, change, cause in (
            ("qwen35", {"linear_conv_kernel_dim": 5}, "convolution over 5 tokens"),
            ("qwen35", {"linear_key_head_dim": 260}, "state size of 260"),
            ("qwen35", {"linear_num_key_heads": 4}, "4 even groups"),
            ("qwen35", {"linear_value_head_dim": 2**30}, "width of a recurrent layer"),
            ("qwen35", {"layer_types": ["conv"] * 3}, 'layer type "conv"'),
            ("lfm2", {"layer_types": ["conv"]}, "must list 2 layers"),
            ("granite-hybrid", {"time_step_limit": [0.1, math.inf]}, "time_step_limit"),
            ("nemotron-h", {"hybrid_override_pattern": "M" * 2000}, "number of layers"),
            ("nemotron-h", {"mlp_hidden_act": "gelu"}, "mlp_hidden_act"),
            ("nemotron-h-moe", {"moe_latent_size": 64}, "moe_latent_size"),
        ):
            config, tensors, *_ = self.files(family)
            model = self.folder_of(config | change, tensors)
            self.assertIn(cause, self.clinfer("run", "-m", model, "-p", "a", status=2).stderr)


class Chat(Case):
    def test_after_dropping_a_turn_the_answer_is_that_of_a_new_chat(self):
        template = "{% for m in messages if m.role != 'assistant' %}{{ m.content }}{% endfor %}"
        model = self.gguf_of(*self.files("qwen35")[2:])
        chat = ["chat", "-m", model, "--chat-template", template, "-sys", "s" * 20]
        chat += ["-n", 8, "-c", 96, "--temp", 0, "-ctk", "f32", "-ctv", "f32"]
        first, second = "1" * 40 + "\n", "2" * 40 + "\n"
        both = self.clinfer(*chat, stdin=first + second)
        self.assertIn("oldest turn was dropped", both.stderr)
        apart = [self.clinfer(*chat, stdin=line).stdout for line in (first, second)]
        self.assertNotEqual(*apart)
        self.assertEqual(both.stdout, "".join(apart))


if __name__ == "__main__":
    main()
