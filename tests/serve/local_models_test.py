"""serve without -m, and Ollama's routes for models."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import SOURCE, built_with, main, missing
from server_case import ENDLESS, LONG_CONTEXT, MODEL, ServerCase, eventually
from tiny_encoders import write_encoder
from tiny_model import write_tiny_llama

sys.path.append(str(SOURCE / "tests/cli"))
from mock_hub import REPOSITORY, MockHub
from stores import llama_cpp_model, ollama_model

COMPLETIONS, PULL = "/v1/completions", "/api/pull"
ON_HUB = f"hf.co/{REPOSITORY}"


def names(server, route):
    return [model["name"] for model in server.ask(route)["models"]]


class LocalCase(ServerCase):
    def setUp(self):
        super().setUp()
        self.flat = self.use_private_cache().parent / "llama.cpp"
        self.hub = MockHub({"m-Q8_0.gguf": MODEL.read_bytes()})
        self.addCleanup(self.hub.stop)
        self.env = {k: v for k, v in self.env.items() if not k.startswith("HF_")}
        self.env.update(HF_ENDPOINT=self.hub.url, no_proxy="*")

    def add(self, name, seed):
        model = write_tiny_llama(self.folder / f"{seed}.gguf", seed=seed)
        return ollama_model(self.folder / "ollama", f"{name}/latest", model.read_bytes())

    def offer(self, *options):
        return self.start("--platform", "cpu", "-t", 1, *options)


class Choosing(LocalCase):
    def test_each_request_gets_its_model_and_the_idlest_goes(self):
        blobs = {name: self.add(name, seed) for seed, name in enumerate("abc", 1)}
        alone = {
            name: self.run_alone("x", "--raw", "-n", 16, model=blob)["text"]
            for name, blob in blobs.items()
        }
        self.assertEqual(len(set(alone.values())), 3)
        server = self.offer("--models-max", 2)
        offered = ["a:latest", "b:latest", "c:latest"]
        self.assertEqual([model["id"] for model in server.ask("/v1/models")["data"]], offered)
        self.assertEqual((names(server, "/api/tags"), names(server, "/api/ps")), (offered, []))
        self.assertEqual(
            server.ask(COMPLETIONS, {"prompt": "x"}, status=400)["error"]["param"], "model"
        )
        for name in "abac":
            self.assertEqual(server.complete("x", model=name), alone[name])
        self.assertEqual(names(server, "/api/ps"), ["a:latest", "c:latest"])
        self.assertEqual(server.complete("x"), alone["c"])

        before = server.metric("clinfer_generated_tokens_total")
        with ThreadPoolExecutor(9) as pool:
            answers = pool.map(lambda name: server.complete("x", model=name), "abc" * 9)
        self.assertEqual(list(answers), [alone[name] for name in "abc" * 9])
        self.assertGreaterEqual(server.metric("clinfer_generated_tokens_total"), before + 27)

        self.add("c", 1), blobs["c"].unlink()
        self.assertEqual(server.complete("x", model="c:latest"), alone["a"])

    def test_a_model_in_use_finishes_first(self):
        self.add("a", 1), self.add("b", 2)
        server = self.offer("--models-max", 1, "--max-queue", 0, "--idle-unload", 1, *LONG_CONTEXT)
        busy = server.send(COMPLETIONS, ENDLESS | {"model": "a"})
        self.addCleanup(busy.close)
        stream = busy.getresponse()
        short = {"prompt": "x", "max_tokens": 1}

        def keeps_others_out():
            waiting = server.send(COMPLETIONS, short | {"model": "b"})
            self.addCleanup(waiting.close)
            eventually(lambda: server.request("/info").status == 429)
            return waiting

        keeps_others_out().close()
        eventually(lambda: server.request("/info").status == 200)
        waiting = keeps_others_out()
        self.assertEqual(names(server, "/api/ps"), ["a:latest"])
        self.assertTrue(stream.readline().startswith(b"data: "))
        stream.close(), busy.close()
        self.assertEqual(json.load(waiting.getresponse())["model"], "b:latest")
        eventually(lambda: not names(server, "/api/ps"))

    def test_a_request_names_no_path_and_downloads_nothing(self):
        blob = llama_cpp_model(self.flat, "o/m-GGUF", "m-Q8_0.gguf", MODEL.read_bytes())
        ollama_model(self.folder / "ollama", "broken/latest", MODEL.read_bytes()[:2000])
        server = self.offer()
        for name in "hf.co/o/m-GGUF:Q8_0", "HF.CO/o/m-gguf:q8_0", "hf:o/m-GGUF", "o/m-GGUF:latest":
            reply = server.ask(COMPLETIONS, {"prompt": "x", "max_tokens": 1, "model": name})
            self.assertEqual(reply["model"], "hf.co/o/m-GGUF:Q8_0")
        for name in str(MODEL), str(blob), "../" + blob.name, ".", ON_HUB, "base", "x" * 9999:
            reply = server.ask(COMPLETIONS, {"prompt": "x", "model": name}, status=404)
            self.assertEqual(reply["error"]["code"], "model_not_found")
            server.ask("/api/show", {"model": name}, status=404)
            self.assertIn("--allow-pull", server.ask(PULL, {"model": name}, status=403)["error"])
        reply = server.ask(COMPLETIONS, {"prompt": "x", "model": "broken"}, status=500)
        self.assertNotIn(str(self.folder), str(reply))
        self.assertEqual(server.metric("clinfer_model_loads_total"), 1)
        self.assertEqual(server.ask(PULL, {"name": "broken"})[-1], {"status": "success"})
        self.assertEqual(self.hub.requests, [])

    def test_a_server_that_names_its_model_offers_no_other(self):
        self.add("a", 1)
        server = self.serve("--alias", "mine")
        self.assertEqual((names(server, "/api/tags"), names(server, "/api/ps")), (["mine"],) * 2)
        server.ask("/api/show", {"model": "mine:latest"})
        server.ask("/api/show", {"model": "a"}, status=404)
        self.assertIn("-m", self.clinfer("serve", "-m", MODEL, "--allow-pull", status=2).stderr)


class Ollama(LocalCase):
    def test_show_loads_nothing(self):
        self.add("a", 1)
        thinker = "{{ messages[0].content }}{{ '<think>' if enable_thinking }}"
        for options, more in ((), []), (("--chat-template", thinker), ["thinking"]):
            server = self.offer("-c", 77, *options)
            shown = server.ask("/api/show", {"model": "a"})
            self.assertEqual(shown["capabilities"], ["completion", "tools", *more])
            self.assertEqual(shown["template"], "")
            self.assertRegex(shown["details"]["parameter_size"], r"^[1-9]\d*[KM]$")
            facts = {"general.architecture": "llama", "llama.context_length": 77}
            self.assertEqual((shown["model_info"], names(server, "/api/ps")), (facts, []))

    def test_keep_alive_zero_unloads(self):
        self.add("a", 1), self.add("b", 2)
        by_name, given = self.offer(), self.serve("--alias", "a:latest")
        stop = {"model": "a:latest", "keep_alive": 0}
        by_name.ask("/api/generate", stop)
        self.assertEqual(by_name.metric("clinfer_model_loads_total"), 0)
        by_name.complete("x", model="b")
        ask = stop | {"prompt": "x", "stream": False, "options": {"num_predict": 2}}
        for server, others in (by_name, ["b:latest"]), (given, []):
            for route, kept, zero in ("chat", "10m", 0), ("generate", -1, "0s"):
                server.ask("/api/generate", ask | {"keep_alive": kept})
                server.ask(f"/api/{route}", stop | {"model": "none"}, status=404)
                self.assertEqual(names(server, "/api/ps"), ["a:latest", *others])
                reply = server.ask(f"/api/{route}", stop | {"keep_alive": zero})
                self.assertEqual((reply["done"], reply["done_reason"]), (True, "unload"))
                self.assertIn("message" if route == "chat" else "response", reply)
                eventually(lambda s=server, left=others: names(s, "/api/ps") == left)
            self.assertEqual(server.ask("/api/generate", ask)["eval_count"], 2)
            eventually(lambda s=server, left=others: names(s, "/api/ps") == left)

    def test_no_other_model_gets_the_embedders_vectors(self):
        self.add("a", 1)
        server = self.offer(
            "--local-models", "--embed-model", write_encoder(self.folder / "e", "bert")
        )
        for route, body in ("embed", {"input": "x"}), ("embeddings", {"prompt": "x"}):
            for name in "e", "E:latest", None:
                server.ask(f"/api/{route}", body | {"model": name})
            for name in "a", "nomic-embed-text":
                error = server.ask(f"/api/{route}", body | {"model": name}, status=404)["error"]
                self.assertIn("name 'e'", error)
        server.ask("/v1/embeddings", {"input": "x", "model": "a"})
        server.ask("/api/generate", {"model": "e", "keep_alive": 0}, status=400)

    def test_keys_and_origins(self):
        self.add("a", 1)
        server = self.offer("--api-key-file", self.write("keys", "k"))
        key, model = {"Authorization": "Bearer k"}, {"model": "a", "stream": False}
        for route, body in {
            "version": None,
            "tags": None,
            "ps": None,
            "show": model,
            "pull": model,
        }.items():
            server.ask(f"/api/{route}", body, status=401)
            server.ask(f"/api/{route}", body, key | {"Origin": "https://page.example"}, status=403)
            server.ask(f"/api/{route}", body, key)

    def test_pull(self):
        if not built_with("CURL"):
            missing("libcurl")
        server = self.offer("--allow-pull")
        server.ask(COMPLETIONS, {"prompt": "x", "model": ON_HUB}, status=404)
        for name in "qwen3:4b", REPOSITORY, str(MODEL), "hf:../x":
            server.ask(PULL, {"model": name, "stream": False}, status=400)
        self.assertEqual(self.hub.requests, [])

        self.hub.cuts, self.hub.pauses = [1000], True
        left = server.send(PULL, {"model": ON_HUB})
        self.hub.paused.wait()
        server.ask(PULL, {"model": ON_HUB}, status=429)
        left.close()
        server.await_metric("clinfer_http_connections", 1)
        self.assertIn("Q2_K", server.ask(PULL, {"model": ON_HUB + ":Q2_K"})[-1]["error"])
        *_, progress, last = server.ask(PULL, {"model": ON_HUB})
        self.assertEqual(
            (progress["completed"], last), (MODEL.stat().st_size, {"status": "success"})
        )
        self.assertEqual(names(server, "/api/tags"), [ON_HUB + ":Q8_0"])
        alone = self.run_alone("x", "--raw", "-n", 16)["text"]
        self.assertEqual(server.complete("x", model=ON_HUB), alone)
        self.clinfer("rm", ON_HUB)
        eventually(lambda: not server.metric("clinfer_model_loaded"))


if __name__ == "__main__":
    main()
