"""Writes reference values as JSON with one entry a line, so that changes are easy to review."""

import json
from pathlib import Path
from typing import Any


def write_json(path: Path, sections: dict[str, dict[str, Any]]) -> None:
    def compact(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    def section(entries: dict[str, Any]) -> str:
        return ",\n".join(f"  {compact(key)}: {compact(value)}" for key, value in entries.items())

    body = ",\n".join(f'"{name}": {{\n{section(entries)}\n}}' for name, entries in sections.items())
    path.write_text(f"{{\n{body}\n}}\n", encoding="utf-8")
