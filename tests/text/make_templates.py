"""Writes templates.json: what Jinja2, set up by transformers, makes of everything in templates/.

Each line of snippets.txt is a template, with a return symbol for a newline. Null means an error.
"""

from datetime import datetime
from pathlib import Path
from typing import Any, Optional

from reference_file import write_json
from transformers.utils.chat_template_utils import _compile_jinja_template

HERE = Path(__file__).parent
TODAY = datetime(2024, 7, 4, 12)  # template-test.c has the same


def turn(role: str, content: Any, **fields: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **fields}


def chats() -> dict[str, dict[str, Any]]:
    city = {"type": "string", "description": 'A "place" such as Köln'}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    tool = {"type": "function", "function": {"name": "weather", "parameters": schema}}
    arguments = {"city": "Köln", "days": 2, "exact": True, "near": [1.5, None]}
    call = {"id": "call_123456789", "function": {"name": "weather", "arguments": arguments}}
    talk = [
        turn("user", " Hello,\r\n世界 "),
        turn("assistant", "<think>\nWho?\n</think>\n\nHi."),
        turn("user", "{{ 1 }} <|end|>"),
    ]
    tool_use = [
        turn("user", "Rain?"),
        turn("assistant", "", tool_calls=[call]),
        turn("tool", '{"mm": 3}'),
        turn("tool", "more"),
        turn("assistant", "Yes."),
        turn("user", "Thanks"),
    ]
    parts = [{"type": "image"}, {"type": "text", "text": "This?"}]
    return {
        "system": {"messages": [turn("system", "Be brief. "), *talk]},
        "turns": {"messages": talk, "variables": {"enable_thinking": False}},
        "finished": {"messages": talk[:2], "add_generation_prompt": False},
        "tools": {"messages": tool_use, "tools": [tool]},
        "parts": {"messages": [turn("user", parts)]},
        "out of order": {"messages": talk[1:]},
    }


def render(source: str, chat: dict[str, Any]) -> Optional[str]:
    try:
        text: str = _compile_jinja_template(source).render(
            messages=chat["messages"],
            tools=chat.get("tools"),
            add_generation_prompt=chat.get("add_generation_prompt", True),
            bos_token="<s>",
            eos_token="</s>",
            strftime_now=TODAY.strftime,
            **chat.get("variables", {}),
        )
    except Exception:  # Python's own errors come through as well as Jinja's
        return None
    return text


def main() -> None:
    lines = (HERE / "templates" / "snippets.txt").read_text(encoding="utf-8").splitlines()
    snippets = [line.replace("\u23ce", "\n") for line in lines]
    files = {
        path.name: {name: render(path.read_text("utf-8"), chat) for name, chat in chats().items()}
        for path in sorted(HERE.glob("templates/*.jinja"))
    }
    results = {source: render(source, {"messages": []}) for source in snippets}
    write_json(HERE / "templates.json", {"chats": chats(), "files": files, "snippets": results})


if __name__ == "__main__":
    main()
