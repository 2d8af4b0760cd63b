"""The command lines of the release's README, manual, manual pages and --help, word for word.
Flags at the end of a line make it repeatable or fit it to a tiny model, and --random-whisper has
tiny in place of large-v3, which takes 3 GB."""

import json
import re
import shlex
import shutil
import subprocess

from any_numpy import np
from fake_drivers import (
    AMD_APP,
    RUSTICL,
    RX_580_RUSTICL,
    RX_6700_XT_ROCM,
    RX_6700_XT_RUSTICL,
    MachineTestCase,
)
from harness import CLINFER, SOURCE, main
from release_case import ReleaseCase, tiny
from tiny_encoders import picture
from whisper_formats import cpp_file, toy

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SST_2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
COMMANDS = "run chat onnx speak classify embed serve transcribe tokenize perplexity bench tune"
COMMANDS += " doctor pull devices"
STAND_INS = f"""
    clinfer() {{ {shlex.quote(CLINFER)} "$@"; }}
    aplay() {{ wc -c; }}
    arecord() {{ cat interview.wav; }}
    darktable-cltest() {{ echo "[opencl_init] could not get platforms: -1001"; }}
    set -o pipefail
    model=hf:{SMOL}
"""
LABEL, RATES = r"0\.\d+\s+(red|green|blue)", r"(?s)prefill.*\d.*decode.*\d"


class ShellCase(ReleaseCase):
    def setUp(self):
        super().setUp()
        shutil.copy(tiny("gguf") / "tiny-Q8_0.gguf", self.folder / "model.gguf")

    def shell(self, line, prints=r"\S", status=0):
        result = subprocess.run(
            ["bash", "-c", STAND_INS + line],
            cwd=self.folder,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        self.assertEqual(result.returncode, status, f"{line}\n{result.stderr}")
        self.assertRegex(result.stdout, prints, line)
        return result

    def keys(self, line, status=0):
        """Runs it with --json."""
        reply = json.loads(self.shell(f"{line} --json", status=status).stdout)
        self.assert_keys_kept(f"{line} --json", reply)
        return reply


class OnTheCpu(ShellCase):
    def setUp(self):
        super().setUp()
        self.use_drivers()
        self.env["CLINFER_SYSFS_ROOT"] = self.folder

    def test_every_option_is_still_spelled_so(self):
        for command in COMMANDS.split():
            page = self.clinfer(command, "--help").stdout
            rows = re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)*)( [A-Z\[])?", page)
            options = {n + " VALUE" * bool(value) for row, value in rows for n in row.split(", ")}
            self.assert_nothing_lost(f"{command} --help", options)

    def test_language_models(self):
        self.start_hub()
        self.write("notes.txt", "The tide is full.\n")
        self.write("wiki.test.raw", "The sea is calm tonight. " * 100)
        for line in (
            'clinfer run -m $model -p "Why is the sky blue?"',
            f'clinfer run -hf {SMOL} -p "Why is the sky blue?"',
            'clinfer run -m model.gguf -sys "Summarise this." < notes.txt',
            "echo Hi | clinfer chat -m $model",
            f'echo Hi | clinfer chat -hf {SMOL} -sys "Answer briefly."',
        ):
            self.shell(f"{line} --seed 1")
        self.keys('clinfer run -m model.gguf --raw -p "Once upon a time" -n 50 --temp 0')
        self.keys("clinfer run -m model.gguf -p x --dry-run")
        ids = self.shell('clinfer tokenize -m model.gguf -p "Hello, world"').stdout
        self.assertEqual(ids, self.recorded("tokenize", ids))
        line = "clinfer perplexity -m model.gguf -f wiki.test.raw --chunks 20"
        score = self.keys(line)["perplexity"]
        self.assertAlmostEqual(score / self.recorded("perplexity", score), 1, delta=0.005)
        self.shell("clinfer bench -m $model", RATES)
        self.keys("clinfer bench -m model.gguf")
        self.shell(f"clinfer pull hf:{SMOL}", f"/{SMOL}/c0ffee0+\n")
        self.shell("clinfer pull hf:Qwen/Qwen3-4B-GGUF:Q8_0", "/tiny-Q8_0.gguf\n")

    def test_speech(self):
        self.start_hub()
        self.write("book.txt", "One. Two.\n")
        self.write("ggml-small-q5_1.bin", cpp_file(toy(), np.zeros((80, 201))))
        self.write_speech("interview.wav")
        self.tool("ffmpeg", "-i", "interview.wav", "talk.mp3", "-c:a", "flac", "film.mkv")
        speak = "clinfer speak -m en_US-ljspeech-medium"
        self.keys(f'{speak} -f hello.wav "Hello, world."')
        self.shell(f'{speak} -f hello.wav "Hello from an old graphics card."', r"\A\Z")
        self.shell(f"{speak} --output-raw < book.txt | aplay -r 22050 -f S16_LE", "^[1-9]")
        self.shell("clinfer pull base", "/openai/whisper-base/")
        self.shell("clinfer transcribe -m base hello.wav", r"\A\Z")  # the tiny voice only ticks
        self.shell("clinfer transcribe -m base talk.mp3")
        self.keys("clinfer transcribe -m base talk.mp3")
        self.shell("arecord -f S16_LE -r 16000 -d 10 | clinfer transcribe -m base")
        line = "clinfer transcribe -m turbo --format srt --output-dir subtitles *.mkv"
        self.assertEqual(
            self.shell(line, " --> ").stdout, (self.folder / "subtitles/film.srt").read_text()
        )
        line = "clinfer transcribe -m ggml-small-q5_1.bin -l de --translate -osrt interview.wav"
        self.shell(f"{line} -nf -bs 1 && cat interview.wav.srt", " --> ")
        self.keys("clinfer bench -m base -bs 5 -n 8")
        self.shell("clinfer bench -m base -bs 5 -n 8 --dry-run", r"\(cpu\)")
        self.shell("clinfer bench --random-whisper tiny --profile -r 1 -n 2", "encode")

    def test_encoders_and_onnx(self):
        self.start_hub()
        self.write("sentences.txt", "A cat.\nThe dog sat.\n")
        self.tool("ffmpeg", "-i", self.write("cat.png", picture(40, 30)), "cat.jpg", "dog.jpg")
        self.shell(f'clinfer classify -hf {SST_2} -p "Lovely!"', LABEL)
        self.shell("clinfer classify -hf microsoft/resnet-50 --image *.jpg", f"dog.jpg\t{LABEL}")
        self.keys("clinfer classify -hf microsoft/resnet-50 --image cat.jpg")
        self.shell(f'clinfer embed -m hf:{MINI_LM} -p "A sentence."', r"\A(\S+\s){32}\Z")
        self.keys(f"clinfer embed -hf {MINI_LM} -f sentences.txt")
        shutil.copy(tiny("network.onnx"), self.folder / "resnet.onnx")
        np.save(self.folder / "cat.npy", np.array([[1, 2, 3]], "f"))
        self.shell("clinfer onnx -m resnet.onnx --describe", "(?s)pixel_values.*logits")
        self.keys("clinfer onnx -m resnet.onnx --input pixel_values=cat.npy --output-dir out")
        self.assertEqual(np.load(self.folder / "out/logits.npy").tolist(), [[16, 22]])

    def test_the_doctor(self):
        for name in "post.txt", "clinfo.txt":
            shutil.copy(SOURCE / "tests/doctor/data/three-platforms.txt", self.folder / name)
        self.shell("clinfer doctor", "will use the CPU")
        self.shell("clinfer doctor --save snapshot.json", "will use the CPU")
        self.shell("clinfer doctor --from snapshot.json", "will use the CPU")
        self.shell("clinfer doctor --from post.txt", "clover-missing-bitcode")
        self.keys("clinfer doctor --from clinfo.txt")
        self.shell("darktable-cltest 2>&1 | clinfer doctor --explain -", "no-icd-files", status=1)

    def test_the_hubs_variables(self):
        hub = self.start_hub()
        hub.token = "secret"
        self.shell("HF_HUB_OFFLINE=1 clinfer pull base", r"\A\Z", status=2)
        self.assertEqual(hub.requests, [])
        self.shell("HF_TOKEN=secret HF_HUB_DOWNLOAD_TIMEOUT=60 clinfer pull base", "whisper-base")


class OnCards(ShellCase, MachineTestCase):
    """--dry-run and --reset stop these lines before they compile kernels."""

    def setUp(self):
        super().setUp()
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        self.add_driver(RUSTICL, RX_6700_XT_RUSTICL, RX_580_RUSTICL)

    def test_examples(self):
        self.write("notes.txt", "The tide is full.\n")
        run, both = "clinfer run -m model.gguf", "(?s)(?=.*580)(?=.*gfx1031)"
        self.shell(f"{run} --platform rusticl --device 0,1 --dry-run", "6700.*rusticl")
        self.shell(f"{run} --device rusticl/580,amd-app/6700 -ts 2,3 --dry-run", both)
        self.shell(f'{run} --platform rusticl -sys "Summarise." --dry-run < notes.txt', "rusticl")
        line = "clinfer bench -m model.gguf -p 0 -d 4096 --platform rusticl --dry-run"
        self.shell(line, "rusticl")
        self.shell("clinfer devices", both)
        self.keys("clinfer devices --platform rusticl")
        self.keys("clinfer tune --reset")
        line = "clinfer tune -m model.gguf --platform rusticl --time 300 --reset --json"
        self.shell(line, "tuning/rusticl-gfx1031")
        self.shell("clinfer tune --random-whisper tiny --reset --json", "tuning/amd-app")

    def test_variables(self):
        self.write("policy.yaml", "prefer: [{platform: rusticl, device: '*580*'}]")
        for variables in (
            "CLINFER_PLATFORM=rusticl CLINFER_DEVICE=1",
            "GGML_OPENCL_PLATFORM=rusticl GGML_OPENCL_DEVICE=1",
            "CLINFER_POLICY=policy.yaml",
        ):
            self.shell(f"{variables} clinfer run -m model.gguf --dry-run", "580")
        line = "clinfer run -m model.gguf --dry-run"
        self.assertIn("fastest", self.shell(f"CLINFER_KERNELS=fastest {line}", "^", 2).stderr)
        self.assertIn("probe of", self.shell(f"CLINFER_VERBOSE=1 {line}").stderr)
        self.assertIn("/absent", self.shell(f"CLINFER_PROBE=/absent {line}", r"\(cpu\)").stderr)


if __name__ == "__main__":
    main()
