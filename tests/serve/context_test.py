"""Long contexts and many clients in little memory."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from harness import main
from model_files import Tensor, write_gguf
from server_case import MODEL, ServerCase
from tiny_model import VOCABULARY_SIZE, vocabulary_keys, write_tiny_llama


def write_gemma_12b_cache(path):
    """Gemma 3 12B's layers, heads and windows, which are all that its cache depends on."""
    width, head = 32, 256
    sizes = {
        "context_length": 131072,
        "block_count": 48,
        "embedding_length": width,
        "feed_forward_length": width,
        "attention.head_count": 16,
        "attention.head_count_kv": 8,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.sliding_window": 1024,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }
    shapes = {"attn_q": (16 * head, width), "attn_output": (width, 16 * head)}
    shapes |= dict.fromkeys(["attn_k", "attn_v"], (8 * head, width))
    shapes |= dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"], (width, width))
    shapes |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (head,))
    norms = ["attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"]
    shapes |= dict.fromkeys(norms, (width,))
    named = {f"blk.{layer}.{name}": shapes[name] for layer in range(48) for name in shapes}
    named |= {"token_embd": (VOCABULARY_SIZE, width), "output_norm": (width,)}
    tensors = {
        f"{name}.weight": Tensor(shape, [], "q4_0", bytes(shape[0] * shape[1] // 32 * 18))
        if len(shape) == 2
        else Tensor(shape, [], "f32", bytes(4 * shape[0]))
        for name, shape in named.items()
    }
    keys = {f"gemma3.{key}": value for key, value in sizes.items()}
    return write_gguf(
        path, {"general.architecture": "gemma3", **keys, **vocabulary_keys()}, tensors
    )


class Context(ServerCase):
    def place(self, model, *options):
        result = self.clinfer("run", "-m", model, "-p", "a", "--dry-run", "--json", *options)
        return json.loads(result.stdout)

    def cache_mib(self, *arguments):
        return sum(map(float, re.findall(r"KV cache (\S+)", self.place(*arguments)["placement"])))

    def test_sliding_layers_keep_only_their_window(self):
        model = write_gemma_12b_cache(self.folder / "gemma.gguf")
        options = (model, "--platform", "cpu", "-c", 32768)
        # A position takes 8 KiB in a layer; 8 layers see all, and 40 see 1,024.
        least = (8 * 32768 + 40 * 1024) * 8 / 1024
        self.assertTrue(least <= self.cache_mib(*options) <= 2600)
        small = self.cache_mib(*options, "-ctk", "q4_0", "-ctv", "q4_0")
        self.assertAlmostEqual(small, self.cache_mib(*options) * 18 / 64, delta=0.1)

    def test_the_default_is_what_fits_and_0_is_the_models(self):
        self.use_drivers("pocl")
        model = write_tiny_llama(self.folder / "long.gguf", context=65536)
        self.assertEqual(self.place(model, "--platform", "cpu")["context"], 65536)
        small = (model, "--platform", "pocl", "--memory-limit", "32MiB")
        fitted, whole = self.place(*small), self.place(*small, "-c", 0)
        self.assertTrue(16384 < fitted["context"] < 65536, fitted)
        self.assertNotIn("(cpu)", fitted["placement"])
        self.assertEqual(whole["context"], 65536)
        self.assertIn("(cpu)", whole["placement"])

    def test_experts_stay_on_the_cpu_when_asked(self):
        self.use_drivers("pocl")
        model = self.write_family("qwen3-moe")
        for flags, kept in (["--cpu-moe"], "2 layers"), (["--n-cpu-moe", 1], "1 layer"):
            placement = self.place(model, "--platform", "pocl", *flags)["placement"]
            self.assertIn(f"(cpu): experts of {kept}\n", placement)

    def test_a_draft_model_needs_the_same_vocabulary(self):
        options = ("--raw", "-n", 30, "--ignore-eos", "-ctk", "f32", "-ctv", "f32")
        expected = self.run_alone("Red one", *options, "--no-speculation")["tokens"]
        draft = write_tiny_llama(self.folder / "draft.gguf", layers=1)
        self.assertEqual(self.run_alone("Red one", *options, "-md", draft)["tokens"], expected)
        words = vocabulary_keys()["tokenizer.ggml.tokens"]
        words[-1], words[-2] = words[-2], words[-1]
        write_tiny_llama(draft, keys={"tokenizer.ggml.tokens": words})
        result = self.clinfer("run", "-m", MODEL, "-md", draft, "-p", "a", status=2)
        self.assertIn("vocabularies differ from token 382", result.stderr)

    def test_64_clients_share_a_pool_that_holds_a_few_of_them(self):
        self.use_drivers("pocl")
        options = ("-c", 256, "-ctk", "f32", "-ctv", "f32", "-b", 32)
        device = ("--platform", "pocl", "--no-cpu-fallback")
        server = ("-m", MODEL, *device, *options, "--memory-limit", "3MiB", "-np", 64)
        placement = self.clinfer("serve", *server, "--dry-run").stdout
        pool = int(re.search(r"and (\d+) in all", placement)[1])
        self.assertTrue(256 < pool <= 1024, placement)

        # Each outgrows the pages of its prompt, so some that have begun must give way.
        def complete(server, client):
            prompt = [
                5 + (i * i + (client if i > 70 * (client % 2) else 0)) % 370 for i in range(90)
            ]
            prompt = prompt[: 40 + client % 7 * 8]
            return server.complete(
                [5 + client % 2, *prompt, 5 + client], max_tokens=45, ignore_eos=True
            )

        lonely, crowded = self.serve(*options, "-np", 1, "--no-speculation"), self.start(*server)
        expected = [complete(lonely, client) for client in range(64)]
        self.assertGreater(len(set(expected)), 55)
        with ThreadPoolExecutor(64) as clients:
            self.assertEqual(list(clients.map(complete, [crowded] * 64, range(64))), expected)
        self.assertEqual(crowded.metric("clinfer_cpu_ops_total"), 0)
        steps = crowded.metric("clinfer_steps_total")
        self.assertTrue(64 * 45 / (pool / 64) < steps < 64 * 45, steps)


if __name__ == "__main__":
    main()
