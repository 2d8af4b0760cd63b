"""The recorded families' logits, from a folder and from a GGUF file, on the CPU and on PoCL."""

import recorded_families as recorded
from families import write_folder
from harness import main
from logits_case import LogitsCase, relative_error
from model_files import Tensor, write_gguf
from recorded_families import FAMILIES, PROMPT_LENGTH, STRIDE, TOKENS

RECORDS = recorded.read_records()
EXACT = 1e-4
STRAY = Tensor((2,), [1.0, 1.0])


class Case(LogitsCase):
    def setUp(self):
        super().setUp()
        self.use_platform("cpu")

    def all_logits(self, model, **options):
        rows, _ = self.logits(model, TOKENS, PROMPT_LENGTH, STRIDE, **options)
        return [value for row in rows for value in row]

    def assert_matches(self, model, family, tolerance=EXACT, **options):
        error = relative_error(self.all_logits(model, **options), RECORDS[family]["logits"])
        print(f"{self.env['CLINFER_PLATFORM']}: {model.name}: {error:.1e}")
        self.assertLess(error, tolerance)

    def files(self, family):
        """The configuration and tensors of its folder, and the keys and tensors of its GGUF."""
        record = RECORDS[family]
        tensors = recorded.folder_tensors(record)
        converted = recorded.gguf_tensors(record, tensors)
        return FAMILIES[family], tensors, recorded.gguf_keys(record), converted

    def folder_of(self, config, tensors):
        return write_folder(self.folder / config["model_type"], config, tensors)

    def gguf_of(self, keys, tensors):
        return write_gguf(self.folder / f"{keys['general.architecture']}.gguf", keys, tensors)


class Families(Case):
    def test_each_on_the_cpu_and_pocl(self):
        for family in FAMILIES:
            config, tensors, keys, converted = self.files(family)
            models = self.folder_of(config, tensors), self.gguf_of(keys, converted)
            for platform in ("cpu", "pocl"):
                self.use_platform(platform)
                for model in models:
                    with self.subTest(f"{family} {platform} {model.name}"):
                        self.assert_matches(model, family)


class Forms(Case):
    def test_yarn_factor_that_multiplies(self):
        """With a factor of 4, YaRN's own magnitude is 1.1386294."""
        config, tensors, keys, converted = self.files("llama-yarn")

        def logits(**scaling):
            scaled = config | {"rope_scaling": recorded.yarn(**scaling)}
            return self.all_logits(self.folder_of(scaled, tensors))

        expected = logits(attention_factor=1.0)
        model = self.gguf_of(keys | {"llama.rope.scaling.yarn_attn_factor": 0.8782489}, converted)
        for actual in (logits(attn_factor=0.8782489), self.all_logits(model)):
            self.assertLess(relative_error(actual, expected), EXACT)

    def test_layers_for_multi_token_prediction_are_passed_over(self):
        config, tensors, keys, converted = self.files("glm4-moe")
        config = config | {"num_nextn_predict_layers": 1}
        keys |= {"glm4moe.block_count": 3, "glm4moe.nextn_predict_layers": 1}
        tensors["model.layers.2.enorm.weight"] = converted["blk.2.nextn.enorm.weight"] = STRAY
        self.assert_matches(self.folder_of(config, tensors), "glm4-moe")
        self.assert_matches(self.gguf_of(keys, converted), "glm4-moe")

    def test_key_heads_listed_for_each_layer(self):
        *_, keys, converted = self.files("granite")
        keys |= {"granite.attention.head_count_kv": [2, 2], "granite.ssm.state_size": 256}
        self.assert_matches(self.gguf_of(keys, converted), "granite")


if __name__ == "__main__":
    main()
