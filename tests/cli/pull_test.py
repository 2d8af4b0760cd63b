"""Downloads, against a mock hub."""

import hashlib
import json
import os
import random
import shutil
import socket
import struct
import subprocess
import time
from email.utils import formatdate
from pathlib import Path

from harness import CLINFER, TestCase, built_with, main, missing
from mock_hub import COMMIT, REPOSITORY, MockHub

NAME = f"hf:{REPOSITORY}"
WEIGHTS = random.Random(1).randbytes(300_000)
ONE_FILE = {"m-Q4_K_M.gguf": WEIGHTS}
FOLDER = {
    "config.json": b"{}",
    "generation_config.json": b"{ }",
    "model.safetensors": WEIGHTS,
    "tokenizer.json": b"{  }",
    "tokenizer_config.json": b"{   }",
}


OFFLINE = {"HF_HUB_OFFLINE": "1"}
SILENCE = (
    b"RIFF"
    + struct.pack("<I8sIHHIIHH4sI", 38, b"WAVEfmt ", 16, 1, 1, 8000, 16000, 2, 16, b"data", 2)
    + bytes(2)
)


def named(*names):
    return {name: name.encode() for name in names}


def gguf(architecture, tensor_type=0):
    """The header of a model with a long vocabulary, and some weights."""

    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    sizes = {"block_count": 1, "embedding_length": 32, "context_length": 8}
    sizes |= {"attention.head_count": 1, "feed_forward_length": 32}
    sizes["attention.layer_norm_rms_epsilon"] = 0
    keys = [text("general.architecture") + struct.pack("<I", 8) + text(architecture)]
    keys += [text(f"{architecture}.{key}") + struct.pack("<II", 4, n) for key, n in sizes.items()]
    keys.append(text("tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, 9000) + text("a") * 9000)
    tensor = text("token_embd.weight") + struct.pack("<IQIQ", 1, 256, tensor_type, 0)
    return b"GGUF" + struct.pack("<IQQ", 3, 1, len(keys)) + b"".join(keys) + tensor + WEIGHTS


def change_a_byte(path):
    with path.open("r+b") as file:
        file.write(b"?")


class HubCase(TestCase):
    def setUp(self):
        super().setUp()
        if not built_with("CURL"):
            missing("libcurl")
        self.cache = self.use_private_cache()
        self.env = {k: v for k, v in self.env.items() if not k.startswith("HF_")}
        self.env["no_proxy"] = "*"

    def start_hub(self, files, certificate=None, port=0):
        hub = MockHub(files, certificate, port)
        self.addCleanup(hub.stop)
        self.env["HF_ENDPOINT"] = hub.url
        return hub

    def pull(self, *arguments, **options):
        return Path(self.clinfer("pull", *(arguments or [NAME]), **options).stdout.rstrip("\n"))

    def refused(self, *arguments, status, **options):
        result = self.clinfer("pull", *(arguments or [NAME]), status=status, **options)
        self.assertEqual(result.stdout, "")
        return result.stderr

    def start_pull(self, **variables):
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [CLINFER, "pull", NAME], env=self.env | variables, stdout=pipe, stderr=pipe, text=True
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process


class Choosing(HubCase):
    def test_a_folder_takes_only_what_the_model_needs(self):
        hub = self.start_hub(FOLDER | named("README.md", "pytorch_model.bin", "onnx/model.onnx"))
        folder = self.pull()
        self.assertEqual(hub.fetched(), sorted(FOLDER))
        self.assertEqual({path.name: path.read_bytes() for path in folder.iterdir()}, FOLDER)
        self.assertEqual(self.pull(f"{NAME}/model.safetensors"), folder)

    def test_shards_are_those_of_the_index(self):
        index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}).encode()
        needed = named("config.json", "tokenizer.json", "1.safetensors", "2.safetensors")
        needed["model.safetensors.index.json"] = index
        hub = self.start_hub(needed | named("consolidated.safetensors"))
        (self.pull() / "2.safetensors").unlink()
        self.assertEqual(hub.fetched(), sorted(needed))
        hub.requests.clear()
        self.pull()
        self.assertEqual(hub.fetched(), ["2.safetensors"])

    def test_quantisations(self):
        hub = self.start_hub(
            named("mmproj-F16.gguf", "m-BF16.gguf", "model.F16.gguf", "m-Q4_0_4_4.gguf")
            | named("model-Q4_0.gguf", "model-q4_k_m.gguf", "sub dir/é #1.gguf")
        )
        for arguments, expected in [
            ([NAME], "model-q4_k_m.gguf"),
            ([f"{NAME}:f16"], "model.F16.gguf"),
            (["-hf", f"{REPOSITORY}:Q4_0"], "model-Q4_0.gguf"),
            (["-hf", REPOSITORY, "-hff", "m-BF16.gguf"], "m-BF16.gguf"),
            ([f"{NAME}/sub dir/é #1.gguf"], "sub dir/é #1.gguf"),
        ]:
            hub.requests.clear()
            self.assertEqual(self.pull(*arguments, "--no-mmproj").read_text(), expected)
            self.assertEqual(hub.fetched(), [expected])
        self.assertRegex(self.refused(f"{NAME}:Q4_K", status=2), "no Q4_K\n.*model-Q4_0.gguf")

    def test_the_vision_tower_comes_with_its_model(self):
        towers = named("mmproj-F32.gguf", "mmproj-F16.gguf", "mmproj-BF16.gguf", "mmproj-x.gguf")
        hub = self.start_hub(towers | named("Q4_K_M/m-Q4_K_M.gguf"))
        model = self.pull(NAME, "--no-mmproj")
        self.assertEqual(hub.fetched(), ["Q4_K_M/m-Q4_K_M.gguf"])
        self.clinfer("pull", NAME, env={"HF_HUB_OFFLINE": "1"})
        hub.requests.clear()
        self.assertEqual(self.pull(), model)
        self.assertEqual(hub.fetched(), ["mmproj-F16.gguf"])
        self.clinfer("rm", NAME)
        self.assertFalse((model.parent.parent / "mmproj-F16.gguf").exists())

    def test_addresses_from_a_browser_are_names(self):
        self.start_hub(named("m-Q4_K_M.gguf", "m-Q8_0.gguf", "sub/m-Q6_K.gguf", "é 1%.gguf"))
        address = f"https://huggingface.co/{REPOSITORY}"
        for ending, expected in [
            ("", "m-Q4_K_M.gguf"),
            ("/", "m-Q4_K_M.gguf"),
            (":Q8_0", "m-Q8_0.gguf"),
            ("/tree/main", "m-Q4_K_M.gguf"),
            ("/tree/main/sub", "sub/m-Q6_K.gguf"),
            ("/blob/main/sub/m-Q6_K.gguf", "sub/m-Q6_K.gguf"),
            ("/blob/main/%C3%A9%201%25.gguf", "é 1%.gguf"),
            ("/resolve/main/m-Q8_0.gguf?download=true", "m-Q8_0.gguf"),
        ]:
            self.assertEqual(self.pull(address + ending).read_text(), expected, ending)
        self.assertIn("repo@v2: not found", self.refused(f"{address}/blob/v2/a.gguf", status=2))
        self.assertIn("not the name", self.refused(f"{address}/blob/main/%2E%2E/x", status=2))
        result = self.clinfer("tokenize", "-m", address, "-p", "a", status=2)
        self.assertIn("m-Q4_K_M.gguf: not a GGUF file", result.stderr)

    def test_without_the_default_a_small_one_is_taken(self):
        self.start_hub(named("m-f16.gguf", "model-q8_0.gguf"))
        self.assertEqual(self.pull().name, "model-q8_0.gguf")

    def test_the_model_itself_is_taken_near_four_bits(self):
        for expected, *others in [
            ("model-Q4_K_M.gguf", "mtp-Q4_K_M.gguf", "MTP/m-Q4_K_M.gguf", "eagle3-Q4_K_M.gguf"),
            ("model-MXFP4.gguf", "eagle3-m-Q8_0.gguf", "dflash-m-Q4_K_M.gguf", "m-lora-Q4_0.gguf"),
            ("model-IQ4_XS.gguf", "m-F16.gguf", "m-Q8_0.gguf", "m-IQ2_M.gguf"),
            ("model-UD-Q4_K_XL.gguf", "m-BF16.gguf", "m-Q6_K.gguf"),
            ("model-Q3_K_M.gguf", "m-f16.gguf", "m-Q2_K.gguf"),
            ("model-Q5_0.gguf", "m.gguf", "m-f32.gguf"),
            ("model-IQ3_M.gguf", "m-F16.gguf", "m-Q2_K.gguf", "m-IQ1_S.gguf"),
            ("model-F16.gguf", "m-F32.gguf", "m-IQ2_M.gguf", "m-TQ2_0.gguf"),
            ("model-MTP-Q4_K_M.gguf", "m-MTP-Q8_0.gguf", "mtp-m-Q4_K_M.gguf"),
        ]:
            shutil.rmtree(self.cache, ignore_errors=True)
            hub = self.start_hub(named(*others, expected))
            self.pull()
            self.assertEqual(hub.fetched(), [expected])
        self.assertEqual(self.pull(f"{NAME}/{others[1]}").name, others[1])

    def test_the_names_that_the_hubs_own_client_reads(self):
        hub = self.start_hub(named("m-Q4_K_M.gguf", "m-Q8_0.gguf"))
        for start in "hf.co/", "huggingface.co/", "HTTP://HF.co/", "hf://", "hf://models/":
            self.assertEqual(self.pull(start + REPOSITORY).name, "m-Q4_K_M.gguf")
        for name in f"hf:hf.co/{REPOSITORY}:Q8_0", f"{hub.url}/{REPOSITORY}/raw/main/m-Q8_0.gguf":
            self.assertEqual(self.pull(name).name, "m-Q8_0.gguf")
        result = self.clinfer("tokenize", "-m", f"hf.co/{REPOSITORY}:Q8_0", "-p", "a", status=2)
        self.assertIn("m-Q8_0.gguf: not a GGUF file", result.stderr)
        self.assertIn("not the name", self.refused(f"hf.co/datasets/{REPOSITORY}", status=2))

    def test_revisions_stay_apart(self):
        hub, names = self.start_hub({}), {}
        for number, (hub.revision, name) in enumerate([
            ("v2", f"https://huggingface.co/{REPOSITORY}/blob/v2/m.gguf"),
            ("refs/pr/3", f"https://huggingface.co/{REPOSITORY}/resolve/refs%2Fpr%2F3/m.gguf"),
            ("refs/pr/4", f"hf.co/{REPOSITORY}/tree/refs/pr/4"),
            ("a/b", f"hf://{REPOSITORY}@a%2Fb/m.gguf"),
            ("4" * 40, f"{NAME}@{'4' * 40}"),
            ("", NAME),
        ]):  # fmt: skip
            hub.commit, hub.files = str(number) * 40, {"m.gguf": name.encode()}
            names[name] = self.pull(name)
        for name, path in names.items():
            self.assertEqual(self.pull(name, env=OFFLINE), path)
            self.assertEqual(path.read_text(), name)
        self.assertIn("not the name", self.refused(f"{NAME}@..%2F..", status=2))

    def test_split_files_come_together(self):
        parts = [f"Q8_0/m-Q8_0-0000{number}-of-00003.gguf" for number in (1, 2, 3)]
        hub = self.start_hub(named(*parts, "m-Q6_K-00001-of-00002.gguf"))
        self.assertEqual(self.pull(f"{NAME}/{parts[1]}").read_text(), parts[0])
        self.assertEqual(self.pull(f"{NAME}:Q8_0").read_text(), parts[0])
        self.assertEqual(hub.fetched(), parts)
        self.assertIn("parts of Q6_K are missing", self.refused(f"{NAME}:Q6_K", status=2))

    def test_bad_names_ask_nothing_of_the_server(self):
        hub = self.start_hub(ONE_FILE)
        for name in ["repo", "../repo", "owner/..", "o/r/../x", "o/r//x", "o/r:", "o w/r", "o/r?x"]:
            self.assertIn("hf:OWNER/REPO", self.refused(f"hf:{name}", status=2))
        self.assertEqual(hub.requests, [])

    def test_what_is_not_a_model_is_explained(self):
        hub = self.start_hub(named("pytorch_model.bin"))
        self.assertIn("safetensors", self.refused(status=2))
        self.assertIn("owner/other: not found", self.refused("owner/other", status=2))
        hub.raw_description = b"<html>Sign in to this network</html>"
        self.assertIn("does not describe a repository", self.refused(status=1))

    def test_names_from_the_server_stay_in_the_cache(self):
        outside = ["../" * 5 + "Q4_K_M.gguf", f"{self.folder}/Q4_K_M.gguf", "\x1b[2J-Q4_K_M.gguf"]
        hub = self.start_hub(named(*outside))
        self.assertNotIn("\x1b", self.refused(status=2))
        hub.files |= named("config.json", "tokenizer.json")
        index = {"weight_map": {"a": outside[0]}}
        hub.files["model.safetensors.index.json"] = json.dumps(index).encode()
        self.assertIn("not in the repository", self.refused(status=2))
        hub.files, hub.commit = ONE_FILE, "../../.."
        self.refused(status=1)
        self.assertEqual(list(self.folder.rglob("*.gguf*")), [])


class Kinds(HubCase):
    def assert_takes(self, needed, others, name=NAME, target="", repository=REPOSITORY):
        shutil.rmtree(self.cache, ignore_errors=True)
        hub = self.start_hub(needed | named("README.md", "pytorch_model.bin", *others))
        hub.repository = repository
        self.assertEqual(self.pull(name), self.cache / "models" / repository / COMMIT / target)
        self.assertEqual(hub.fetched(), sorted(needed))
        hub.requests.clear()
        self.pull(name)
        self.assertEqual(hub.requests, [])

    def test_whisper(self):
        others = ["vocab.json", "merges.txt", "normalizer.json", "tf_model.h5"]
        self.assert_takes(FOLDER, others, "base.en", repository="openai/whisper-base.en")
        self.assert_takes(FOLDER, others, "turbo", repository="openai/whisper-large-v3-turbo")
        for vocabulary in "vocabulary.json", "vocabulary.txt":
            self.assert_takes(named("model.bin", "config.json", vocabulary), ["tokenizer.json"])
        file = "ggml-base-q5_1.bin"
        self.assert_takes(
            named(file), ["ggml-base.bin"], "base-q5_1", file, "ggerganov/whisper.cpp"
        )
        self.assert_takes(named(file), [], target=file)
        for name, size in ("turbo-q5_0", "large-v3-turbo"), ("large-q5_0", "large-v3"):
            file = f"ggml-{size}-q5_0.bin"
            self.assert_takes(named(file), [], name, file, "ggerganov/whisper.cpp")

    def test_voices(self):
        name = "pt_PT-tugão-medium"
        file = f"pt/pt_PT/tugão/medium/{name}.onnx"
        others = ["voices.json", "en/en_US/john/medium/en_US-john-medium.onnx"]
        self.assert_takes(named(file, f"{file}.json"), others, name, file, "rhasspy/piper-voices")
        self.assertIn(name, self.refused("pt_PT-nobody-low", status=2))

    def test_a_kokoro_voice_comes_with_its_model(self):
        needed = named("voices/bf_emma.bin", "onnx/model.onnx", "tokenizer.json")
        others = ["voices/af_heart.bin", "onnx/model_quantized.onnx"]
        self.assert_takes(needed, others, "hf:o/r/voices/bf_emma.bin", "voices/bf_emma.bin", "o/r")

    def test_encoders(self):
        weights = named("config.json", "model.safetensors")
        text = named("vocab.txt", "modules.json", "1_Pooling/config.json")
        self.assert_takes(weights | text, ["onnx/model.onnx"])
        self.assert_takes(weights | named("preprocessor_config.json"), [])

    def test_onnx_files_come_with_the_data_that_they_name(self):
        names = ["weights", "w" * 200, "../../outside"]
        sizes = [b"\x07", b"\xc8\x01", b"\x0d"]
        model = b"".join(b"\n\x08location\x12" + s + n.encode() for s, n in zip(sizes, names))
        needed = {"onnx/model.onnx": model} | named(*(f"onnx/{name}" for name in names[:2]))
        others = ["onnx/model_quantized.onnx", "onnx/other_data", "onnx/../../outside"]
        self.assert_takes(needed, others, target="onnx/model.onnx")
        shutil.rmtree(self.cache)
        self.start_hub(named("a.onnx", "b.onnx"))
        self.assertIn("it has a.onnx, b.onnx", self.refused(status=2))


class Unsupported(HubCase):
    """A hub that pauses would hang a client that waited for the rest."""

    def test_a_gguf_file_is_refused_from_its_header(self):
        for content, cut, cause in [
            (gguf("mamba9"), 200, 'architecture "mamba9" is not supported'),
            (gguf("llama", tensor_type=35), 200_000, "has the type tq2_0"),
        ]:
            hub = self.start_hub({"m.gguf": content})
            for command in ["pull", NAME], ["run", "-m", NAME, "-p", "a"]:
                hub.cuts, hub.pauses = [cut], True
                self.assertIn(cause, self.clinfer(*command, status=2, timeout=60).stderr)
                self.assertEqual(list(self.cache.rglob("*.gguf*")), [])

    def test_the_first_part_is_judged_before_the_others(self):
        parts = [f"m-0000{number}-of-00002.gguf" for number in (1, 2)]
        hub = self.start_hub({parts[0]: gguf("mamba9"), parts[1]: WEIGHTS})
        self.assertIn("mamba9", self.refused(status=2))
        self.assertEqual(hub.fetched(), parts[:1])
        hub.files[parts[0]] = gguf("llama")
        self.assertEqual(self.pull().read_bytes(), gguf("llama"))

    def test_a_fresh_download_is_not_called_resumed(self):
        parts = [f"m-0000{number}-of-00002.gguf" for number in (1, 2)]
        hub = self.start_hub({parts[0]: gguf("llama") + bytes(1 << 20), parts[1]: WEIGHTS})
        self.assertNotIn("resuming", self.clinfer("pull", NAME).stderr)
        self.assertEqual(hub.fetched().count(parts[0]), 2)

    def test_a_folder_is_refused_from_its_config(self):
        quantised = {"model_type": "llama", "quantization_config": {"quant_method": "hqq"}}
        for config, command, cause in [
            ({"model_type": "mamba9"}, ["pull", NAME], '"mamba9" is not supported'),
            (quantised, ["pull", NAME], "quantised by hqq"),
            ({"model_type": "bert"}, ["run", "-m", NAME, "-p", "a"], '"bert" is not supported'),
            ({"model_type": "funnel"}, ["embed", "-m", NAME, "-p", "a"], "as an encoder"),
            (
                {"model_type": "llama"},
                ["transcribe", "-m", NAME, self.write("a.wav", SILENCE)],
                "not a Whisper model",
            ),
        ]:
            hub = self.start_hub(FOLDER | {"config.json": json.dumps(config).encode()})
            self.assertIn(cause, self.clinfer(*command, status=2).stderr)
            self.assertEqual(hub.fetched(), ["config.json"])

    def test_what_some_command_runs_is_pulled(self):
        for kind in "bert", "whisper", "llama":
            shutil.rmtree(self.cache, ignore_errors=True)
            hub = self.start_hub(FOLDER | {"config.json": b'{"model_type": "%s"}' % kind.encode()})
            self.pull()
            self.assertEqual(hub.fetched(), sorted(FOLDER))

    def test_any_vocabulary_is_fetched(self):
        hub = self.start_hub(FOLDER | {"config.json": b'{"model_type": "mamba9"}'})
        self.clinfer("tokenize", "-m", NAME, "-p", "a", status=2)
        self.assertIn("tokenizer.json", hub.fetched())
        self.assertIn("mamba9", self.refused(status=2))
        self.assertNotIn("model.safetensors", hub.fetched())


class Caches(HubCase):
    def hugging_face_cache(self, files, commit=COMMIT, name="owner--repo"):
        repository = f"cache/huggingface/hub/models--{name}"
        self.write(f"{repository}/refs/main", commit)
        snapshot = self.folder / repository / "snapshots" / commit
        snapshot.mkdir(parents=True)
        for name, content in files.items():
            blob = self.write(f"{repository}/blobs/{hashlib.sha256(content).hexdigest()}", content)
            (snapshot / name).symlink_to(f"../../blobs/{blob.name}")
        return snapshot

    def test_the_second_time_needs_no_network(self):
        hub = self.start_hub(named("m-Q8_0.gguf"))
        self.assertIn("HF_HUB_OFFLINE", self.refused(status=2, env=OFFLINE))
        self.assertEqual(hub.requests, [])
        path = self.pull()
        hub.requests.clear()
        self.assertEqual(self.pull(), path)
        self.assertEqual(self.pull(env=OFFLINE), path)
        self.assertEqual(hub.requests, [])

    def test_a_file_that_was_cut_short_is_fetched_again(self):
        self.start_hub(ONE_FILE)
        self.pull().write_bytes(WEIGHTS[:100])
        self.assertEqual(self.pull().read_bytes(), WEIGHTS)

    def test_a_changed_byte_is_noticed_and_fetched_again(self):
        hub = self.start_hub(FOLDER)
        for hub.states_sizes in True, False:
            shutil.rmtree(self.cache, ignore_errors=True)
            for name in "model.safetensors", "tokenizer.json":
                file = self.pull() / name
                before = file.stat()
                change_a_byte(file)
                self.assertIn(f"{file}: damaged", self.refused(status=2, env=OFFLINE))
                os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
                hub.requests.clear()
                self.pull()
                self.assertEqual((file.read_bytes(), hub.fetched()), (FOLDER[name], [name]))

    def test_a_cache_that_was_copied_is_checked_and_kept(self):
        hub = self.start_hub(FOLDER)
        self.pull()
        hub.requests.clear()
        copy = self.folder / "copy"
        shutil.copytree(self.cache, copy / "clinfer", copy_function=shutil.copy)
        self.assertTrue(self.pull(env={"XDG_CACHE_HOME": copy}).is_relative_to(copy))
        self.assertEqual(hub.requests, [])

    def write_folder_without_stamps(self, listed, held):
        """As the first release left it. The hub lists git's name for a small file."""
        files = {}
        for name, content in listed.items():
            blob = hashlib.sha1(b"blob %d\0" % len(content) + content)
            digest = blob if name.endswith(".json") else hashlib.sha256(content)
            files[name] = {"size": len(content), "hash": digest.hexdigest()}
        shutil.rmtree(self.cache, ignore_errors=True)
        folder = self.cache / "models" / REPOSITORY / COMMIT
        self.write(f"{folder}.json", json.dumps(files))
        for name in held:
            self.write(folder / name, listed[name])
        return folder

    def test_a_folder_without_stamps_opens_and_is_checked(self):
        hub = self.start_hub(FOLDER)
        for variables in OFFLINE, {}:
            folder = self.write_folder_without_stamps(FOLDER, FOLDER)
            self.assertEqual((self.pull(env=variables), hub.requests), (folder, []))
        for name in "model.safetensors", "config.json":
            change_a_byte(self.write_folder_without_stamps(FOLDER, FOLDER) / name)
            self.assertEqual((self.pull() / name).read_bytes(), FOLDER[name])

    def test_without_the_hub_a_substitute_that_is_here_serves(self):
        folder = self.write_folder_without_stamps(
            named("m-F16.gguf", "m-Q4_1.gguf"), ["m-F16.gguf"]
        )
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            self.env["HF_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
            for variables in OFFLINE, {}:
                self.assertEqual(self.pull(env=variables), folder / "m-F16.gguf")
            self.assertIn("download failed", self.refused(f"{NAME}:Q4_1", status=1))

    def test_changed_weights_in_the_hugging_face_cache_are_not_used(self):
        hub = self.start_hub(ONE_FILE)
        self.hugging_face_cache(ONE_FILE)
        theirs = self.pull()
        change_a_byte(theirs)
        for _ in range(2):
            self.assertEqual(self.pull().read_bytes(), WEIGHTS)
        self.assertEqual((theirs.read_bytes()[:1], hub.fetched()), (b"?", list(ONE_FILE)))

    def test_a_whole_model_in_the_hugging_face_cache_is_used_in_place(self):
        hub = self.start_hub(FOLDER)
        snapshot = self.hugging_face_cache(FOLDER)
        self.assertEqual(self.pull(), snapshot)
        moved = (self.folder / "cache/huggingface").rename(self.folder / "moved")
        self.assertTrue(self.pull(env={"HF_HOME": moved}).is_relative_to(moved))
        self.assertTrue(self.pull(env={"HF_HUB_CACHE": moved / "hub"}).is_relative_to(moved))
        self.assertEqual(hub.requests, [])

    def test_a_size_that_faster_whisper_has_downloaded_is_used(self):
        hub = self.start_hub(FOLDER)
        files = named("model.bin", "config.json", "vocabulary.txt", "tokenizer.json")
        snapshot = self.hugging_face_cache(files, name="Systran--faster-whisper-small")
        self.assertEqual(self.pull("small"), snapshot)
        self.assertEqual(hub.requests, [])

    def test_weights_of_another_commit_are_not_fetched_again(self):
        hub = self.start_hub(FOLDER)
        self.hugging_face_cache({"model.safetensors": WEIGHTS}, commit="older")
        self.assertEqual((self.pull() / "model.safetensors").read_bytes(), WEIGHTS)
        self.assertNotIn("model.safetensors", hub.fetched())
        shutil.rmtree(self.folder / "cache/huggingface")
        self.assertEqual((self.pull() / "model.safetensors").read_bytes(), WEIGHTS)

    def test_another_quantisation_there_does_not_replace_the_default(self):
        self.start_hub(ONE_FILE | named("m-Q8_0.gguf"))
        self.hugging_face_cache(named("m-Q8_0.gguf"))
        self.assertEqual(self.pull().read_bytes(), WEIGHTS)

    def test_an_unusable_cache_is_named(self):
        self.start_hub(ONE_FILE)
        blocked = self.write("file", "")
        self.assertIn(str(blocked), self.refused(status=1, env={"XDG_CACHE_HOME": blocked}))


class Transfers(HubCase):
    def interrupt_after(self, hub, size):
        hub.cuts, hub.pauses = [size], True
        process = self.start_pull()
        while [part.stat().st_size for part in self.cache.rglob("*.gguf.part")] != [size]:
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        process.kill()
        process.wait()
        hub.requests.clear()

    def test_an_interrupted_download_is_no_model_and_resumes(self):
        hub = self.start_hub(ONE_FILE)
        hub.states_sizes = False
        self.interrupt_after(hub, 100_000)
        self.assertEqual(list(self.cache.rglob("*.gguf")), [])
        self.refused(status=2, env=OFFLINE)
        self.assertEqual(self.pull().read_bytes(), WEIGHTS)
        self.assertEqual(hub.requests[-1].range, "bytes=100000-")
        self.assertEqual(list(self.cache.rglob("*.part")), [])

    def test_a_damaged_part_starts_again(self):
        hub = self.start_hub(ONE_FILE)
        for length in (100_000, len(WEIGHTS)):
            self.interrupt_after(hub, 100_000)
            next(self.cache.rglob("*.gguf.part")).write_bytes(bytes(length))
            model = self.pull()
            self.assertEqual(model.read_bytes(), WEIGHTS)
            self.assertIsNone(hub.requests[-1].range)
            model.unlink()

    def test_a_file_with_another_hash_is_not_kept(self):
        hub = self.start_hub(ONE_FILE)
        hub.listed_hash = hashlib.sha256(WEIGHTS[:-1] + b"?").hexdigest()
        self.assertRegex(self.refused(status=1), "m-Q4_K_M.gguf: .*SHA-256")
        self.assertEqual([path.read_bytes() for path in self.cache.rglob("*.gguf*")], [b""])
        self.assertEqual(hub.fetched(), list(ONE_FILE))

    def test_what_is_no_sha256_is_not_compared(self):
        hub = self.start_hub(ONE_FILE)
        for hub.listed_hash in ("*" * 64, "0" * 40):
            model = self.pull()
            self.assertEqual(model.read_bytes(), WEIGHTS)
            model.unlink()

    def test_a_server_without_ranges_starts_again(self):
        hub = self.start_hub(ONE_FILE)
        hub.honours_ranges = False
        self.interrupt_after(hub, 100_000)
        self.assertEqual(self.pull().read_bytes(), WEIGHTS)

    def test_a_part_longer_than_the_file_starts_again(self):
        hub = self.start_hub(dict(ONE_FILE))
        self.interrupt_after(hub, 100_000)
        hub.files["m-Q4_K_M.gguf"] = b"short"
        self.assertEqual(self.pull().read_bytes(), b"short")

    def test_broken_connections_and_busy_servers_are_tried_again(self):
        hub = self.start_hub(ONE_FILE)
        hub.failures, hub.cuts = [503], [50_000] * 5
        self.assertEqual(self.pull().read_bytes(), WEIGHTS)
        self.assertEqual(hub.requests[-1].range, "bytes=250000-")

    def test_it_waits_as_the_hub_says(self):
        hub = self.start_hub(ONE_FILE)
        for headers, seconds in [
            ({"RateLimit": '"pages";r=5;t=90, "api";r=0;t=54', "Retry_After": "9"}, "55"),
            ({"RateLimit": '"api";r=7;t=54', "Retry_After": "120"}, "120"),
            ({"Retry_After": formatdate(time.time() + 599, usegmt=True)}, r"\d\d\d"),
        ]:
            hub.failures, hub.failure_headers = [429], headers
            hub.requests.clear()
            process = self.start_pull()
            self.assertRegex(process.stderr.readline(), f"asks to wait {seconds} s")
            self.assertEqual((process.poll(), len(hub.requests)), (None, 1))
            process.kill()
        hub.failures, hub.failure_headers = [429], {"Retry_After": "3600"}
        self.assertIn("asks to wait 3600 s", self.refused(status=1))
        hub.failures, hub.failure_headers = [429] * 3, {"RateLimit": '"api";r=0;t=0'}
        self.assertEqual(self.pull().read_bytes(), WEIGHTS)

    def test_a_refused_reconnection_is_tried_again(self):
        hub = self.start_hub(ONE_FILE)
        hub.cuts, hub.pauses = [1000], True
        process = self.start_pull(CLINFER_VERBOSE="1", HF_HUB_DOWNLOAD_TIMEOUT="1")
        self.assertTrue(hub.paused.wait(120))
        hub.shutdown()
        hub.socket.close()
        self.assertTrue(any("connect to server; trying again" in line for line in process.stderr))
        hub = self.start_hub(ONE_FILE, port=hub.server_port)
        self.assertEqual(Path(process.stdout.read().rstrip()).read_bytes(), WEIGHTS)
        self.assertEqual(hub.requests[-1].range, "bytes=1000-")

    def test_the_token_is_found_as_the_hubs_own_client_finds_it(self):
        hub = self.start_hub(ONE_FILE)
        hub.token, self.env["HOME"] = "made-up", str(self.folder)
        self.write("cache/huggingface/token", "not-this")
        file = self.write("my secrets/token", "\n made-up\r\n")
        for path in (
            file,
            "~/my secrets/token",
            "$HOME/my secrets/token",
            "${HOME}/my secrets/token",
        ):
            self.pull(env={"HF_TOKEN_PATH": path}).unlink()
        self.pull(env={"HUGGING_FACE_HUB_TOKEN": "made-up"}).unlink()
        for variables in {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, {"HF_TOKEN_PATH": "~/absent"}:
            self.refused(status=2, env=variables)
            self.assertIsNone(hub.requests[-1].authorization)

    def test_a_page_in_place_of_the_file_is_not_kept(self):
        hub = self.start_hub(dict(ONE_FILE))
        hub.raw_description = hub.description()
        for page in [b"<html>blocked</html>", WEIGHTS + b"more"]:
            hub.files["m-Q4_K_M.gguf"] = page
            self.assertIn("download failed", self.refused(status=1))
            self.assertEqual([p.stat().st_size for p in self.cache.rglob("*.gguf*")], [0])

    def test_two_pulls_at_once_download_once(self):
        hub = self.start_hub(ONE_FILE)
        hub.cuts, hub.pauses = [1000], True
        first = self.start_pull()
        self.assertTrue(hub.paused.wait(120))
        second = self.start_pull()
        self.assertIn("waiting for another download", second.stderr.readline())
        hub.resume.set()
        for process in (first, second):
            self.assertEqual(Path(process.stdout.read().rstrip()).read_bytes(), WEIGHTS)
        self.assertEqual(hub.fetched(), list(ONE_FILE))

    def test_the_token_reaches_the_hub_and_no_other_server(self):
        storage = self.start_hub(ONE_FILE)
        hub = self.start_hub(ONE_FILE)
        hub.token, hub.redirect_to = "made-up", storage.url
        self.assertIn("set HF_TOKEN", self.refused(status=2))
        self.assertNotIn("not-this", self.refused(status=2, env={"HF_TOKEN": "not-this"}))
        self.pull(env={"HF_TOKEN": "made-up\r\n"}).unlink()
        self.write("cache/huggingface/token", "made-up\n")
        self.assertEqual(self.pull().read_bytes(), WEIGHTS)
        self.assertEqual([request.authorization for request in storage.requests], [None, None])

    def test_a_redirect_cannot_name_a_local_file(self):
        hub = self.start_hub(ONE_FILE)
        self.write(f"{REPOSITORY}/resolve/{COMMIT}/m-Q4_K_M.gguf", WEIGHTS)
        hub.redirect_to = self.folder.as_uri()
        self.assertIn("download failed", self.refused(status=1))

    def test_certificates_are_checked(self):
        if not shutil.which("openssl"):
            missing("openssl")
        pem = self.folder / "hub.pem"
        request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -keyout - -addext"
        made = subprocess.run(
            [*request.split(), "subjectAltName=IP:127.0.0.1"], capture_output=True, check=True
        )
        pem.write_bytes(made.stdout)
        plain = self.start_hub(ONE_FILE)
        hub = self.start_hub(ONE_FILE, pem)
        self.assertIn("SSL_CERT_FILE", self.refused(status=1))
        self.env["SSL_CERT_FILE"] = str(pem)
        self.pull().unlink()
        hub.redirect_to = plain.url
        self.refused(status=1)
        self.assertEqual(plain.requests, [])


if __name__ == "__main__":
    main()
