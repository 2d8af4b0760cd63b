"""Times Whisper's shapes in transformers with random weights, as `clinfer bench --random-whisper`.

The decoder is stepped by hand with its cache, which is faster than `generate`. Its keys and values
of the audio are made before the clock starts, whereas clinfer counts them with the encoder.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

# Width, layers of the encoder and of the decoder, mel bins.
SIZES = {
    "tiny": (384, 4, 4, 80),
    "base": (512, 6, 6, 80),
    "small": (768, 12, 12, 80),
    "medium": (1024, 24, 24, 80),
    "large-v3": (1280, 32, 32, 128),
    "turbo": (1280, 32, 4, 128),
}


def make_model(size: str, device: str) -> WhisperForConditionalGeneration:
    width, encoder_layers, decoder_layers, bins = SIZES[size]
    config = WhisperConfig(
        vocab_size=51865 + (bins == 128),
        num_mel_bins=bins,
        d_model=width,
        encoder_layers=encoder_layers,
        decoder_layers=decoder_layers,
        encoder_attention_heads=width // 64,
        decoder_attention_heads=width // 64,
        encoder_ffn_dim=4 * width,
        decoder_ffn_dim=4 * width,
        attn_implementation="sdpa",
    )
    with torch.device(device):
        return WhisperForConditionalGeneration(config).eval()


def time_encoder(model: WhisperForConditionalGeneration, mel: torch.Tensor) -> float:
    start = time.perf_counter()
    model.model.encoder(mel).last_hidden_state[0, 0, 0].item()
    return time.perf_counter() - start


def time_token(model: WhisperForConditionalGeneration, encoded: object, count: int) -> float:
    token, cache, start = model.config.decoder_start_token_id, None, 0.0
    for step in range(count + 1):
        if step == 1:
            start = time.perf_counter()
        ids = torch.tensor([[token]], device=model.device)
        out = model(encoder_outputs=encoded, decoder_input_ids=ids, past_key_values=cache)
        token, cache = int(out.logits[0, -1].argmax()), out.past_key_values
    return (time.perf_counter() - start) / count


def median_after_warm_up(count: int, measure: Callable[[], float]) -> float:
    return statistics.median([measure() for _ in range(count + 1)][1:])


def report(model: WhisperForConditionalGeneration, tokens: int, runs: int) -> None:
    mel = torch.randn(1, model.config.num_mel_bins, 3000).to(model.device, model.dtype)
    encoded = model.model.encoder(mel)
    window = median_after_warm_up(runs, lambda: time_encoder(model, mel))
    token = median_after_warm_up(runs, lambda: time_token(model, encoded, tokens))
    print(f"{model.dtype}: encode {window * 1e3:.1f} ms, decode {1 / token:.1f} tokens/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("-n", type=int, default=128, help="tokens")
    parser.add_argument("-r", type=int, default=5, help="runs")
    options = parser.parse_args()
    model = make_model(options.size, options.device)
    with torch.no_grad():
        for dtype in (torch.float32, torch.float16):
            report(model.to(dtype), options.n, options.r)


if __name__ == "__main__":
    main()
