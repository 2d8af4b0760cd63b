"""Writes models as Ollama, llama.cpp and Hugging Face's client keep them."""

import hashlib
import json
from pathlib import Path


def put(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def ollama_model(store: Path, manifest: str, weights: bytes, **more: bytes) -> Path:
    """`manifest` is [[HOST/]NAMESPACE/]MODEL/TAG, and `more` has other layers. Returns the blob."""

    def layer(kind: str, content: bytes) -> dict[str, object]:
        digest = hashlib.sha256(content).hexdigest()
        put(store / "blobs" / f"sha256-{digest}", content)
        return {"mediaType": kind, "digest": f"sha256:{digest}", "size": len(content)}

    parts = manifest.split("/")
    parts = ["models.ollama.ai", "library"][: 4 - len(parts)] + parts
    config = layer("application/vnd.docker.container.image.v1+json", b'{"file_type": "Q4_0"}')
    contents = {"license": b"free", **more, "model": weights}
    layers = [layer(f"application/vnd.ollama.image.{k}", v) for k, v in contents.items()]
    text = json.dumps({"schemaVersion": 2, "config": config, "layers": layers})
    put(store.joinpath("manifests", *parts), text.encode())
    return store / "blobs" / f"sha256-{hashlib.sha256(weights).hexdigest()}"


def llama_cpp_model(cache: Path, repository: str, file: str, weights: bytes, tag: str = "") -> Path:
    """In the flat cache; with a `tag` it gets a manifest."""
    if tag:
        manifest = json.dumps({"ggufFile": {"rfilename": file}}).encode()
        put(cache / f"manifest={repository.replace('/', '=')}={tag}.json", manifest)
    return put(cache / f"{repository}/{file}".replace("/", "_"), weights)


def hub_snapshot(cache: Path, repository: str, commit: str, files: dict[str, bytes]) -> Path:
    top = cache / f"models--{repository.replace('/', '--')}"
    put(top / "refs/main", commit.encode())
    for name, content in files.items():
        link = top / "snapshots" / commit / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(put(top / "blobs" / hashlib.sha256(content).hexdigest(), content))
    return top / "snapshots" / commit
