"""list and rm, and models that other programs downloaded."""

import fcntl
import json
import random
from pathlib import Path

from harness import main
from mock_hub import COMMIT, REPOSITORY
from pull_test import FOLDER, NAME, OFFLINE, HubCase, gguf, named
from stores import hub_snapshot, llama_cpp_model, ollama_model, put
from tiny_case import MODEL

HERE = f"hf.co/{REPOSITORY}"
SHARDED = {key: value for key, value in FOLDER.items() if key != "model.safetensors"} | {
    "config.json": b'{"model_type": "whisper"}',
    "model.safetensors.index.json": b'{"weight_map": {"a": "model-00001-of-00001.safetensors"}}',
    "model-00001-of-00001.safetensors": b"shard",
}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class StoresCase(HubCase):
    def setUp(self):
        super().setUp()
        self.hub = self.start_hub({})
        self.ollama, self.flat = self.folder / "ollama", self.cache.parent / "llama.cpp"
        self.shared = self.cache.parent / "huggingface/hub"

    def listed(self, key="store"):
        return {model["name"]: model[key] for model in self.clinfer_json("list")["models"]}


class Listing(StoresCase):
    def test_each_name_leads_to_its_model_without_the_hub(self):
        self.assertEqual(self.listed(), {})
        parts = [f"big/m-F16-0000{i}-of-00002.gguf" for i in (1, 2)]
        self.hub.files = named("m-Q4_K_M.gguf", "m-q8_0.gguf", "a 100% m-Q8_0.gguf", *parts)
        self.hub.files |= {f"small/{name}": content for name, content in SHARDED.items()}
        for rest in "", ":Q8_0", "/a 100% m-Q8_0.gguf", ":F16", "/small":
            self.pull(NAME + rest)
        self.hub.revision = "a/b"
        self.pull(NAME + "@a%2Fb")
        hub_snapshot(self.shared, "a/b--c", COMMIT, named("x.IQ4_XS.gguf", "mmproj-F16.gguf"))
        hub_snapshot(self.shared, "a/half", COMMIT, named(parts[0], "config.json"))
        hub_snapshot(self.shared, "a/voice", COMMIT, named("v.onnx", "v.onnx.json"))
        llama_cpp_model(self.flat, "b/Org_m-GGUF", "Org_m-Q5_K_M.gguf", b"1")
        llama_cpp_model(self.flat, "c_d/e_f", "sub/m-Q6_K.gguf", b"2", tag="latest")
        self.hub.requests.clear()

        self.assertEqual(
            self.listed(),
            {
                **{HERE + rest: "clinfer" for rest in (":Q4_K_M", ":Q8_0", ":F16", "/small")},
                HERE + "/a%20100%25%20m-Q8_0.gguf": "clinfer",
                HERE + "@a%2Fb:Q4_K_M": "clinfer",
                "hf.co/a/b--c:IQ4_XS": "huggingface",
                "hf.co/a/voice/v.onnx": "huggingface",
                "hf.co/b/Org_m-GGUF:Q5_K_M": "llama.cpp",
                "hf.co/c_d/e_f:Q6_K": "llama.cpp",
            },
        )
        paths, sizes, kinds = self.listed("path"), self.listed("size"), self.listed("kind")
        for name, path in paths.items():
            self.assertEqual(self.pull(name), Path(path))
        for name in "hf:c_d/e_f", "hf.co/c_d/e_f:latest", "hf.co/c_d/e_f:sub/m-Q6_K.gguf":
            self.assertEqual(self.pull(name), Path(paths["hf.co/c_d/e_f:Q6_K"]))
        self.assertEqual(self.hub.requests, [])
        self.assertEqual(sizes[HERE + ":F16"], len("".join(parts)))
        self.assertEqual(sizes[HERE + "/small"], sum(map(len, SHARDED.values())))
        self.assertEqual(kinds[HERE + "/small"], "whisper")
        self.assertEqual(kinds["hf.co/a/voice/v.onnx"], "voice")
        table = self.clinfer("list").stdout.splitlines()
        self.assertEqual([line.split()[0] for line in table[1:]], sorted(paths, key=str.lower))

    def test_llama_cpp_is_not_taken_for_another_repository_or_quantisation(self):
        llama_cpp_model(self.flat, "a/m_big-GGUF", "m-Q4_K_M.gguf", b"1")
        llama_cpp_model(self.flat, "a/m", "m-Q8_0.gguf", b"2", tag="Q8_0")
        self.refused("hf:a/m:Q4_K_M", status=2, env=OFFLINE)
        other = hub_snapshot(self.folder / "other", "a/m", COMMIT, named("m-Q4_K_M.gguf"))
        moved = {"LLAMA_CACHE": self.folder / "other"}
        self.assertEqual(self.pull("hf:a/m", env=moved), other / "m-Q4_K_M.gguf")


class Ollama(StoresCase):
    def tokens(self, model, **options):
        return self.clinfer("tokenize", "-m", model, "-p", "hello", **options)

    def test_names(self):
        weights = Path(MODEL).read_bytes()
        for manifest in "tiny/latest", "tiny/1b", "me/mine/latest", "hf.co/o/r/Q4_K_M":
            blob = ollama_model(self.ollama, manifest, weights)
        ollama_model(self.ollama, "tuned/latest", weights, adapter=b"a")
        ollama_model(self.ollama, "odd/latest", gguf("unheard-of"))
        ollama_model(self.ollama, "cut/latest", b"whole").write_bytes(b"who")
        runs = ["hf.co/o/r:Q4_K_M", "me/mine:latest", "tiny:1b", "tiny:latest"]
        others = dict.fromkeys(["odd:latest", "tuned:latest"], "unsupported")
        self.assertEqual(self.listed("kind"), dict.fromkeys(runs, "language") | others)
        self.assertEqual(self.listed("quantization")["tiny:1b"], "Q4_0")
        before, expected = files_in(self.ollama), self.tokens(MODEL).stdout
        for name in *runs, "Tiny", "me/mine":
            self.assertEqual(self.tokens(name).stdout, expected, name)
        self.assertIn("adapter", self.tokens("tuned", status=2).stderr)
        self.tokens("tiny:2b", status=2)
        self.assertIn("store of ollama", self.clinfer("rm", "tiny", status=2).stderr)
        self.assertEqual((files_in(self.ollama), self.hub.requests), (before, []))

        home = self.folder / "home"
        (home / ".ollama").mkdir(parents=True)
        self.ollama.rename(home / ".ollama/models")
        self.assertFalse(blob.exists())
        usual = {"HOME": home, "OLLAMA_MODELS": None}
        self.assertEqual(self.tokens("tiny", env=usual).stdout, expected)

    def test_damaged_manifests_hide_no_other_model(self):
        ollama_model(self.ollama, "good/latest", b"weights")
        (good,) = self.ollama.glob("manifests/*/*/good/latest")
        text, generator = good.read_bytes(), random.Random(1)
        for i in range(200):
            at = generator.randrange(len(text))
            put(good.with_name(f"d{i}"), text[:at] + generator.randbytes(i % 2) + text[at + 1 :])
        outside = {"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:/../../x"}
        self.write("x", "x")
        put(good.with_name("outside"), json.dumps({"layers": [outside]}).encode())
        put(self.ollama / "manifests/stray", text)
        self.assertEqual(self.listed("path")["good:latest"], str(good))
        self.assertEqual(set(self.listed("size").values()), {len(b"weights")})


class Removing(StoresCase):
    def test_one_model_goes_and_the_last_takes_the_folder(self):
        self.hub.files = FOLDER | named("m-Q8_0.gguf", "m-Q2_K.gguf")
        folder = self.pull()
        self.pull(NAME + ":Q8_0")
        self.hub.commit = "f" * 40
        self.pull(NAME + ":Q2_K")
        self.clinfer("rm", NAME)
        self.assertEqual([path.name for path in folder.iterdir()], ["m-Q8_0.gguf"])
        self.assertIn("name one", self.clinfer("rm", NAME, status=2).stderr)
        self.clinfer("rm", NAME + ":Q4_0", HERE + ":q8_0", status=2)
        self.assertEqual(list(self.listed()), [HERE + ":Q2_K"])
        self.clinfer("rm", NAME, REPOSITORY, status=2)
        self.clinfer("rm", REPOSITORY + ":Q2_K")
        self.assertEqual(list((self.cache / "models").iterdir()), [])

    def test_the_name_of_another_model_takes_none_of_ours(self):
        self.hub.files = named("m-Q8_0.gguf")
        self.pull()
        before = files_in(self.cache)
        for manifest in f"{HERE}/latest", f"{REPOSITORY}/latest", f"{REPOSITORY}/Q8_0":
            ollama_model(self.ollama, manifest, b"theirs")
        theirs = [name for name, store in self.listed().items() if store == "ollama"]
        self.assertEqual(len(theirs), 3)
        for name in *theirs, HERE, NAME, REPOSITORY:
            self.assertIn("store of ollama", self.clinfer("rm", name, status=2).stderr)
            self.assertEqual(files_in(self.cache), before, name)
        self.clinfer("rm", HERE + ":Q8_0")
        self.assertEqual(list(self.listed()), theirs)

    def test_a_bare_name_leaves_other_unfinished_downloads(self):
        self.hub.files = named("m-Q4_K_M.gguf", "m-Q8_0.gguf")
        part = put(self.pull().with_name("m-Q8_0.gguf.part"), b"m-")
        self.clinfer("rm", NAME)
        self.assertEqual(list(part.parent.iterdir()), [part])

    def test_shards_and_unfinished_downloads(self):
        self.hub.files = SHARDED | named("m-Q8_0.gguf")
        folder = self.pull()
        part = put(folder / "m-Q8_0.gguf.part", b"m-")
        self.clinfer("rm", NAME)
        self.assertEqual(list(folder.iterdir()), [part])
        with (folder.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.assertIn("being downloaded", self.clinfer("rm", NAME, status=1).stderr)
        self.clinfer("rm", NAME + ":Q8_0")
        self.assertEqual(files_in(self.cache), {})

    def test_nothing_else_is_touched(self):
        self.hub.files = named("m-Q8_0.gguf", "sub/m-Q2_K.gguf")
        hub_snapshot(self.shared, REPOSITORY, "f" * 40, named("m-Q8_0.gguf"))
        link = self.pull()
        self.assertTrue(link.is_symlink())
        notes = put(link.with_name("notes.txt"), b"mine")
        elsewhere = put(self.folder / "elsewhere/m-Q2_K.gguf", b"sub/m-Q2_K.gguf")
        link.with_name("sub").symlink_to(elsewhere.parent)
        before = files_in(self.shared)
        for name in elsewhere, notes, "../owner/repo", "hf:owner/repo/../..", "", NAME + ":Q2_K":
            self.clinfer("rm", name, status=2)
        self.clinfer("rm", NAME + ":Q8_0")
        self.assertIn("huggingface", self.clinfer("rm", NAME + ":Q8_0", status=2).stderr)
        self.assertEqual(files_in(self.shared), before)
        self.assertEqual([path.exists() for path in (link, notes, elsewhere)], [False, True, True])


if __name__ == "__main__":
    main()
