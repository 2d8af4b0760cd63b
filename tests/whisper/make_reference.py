"""Records in reference.json what transformers computes. Needs torch and tests/support on the path.

Greedy tokens of the real models come from `generate`. Its beam search is not OpenAI's, so that one
is spelled out here over transformers' logits, without any cache.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tiny_whisper import SUPPRESSED, TEXT_TOKENS, chirp, write_tiny_whisper
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration, WhisperProcessor
from transformers.models.whisper.generation_whisper import _dynamic_time_warping, _median_filter
from transformers.models.whisper.tokenization_whisper import LANGUAGES
from whisper_case import (
    ENCODED_SAMPLES,
    ENCODED_STEP,
    REAL_CASES,
    REFERENCE,
    TINY_CASES,
    clip_samples,
)

Record = dict[str, Any]
Beam = tuple[float, list[int]]


def sample_of(encoded: Any) -> list[float]:
    flat = encoded.last_hidden_state.flatten()
    return [round(float(flat[i * ENCODED_STEP % len(flat)]), 6) for i in range(ENCODED_SAMPLES)]


def next_logits(model: Any, encoded: Any, tokens: list[int]) -> torch.Tensor:
    return model(encoder_outputs=encoded, decoder_input_ids=torch.tensor([tokens])).logits[0, -1]


def beam_search(model: Any, encoded: Any, prompt: list[int], size: int) -> Beam:
    living: list[Beam] = [(0.0, [])]
    finished: list[Beam] = []
    for step in range(min(24, 49 - len(prompt))):
        candidates = []
        for score, tokens in living:
            logits = next_logits(model, encoded, prompt + tokens)[: TEXT_TOKENS + 1]
            logits[SUPPRESSED + ([32, TEXT_TOKENS] if step == 0 else [])] = -np.inf
            best = logits.log_softmax(0).topk(size + (size > 1))
            candidates += [(score + float(s), [*tokens, int(t)]) for s, t in zip(*best)]
        living = []
        for score, tokens in sorted(candidates, reverse=True):
            if len(living) < size and tokens[-1] == TEXT_TOKENS:
                finished.append((score, tokens[:-1]))
            elif len(living) < size:
                living.append((score, tokens))
        if len(finished) >= size:
            break
    return max((finished + living)[:size], key=lambda beam: beam[0] / len(beam[1]))


def record_tiny() -> Record:
    with tempfile.TemporaryDirectory() as folder:
        path = write_tiny_whisper(Path(folder) / "model")
        model = WhisperForConditionalGeneration.from_pretrained(path, dtype=torch.float32)
    extractor = WhisperFeatureExtractor(feature_size=128, chunk_length=2)
    mel = extractor(np.array(chirp(1.5)), sampling_rate=16000, return_tensors="pt").input_features
    encoded = model.model.encoder(mel)
    start, codes = TEXT_TOKENS + 1, list(LANGUAGES)[:99]
    translate, transcribe, _, previous, no_speech, no_timestamps = range(start + 100, start + 106)
    chances = next_logits(model, encoded, [start])[start + 1 : translate].softmax(0)
    record: Record = {
        "encoded": sample_of(encoded),
        "language": codes[int(chances.argmax())],
        "language_probability": float(chances.max()),
    }
    for name, case in TINY_CASES.items():
        earlier = [previous, *case["prompt"].encode()[-23:]] if "prompt" in case else []
        language = start + 1 + codes.index(case.get("language", record["language"]))
        task = [start, language, translate if case.get("translate") else transcribe, no_timestamps]
        score, tokens = beam_search(model, encoded, earlier + task, case["beams"])
        silence = next_logits(model, encoded, [*earlier, start]).log_softmax(0)[no_speech]
        record[name] = {
            "tokens": tokens,
            "log_probability": score / (len(tokens) + 1),
            "log_no_speech": float(silence),
        }
    return record


def token_starts(
    model: Any, encoded: Any, task: list[int], text: list[int], rows: int
) -> list[int]:
    config = model.generation_config
    ids = torch.tensor([[*task, config.no_timestamps_token_id, *text, config.eos_token_id]])
    out = model(encoder_outputs=encoded, decoder_input_ids=ids, output_attentions=True)
    weights = torch.stack(
        [out.cross_attentions[i][0, h, :, :rows] for i, h in config.alignment_heads]
    )
    weights = weights / weights.sum(-1, keepdim=True)
    weights = (weights - weights.mean(1, keepdim=True)) / weights.std(1, False, keepdim=True)
    matrix = _median_filter(weights, 7).mean(0)[len(task) : -1]
    tokens, frames = _dynamic_time_warping(-matrix.double().numpy())
    return [int(frames[list(tokens).index(i)]) for i in range(len(text))]


def record_real(case: Record) -> Record:
    name = f"openai/whisper-{case['model']}"
    processor = WhisperProcessor.from_pretrained(name)
    model = WhisperForConditionalGeneration.from_pretrained(name, attn_implementation="eager")
    samples = np.array(clip_samples(case["clip"]))
    mel = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    encoded = model.model.encoder(mel)
    ids = model.generate(
        encoder_outputs=encoded,
        language=case.get("language"),
        task="translate" if case.get("translate") else "transcribe",
        prompt_ids=processor.get_prompt_ids(case["prompt"], "pt") if "prompt" in case else None,
        return_timestamps=True,
        force_unique_generate_call=True,
    )[0].tolist()
    start, end = ids.index(model.config.decoder_start_token_id), model.config.eos_token_id
    task, tokens = ids[start : start + 3], [token for token in ids[start + 3 :] if token != end]
    text = [token for token in tokens if token < end]
    record: Record = {"tokens": tokens, "text": processor.decode(text)}
    if case.keys() == {"model", "clip"}:
        starts = token_starts(model, encoded, task, text, len(samples) // 320)
        words = [s / 50 for s, t in zip(starts, text) if processor.decode([t]).startswith(" ")]
        record |= {"encoded": sample_of(encoded), "word_starts": words}
    return record


if __name__ == "__main__":
    with torch.no_grad():
        real = {name: record_real(case) for name, case in REAL_CASES.items()}
        REFERENCE.write_text(json.dumps({"seeded": record_tiny(), "real": real}) + "\n")
