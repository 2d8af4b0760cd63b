"""LoRA adapters, against PEFT's logits."""

import json
import re
from pathlib import Path

import families
import lora
import packed
import recorded_families as recorded
from families import FAMILIES, POSITIONS, PROMPT_LENGTH, STRIDE, TOKENS
from harness import main
from logits_case import LogitsCase, relative_error
from lora import CASES, ROOT
from model_files import Tensor, seeded, write_gguf

REFERENCE = json.loads(Path(__file__).with_name("lora_reference.json").read_text())
EXACT = 1e-4
ROUNDED_INPUTS = 5e-2  # the CPU rounds the inputs of a quantised matrix to 8 bits
QUERY = f"{ROOT}model.layers.0.self_attn.q_proj"


def merge(tensors, names):
    """An adapter of rank 1 for these matrices, and the model with it added."""
    adapter, merged = {}, dict(tensors)
    for name in names:
        weight, stem = tensors[name], ROOT + name.removesuffix("weight")
        a = adapter[f"{stem}lora_A.weight"] = seeded(f"{name} a", (1, weight.shape[1]), 0.25)
        b = adapter[f"{stem}lora_B.weight"] = seeded(f"{name} b", (weight.shape[0], 1), 0.25)
        changes = (1.5 * left * right for left in b.values for right in a.values)
        merged[name] = weight._replace(values=[w + c for w, c in zip(weight.values, changes)])
    return adapter, merged


class Adapters(LogitsCase):
    def setUp(self):
        super().setUp()
        self.use_platform("cpu")

    def model(self, family="llama3"):
        tensors = packed.plain_tensors(family)
        return families.write_folder(self.folder / family, FAMILIES[family], tensors)

    def peft(self, name):
        return lora.write_peft(self.folder / name, CASES[name])

    def gguf(self, name):
        return lora.write_gguf_adapter(self.folder / f"{name}.gguf", CASES[name])

    def error(self, reference, model, *adapters):
        for number, (scale, path) in enumerate(adapters, 1):
            self.env[f"ADAPTER_{number}"] = f"{scale} {path}"
        rows, _ = self.logits(model, TOKENS, PROMPT_LENGTH, STRIDE)
        kept = [value for position in POSITIONS for value in rows[position + 1 - PROMPT_LENGTH]]
        error = relative_error(kept[::3], REFERENCE[reference])
        print(f"{self.env['CLINFER_PLATFORM']}: {reference}: {error:.1e}")
        return error

    def test_either_format_on_a_folder(self):
        for name, case in CASES.items():
            with self.subTest(name):
                model = self.model(case.family)
                self.assertGreater(self.error(name, model, (0, self.peft(name))), 0.1)
                self.assertLess(self.error(name, model, (1, self.peft(name))), EXACT)
                if name != "patterns":  # GGUF has one alpha
                    self.assertLess(self.error(name, model, (1, self.gguf(name))), EXACT)

    def test_either_format_on_a_gguf_file(self):
        for name in "every matrix", "joined", "grouped", "experts":
            config = FAMILIES[CASES[name].family]
            model = families.write_family_gguf(self.folder / "model.gguf", config)
            for adapter in self.peft(name), self.gguf(name):
                with self.subTest(adapter.name):
                    self.assertLess(self.error(name, model, (1, adapter)), EXACT)

    def test_matrices_that_loading_splits(self):
        """Against the merged model. A GGUF file's recurrent layers take no PEFT adapter."""

        def logits(model):
            return [v for row in self.logits(model, TOKENS[:26], 24, STRIDE)[0] for v in row]

        records = recorded.read_records()
        for family in "granite-shared", "qwen35", "lfm2", "nemotron-h":
            config, record = recorded.FAMILIES[family], records[family]
            tensors = recorded.folder_tensors(record)
            folder = families.write_folder(self.folder / "folder", config, tensors)
            converted = recorded.gguf_tensors(record, tensors)
            gguf = write_gguf(self.folder / "m.gguf", recorded.gguf_keys(record), converted)
            every = [n for n, t in tensors.items() if len(t.shape) == 2 and ".layers." in n]
            usual = [n for n in every if not re.search(r"linear_attn|conv\.|mixer.(in|out)_", n)]
            for model, names in (folder, every), (gguf, usual):
                with self.subTest(f"{family} {model.name}"):
                    adapter, merged = merge(tensors, names)
                    self.env.pop("ADAPTER_1", None)
                    expected = logits(families.write_folder(self.folder / "sum", config, merged))
                    path = lora.write_peft(self.folder / "a", CASES["few"], adapter)
                    self.env["ADAPTER_1"] = f"1 {path}"
                    self.assertLess(relative_error(logits(model), expected), EXACT)
            if usual != every:
                lora.write_peft(path, CASES["few"], merge(tensors, set(every) - set(usual))[0])
                self.assert_refused(gguf, path, "no matrix that can be adapted")

    def test_scaled_adapters_add_up(self):
        adapters = (0.5, self.gguf("every matrix")), (-2, self.peft("few") / "adapter_config.json")
        self.assertLess(self.error("two", self.model(), *adapters), EXACT)

    def test_a_quantised_model_with_act_order(self):
        model = packed.write_packed(self.folder / "gptq", packed.CASES["gptq act-order"])
        self.assertLess(self.error("gptq", model, (1, self.peft("patterns"))), ROUNDED_INPUTS)
        self.use_platform("pocl")
        self.assertLess(self.error("gptq", model, (1, self.peft("patterns"))), EXACT)

    def test_the_head_that_peft_saves_and_a_file_from_windows(self):
        case = CASES["tied head"]
        head = packed.plain_tensors(case.family)["model.embed_tokens.weight"]
        tensors = lora.peft_tensors(case) | {f"{ROOT}lm_head.base_layer.weight": head}
        folder = lora.write_peft(self.folder / "a", case, tensors)
        text = json.dumps(lora.peft_config(case), indent=1)
        (folder / "adapter_config.json").write_text(text, "utf-8-sig", newline="\r\n")
        self.assertLess(self.error("tied head", self.model(), (1, folder)), EXACT)

    def test_flags(self):
        text = self.folder / "text"
        text.write_text("The ferry leaves twice a day in summer.")
        command = ["perplexity", "-m", self.model(), "-f", text, "-c", 8]

        def perplexity(*flags):
            return self.clinfer_json(*command, *flags)["perplexity"]

        one, other = self.gguf("few"), self.peft("every matrix")
        odd = self.gguf("tied head").rename(self.folder / "a:b,c.gguf")
        both = perplexity("--lora", one, "--lora", other)
        self.assertNotAlmostEqual(both / perplexity("--lora", one), 1, 2)
        self.assertEqual(perplexity("--lora", f"{one},{other}"), both)
        halves = perplexity("--lora-scaled", f"{one}:.5,{other}:1", "--lora-scaled", f"{one}:0.5")
        self.assertAlmostEqual(halves / both, 1, 2)
        self.assertEqual(perplexity("--lora", odd), perplexity("--lora-scaled", f"{odd}:1"))
        self.assertIn("with -m", self.clinfer("serve", "--lora", one, status=2).stderr)
        for value in one, f"{one}:nan", f"{one}:1,":
            result = self.clinfer(*command, "--lora-scaled", value, status=2)
            self.assertIn("style.gguf:0.5", result.stderr)

    def assert_refused(self, model, adapter, *words):
        message = self.clinfer("run", "-m", model, "--lora", adapter, "-p", "hi", status=2).stderr
        for word in (str(adapter), *words):
            self.assertIn(word, message)

    def test_peft_refusals(self):
        model, case = self.model(), CASES["few"]
        row = seeded("row", (1, 128), 1)
        for settings, changes, *words in [
            ({"peft_type": "IA3"}, {}, '"IA3"'),
            ({"use_dora": True}, {}, "use_dora", "merge"),
            ({"alora_invocation_tokens": [1]}, {}, "alora_invocation_tokens"),
            ({"init_lora_weights": "pissa"}, {}, '"pissa"'),
            ({"alpha_pattern": {"(": 1}}, {}, "alpha_pattern"),
            ({"lora_alpha": "16"}, {}, "lora_alpha must be"),
            ({}, {f"{QUERY}.lora_B.weight": None}, "q_proj.lora_B.weight is missing"),
            ({}, {f"{QUERY}.lora_A.weight": None}, "lacks its other half"),
            ({}, {f"{QUERY}.lora_A.weight": seeded("a", (1, 64), 1)}, "[1, 64]", "another model"),
            ({}, {f"{QUERY}.lora_A.weight": Tensor((1, 128), [float("nan")] * 128)}, "not finite"),
            ({}, {f"{QUERY}.lora_A.weight".replace(".0.", ".2."): row}, "layers.2", "of 2 layers"),
            ({}, {f"{ROOT}model.norm.weight": row}, "model.norm.weight", "merge"),
            ({}, {f"{ROOT}model.embed_tokens.lora_embedding_A": row}, "lora_embedding_A"),
            ({}, {f"{ROOT}lm_head.base_layer.weight": row}, "[1, 128]", "another model"),
        ]:
            with self.subTest(words):
                tensors = {k: t for k, t in (lora.peft_tensors(case) | changes).items() if t}
                folder = lora.write_peft(
                    self.folder / "a", case._replace(settings=settings), tensors
                )
                self.assert_refused(model, folder, *words)
        (folder / "adapter_model.safetensors").rename(folder / "adapter_model.bin")
        self.assert_refused(model, folder, ".bin files are not read")
        self.assert_refused(model, model, "adapter_config.json")

    def test_gguf_refusals(self):
        model, case = self.model(), CASES["few"]
        for keys, *words in [
            ({"general.architecture": "qwen2"}, '"qwen2"', '"llama"'),
            ({"general.type": "model"}, "not an adapter"),
            ({"adapter.type": "control"}, '"control"'),
            ({"adapter.alora.invocation_tokens": [1]}, "invocation_tokens"),
        ]:
            with self.subTest(keys):
                path = self.folder / "a.gguf"
                write_gguf(path, lora.gguf_keys(case) | keys, lora.gguf_tensors(case))
                self.assert_refused(model, path, *words)
        self.assert_refused(model, write_gguf(path, lora.gguf_keys(case), {}), "no weights")
        self.assert_refused(model, self.folder / "absent.gguf", "No such file")


if __name__ == "__main__":
    main()
