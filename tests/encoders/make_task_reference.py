"""Writes task_reference.json with transformers and timm.

PYTHONPATH=tests/support python3 tests/encoders/make_task_reference.py
"""

import io
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import tiny_tasks
import torch
import transformers
from make_reference import PICTURE, SENTENCES, TINY_PICTURES, TINY_TEXTS, embeddings, load, rounded
from PIL import Image
from safetensors.torch import load_file
from tiny_encoders import picture
from transformers.pipelines.token_classification import AggregationStrategy

Json = dict[str, Any]

STORY = "The cats sat on a mat, a dog sitting on the café! " * 2 + "A zebra, the dogs sat. " * 5
LETTER = (
    "Dear Zoë Müller,\nAngela Okonkwo-Smith of the World Health Organization flies from São Paulo "
    "to New York City on Tuesday, because her Portuguese course has ended."
)
LONG_LETTER = "The ferry leaves twice a day, and tickets are sold on board. " * 30 + LETTER
PASSAGES = ["No.", "The ferry leaves twice a day.", "Tickets for the ferry are sold on board."]
WORLD = [*SENTENCES[:2], "Паром ходит два раза в день. 渡轮每天开两班。"]
TRIP = "One day I will see the world."


def images(sizes: list[list[int]]) -> list[Image.Image]:
    return [Image.open(io.BytesIO(picture(*size))) for size in sizes]


def family(name: str, inputs: list[Any]) -> Json:
    model, _, batch = load(name, inputs, 24)
    vectors = {} if model.config.is_encoder_decoder else embeddings(model, batch)
    return {
        "inputs": inputs,
        "scores": rounded(model(**batch).logits.softmax(1)),
        "embeddings": {how: rounded(vectors[how]) for how in ("cls", "mean") if how in vectors},
    }


def timm_model(model: Any, settings: Json, sizes: list[list[int]]) -> tuple[Any, Any]:
    transform = timm.data.create_transform(**timm.data.resolve_data_config(settings))
    maps = model.eval().forward_features(torch.stack([transform(i) for i in images(sizes)]))
    return model.forward_head(maps).softmax(1), model.forward_head(maps, pre_logits=True)


def tiny_resnext(folder: Path) -> Json:
    model = timm.models.ResNet(timm.models.resnet.Bottleneck, (1, 2, 1, 1), len(tiny_tasks.NLI),
                               cardinality=2, base_width=4, channels=(16, 32, 32, 48))  # fmt: skip
    model.load_state_dict(load_file(folder / "model.safetensors"))
    settings = json.loads((folder / "config.json").read_text())["pretrained_cfg"]
    scores, vectors = timm_model(model, settings, TINY_PICTURES)
    found = {"scores": rounded(scores), "embeddings": {"cls": rounded(vectors)}}
    return {"inputs": TINY_PICTURES, **found}


def real_timm(name: str) -> Json:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True)
    best = timm_model(model, model.pretrained_cfg, [PICTURE])[0].topk(5)
    return {
        "inputs": [PICTURE],
        "classes": best.indices[0].tolist(),
        "scores": rounded(best.values),
    }


def windows(name: str, question: list[str], text: str, room: int) -> tuple[list[Any], int]:
    """As the tokenizers package cuts them, and their overlap."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    asked = [tokenizer.encode(part, add_special_tokens=False) for part in question]
    size = room - sum(map(len, asked)) - tokenizer.num_special_tokens_to_add(bool(asked))
    whole, overlap = tokenizer.encode(text, add_special_tokens=False), min(size // 3, 128)
    whole.truncate(size, overlap)
    parts = [whole, *whole.overflowing]
    return [tokenizer.post_process(*asked, part) for part in parts], overlap


def run(model: Any, window: Any) -> Any:
    types = {"token_type_ids": torch.tensor([window.type_ids])}
    return model(torch.tensor([window.ids]), **(types if model.config.model_type == "bert" else {}))


def entities(name: str, text: str, room: int) -> Json:
    """The pipeline's, but a token's scores are from the window that has it nearer its middle."""
    pipe = transformers.pipeline("token-classification", name, aggregation_strategy="first")
    parts, overlap = windows(name, [], text, room)
    ids, offsets, scores = [], [], []
    for part in parts:
        own = slice(1 + (overlap // 2 if part is not parts[0] else 0),
                    -1 - (overlap - overlap // 2 if part is not parts[-1] else 0))  # fmt: skip
        ids += part.ids[own]
        offsets += part.offsets[own]
        scores += list(run(pipe.model, part).logits[0, own].softmax(1).numpy())
    first = AggregationStrategy.FIRST
    words = pipe.gather_pre_entities(text, ids, scores, offsets, [0] * len(ids), first)
    found = pipe.aggregate(words, first) if len(parts) > 1 else pipe(text)
    rows = [[e["start"], e["end"], e["entity_group"], round(float(e["score"]), 6)] for e in found]
    return {"text": text, "entities": [row for row in rows if row[2] != "O"]}


def answers(name: str, question: str, text: str, room: int) -> Json:
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name)
    whole = transformers.AutoTokenizer.from_pretrained(name)(text)
    best: dict[tuple[int, int], float] = {}
    for window in windows(name, [question], text, room)[0]:
        output = run(model, window)
        own = [index for index, part in enumerate(window.sequence_ids) if part == 1]
        words = [whole.word_to_chars(window.word_ids[index]) for index in own]
        starts, ends = (side[0, [*own, 0]].softmax(0).tolist() for side in output.to_tuple())
        for first in range(len(own)):
            for last in range(first, min(first + 30, len(own))):
                span = words[first].start, words[last].end
                best[span] = max(best.get(span, 0), starts[first] * ends[last])
    ranked = sorted(best, key=lambda span: -best[span])[:3]
    rows = [[*span, None, round(best[span], 6)] for span in ranked]
    return {"question": question, "text": text, "answers": rows}


def ranks(name: str, query: str, documents: list[str], room: int) -> Json:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    scores = [
        max(run(model, part).logits.sigmoid().item() for part in windows(name, [query], d, room)[0])
        for d in documents
    ]
    return {"query": query, "documents": documents, "scores": [float(f"{s:.6g}") for s in scores]}


def zero_shot(name: str, text: str, labels: list[str], hypothesis: str) -> Json:
    pipe = transformers.pipeline("zero-shot-classification", name)
    found: Json = {"text": text, "labels": labels, "hypothesis": hypothesis}
    for key in "competing", "alone":
        result = pipe(text, labels, hypothesis_template=hypothesis, multi_label=key == "alone")
        found[key] = {label: result["scores"][i] for i, label in enumerate(result["labels"])}
    return found


def means(name: str, unit: bool = False) -> Json:
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        WORLD, padding=True, return_tensors="pt"
    )
    vectors = embeddings(transformers.AutoModel.from_pretrained(name), batch)["mean"]
    vectors = torch.nn.functional.normalize(vectors) if unit else vectors
    return {"inputs": WORLD, "embeddings": rounded(vectors[:, :48])}


def class_token(name: str) -> Json:
    processor = transformers.AutoImageProcessor.from_pretrained(name, use_fast=False)
    batch = processor(images([PICTURE]), return_tensors="pt")
    vectors = transformers.AutoModel.from_pretrained(name)(**batch).pooler_output
    return {"inputs": [PICTURE], "embeddings": rounded(vectors[:, :48])}


def tiny(top: Path) -> Json:
    found = {"resnext": tiny_resnext(tiny_tasks.write_resnext(top / "resnext"))}
    for kind in tiny_tasks.CONFIGS:
        name = str(tiny_tasks.write_family(top / kind, kind))
        found[kind] = family(name, TINY_PICTURES if kind == "dinov2" else TINY_TEXTS[:4])
        if kind != "dinov2":
            found[kind] |= zero_shot(name, "the cat sat.", ["dog", "a mat", "cat"], "is {}.")
    heads = {task: str(tiny_tasks.write_head(top / task, task)) for task in
             ("entities", "answers", "ranks")}  # fmt: skip
    found["entities"] = entities(heads["entities"], STORY, 24)
    found["answers"] = answers(heads["answers"], "a cat!", STORY, 24)
    found["ranks"] = ranks(heads["ranks"], "a cat!", ["the dog", STORY, "mats", "a cat sat"], 24)
    return found


REAL: dict[str, Callable[[str], Json]] = {
    "timm/resnet18.a1_in1k": real_timm,
    "timm/resnet50.a1_in1k": real_timm,
    "facebook/dinov2-small": class_token,
    "sentence-transformers/all-mpnet-base-v2": lambda name: means(name, unit=True),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": means,
    "FacebookAI/roberta-base": means,
    "FacebookAI/xlm-roberta-base": means,
    "dslim/bert-base-NER": lambda name: entities(name, LETTER, 512),
    "distilbert/distilbert-base-cased-distilled-squad": lambda name: answers(
        name, "Where does Angela fly to?", LONG_LETTER, 384
    ),
    "cross-encoder/ms-marco-MiniLM-L6-v2": lambda name: ranks(
        name, "How often does the ferry leave?", PASSAGES, 512
    ),
    **dict.fromkeys(
        ["cross-encoder/nli-MiniLM2-L6-H768", "facebook/bart-large-mnli"],
        lambda name: zero_shot(name, TRIP, ["travel", "cooking"], "This example is {}."),
    ),
}


def main() -> None:
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        reference = tiny(Path(folder))
    reference |= {name: measure(name) for name, measure in REAL.items()}
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in reference.items()]
    Path(__file__).with_name("task_reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
