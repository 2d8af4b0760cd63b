#!/usr/bin/env python3
"""Write go_reference.json: the prompts that Ollama makes from the templates in templates/*.gotmpl.

    make_go_reference.py URL MODEL

URL is that of an Ollama server to which models may be added, and MODEL one that it has, whose
file holds no template.
"""

import json
import sys
from pathlib import Path
from typing import Any
from urllib.request import urlopen

HERE = Path(__file__).parent


def say(role: str, content: str, **more: object) -> dict[str, object]:
    return {"role": role, "content": content, **more}


CITY = {"type": "string", "description": "Where"}
PARAMETERS = {"type": "object", "required": ["city"], "properties": {"city": CITY}}
FUNCTION = {"name": "weather", "description": "Looks outside", "parameters": PARAMETERS}
CALL = {"function": {"name": "weather", "arguments": {"city": "Köln", "days": 2}}}
TURNS = [say("user", "Hi"), say("assistant", " Grüße\n"), say("user", "It's {{ .X }} \\n")]
CHATS: list[dict[str, object]] = [
    {"messages": TURNS[:1]},
    {"messages": TURNS},
    {"messages": [say("system", "Be brief."), *TURNS]},
    {"messages": [say("system", "A"), *TURNS[:2], say("system", "B"), TURNS[2]]},
    {"messages": TURNS[:2]},
]
WITH_TOOLS: dict[str, object] = {
    "messages": [TURNS[0], say("assistant", "", tool_calls=[CALL, CALL]), say("tool", "Rain")],
    "tools": [{"type": "function", "function": FUNCTION}],
}


def post(route: str, body: dict[str, object]) -> Any:
    data = json.dumps(body | {"model": "reference", "stream": False}).encode()
    with urlopen(f"{sys.argv[1]}/api/{route}", data) as reply:
        return json.load(reply)


def main() -> None:
    cases = []
    for path in sorted(HERE.glob("templates/*.gotmpl")):
        template = path.read_text(encoding="utf-8")
        post("create", {"from": sys.argv[2], "template": template})
        for chat in CHATS + [WITH_TOOLS] * (".Tools" in template):
            info = post("chat", chat | {"_debug_render_only": True})["_debug_info"]
            cases.append({"template": path.name, **chat, "prompt": info["rendered_template"]})
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    (HERE / "go_reference.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
