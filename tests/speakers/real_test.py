"""The hub's segmentation model finds speech, and OpenAI's client reads the server's labels.
tests/speed/beside_sherpa_onnx.py measures the errors with a real embedding model."""

from python_tools import use_python_tools

use_python_tools()

import sys  # noqa: E402

import numpy as np  # noqa: E402
import openai  # noqa: E402
from harness import SOURCE, main  # noqa: E402
from tone_models import RATE, wav, write_embedding  # noqa: E402

sys.path += [str(SOURCE / "tests" / name) for name in ("audio", "serve")]
from recordings import clips  # noqa: E402
from server_case import ServerCase  # noqa: E402


class Real(ServerCase):
    def test_one_reader(self):
        clip = clips()[1].samples()
        sound = wav(np.concatenate([np.zeros(9 * RATE), clip]))
        flags = ["--platform", "cpu", "-bs", 1, "-l", "en", "--max-speakers", 1]
        flags += ["--speaker-model", write_embedding(self.folder / "embedding.onnx")]
        result = self.clinfer_json("transcribe", "-m", "tiny", *flags, stdin=sound)
        self.assertAlmostEqual(result["turns"][0]["start"], 9.2, delta=0.3)
        self.assertAlmostEqual(result["turns"][-1]["end"], 8.8 + len(clip) / RATE, delta=0.3)

        server = self.start("--whisper", "tiny", *flags)
        with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
            reply = client.audio.transcriptions.create(
                model="gpt-4o-transcribe-diarize",
                file=sound,
                response_format="diarized_json",
                chunking_strategy="auto",
            )
        openai.types.audio.TranscriptionDiarized.model_validate(reply.to_dict())
        self.assertEqual([(s.speaker, s.text) for s in reply.segments], [("A", result["text"])])


if __name__ == "__main__":
    main()
