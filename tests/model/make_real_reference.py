"""Writes real_reference.json: real models' greedy tokens and logits from transformers, in fp32.

python3 tests/model/make_real_reference.py
"""

import json
from pathlib import Path

import torch
import transformers

NEW_TOKENS = 32
STRIDE = 149  # of the logits that are kept
PROMPTS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "Explain why the sky is blue.",
    "openai-community/gpt2": "The ferry to the island leaves twice a day in summer and once a day "
    "in winter, when the weather allows it to leave at all. Most of the",
}


def measure(name: str, prompt: str) -> dict[str, object]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    text = prompt
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": prompt}]
        text = str(
            tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        )
    prompt_tokens = tokenizer.encode(text, add_special_tokens=False)
    tokens: list[int] = []
    rows = []
    for _ in range(NEW_TOKENS):
        with torch.no_grad():
            logits = model(torch.tensor([prompt_tokens + tokens])).logits[0, -1]
        tokens.append(int(logits.argmax()))
        rows.append([round(float(value), 5) for value in logits[::STRIDE]])
    return {
        "prompt": prompt,
        "raw": not tokenizer.chat_template,
        "prompt_tokens": prompt_tokens,
        "tokens": tokens,
        "stride": STRIDE,
        "first_logits": rows[0],
        "last_logits": rows[-1],
    }


if __name__ == "__main__":
    lines = [
        f'"{name}": {json.dumps(measure(name, prompt), separators=(",", ":"))}'
        for name, prompt in PROMPTS.items()
    ]
    Path(__file__).with_name("real_reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
