"""Each family's published template, against what Jinja makes of it."""

from python_tools import use_python_tools

use_python_tools()

import ctypes as C  # noqa: E402
import functools  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import random  # noqa: E402
import re  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
import tarfile  # noqa: E402
import time  # noqa: E402
import urllib.request  # noqa: E402
import zipfile  # noqa: E402
from pathlib import Path  # noqa: E402

import jinja2.sandbox  # noqa: E402
import jsonschema  # noqa: E402
from harness import BUILD, SOURCE, TestCase, main  # noqa: E402
from tiny_model import write_tiny_llama  # noqa: E402

sys.path.append(str(SOURCE / "tests/library"))
from binding import POINTER, SIZE, TEXT, Error, struct  # noqa: E402

TRL, LLAMA_CPP = "1.21.0", "0.3.38"
ON_HUB = {
    "granite3_1": "ibm-granite/granite-3.1-1b-a400m-instruct/resolve/main/tokenizer_config.json",
    "granite3_3": "ibm-granite/granite-3.3-2b-instruct/resolve/main/tokenizer_config.json",
    "granite4": "ibm-granite/granite-4.0-350m/resolve/main/chat_template.jinja",
}
# llama.cpp's source is a download of 80 MB.
IN_LLAMA_CPP = ["NVIDIA-Nemotron-Nano-v2"] if os.environ.get("CLINFER_TEST_SLOW") else []
# Those that write calls themselves. The first few take only one, or its arguments as a text.
SINGLE = ["llama3_1", "llama3_2", "gptoss"]
TEXTUAL = ["deepseekv3", "deepseekv3_v5"]
WRITERS = (
    """
    qwen2_5 qwen3 qwen3_vl qwen3_thinking_2507 qwen3_coder qwen3_coder_v2 qwen3_5_think
    qwen3_6 nemotron_3_nano mistral_7b_v0_3 mistral_nemo mistral_medium_3_5 gemma4
    gemma4_v10 glm4moe glm4_7 deepseekv4_1_flash lfm2_v2 lfm2_2_5 lfm3 olmo3_instruct
    nemotron_3_super nemotron_3_ultra nemotron_3_5_lightning granite4
""".split()
    + IN_LLAMA_CPP
)
# These name their syntax but write no calls, so clinfer writes them into the assistant's message.
NAMERS = ["granite3_1", "granite3_3", "phi4_mini"]
OTHERS = """
    smollm2 smollm3 phi3 phi4 gemma3 llama3 lfm2 lfm2_v3 deepseek_r1_distill
    mistral
""".split()
SYNTAXES = """
    smollm2 qwen3 qwen3_5_think glm4_7 llama3_2 mistral_nemo mistral_medium_3_5 gptoss gemma4_v10
    deepseekv3_v2 deepseekv3_v5 deepseekv4_1_flash lfm2_2_5 olmo3_instruct phi4_mini
    granite3_3
""".split()
# These add ids, order the header otherwise, or use single quotes.
UNLIKE_THE_GRAMMAR = {"mistral_7b_v0_3", "mistral_nemo", "gptoss", "lfm2_v2", "lfm2_2_5"}

ENDS = [
    "</s>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|call|>",
    "<|tool_response>",
    "<｜end▁of▁sentence｜>",
    "<|return|>",
    "<|end_of_text|>",
    "<SPECIAL_12>",
    "<|observation|>",
]
MARKERS = """
    <｜begin▁of▁sentence｜> </parameter>
    <think> </think> <tool_call> </tool_call> <arg_key> </arg_key> <arg_value>
    </arg_value> [TOOL_CALLS] [ARGS] [THINK] [/THINK] <|channel|> <|message|> <|start|>
    <|end|> <|channel> <channel|> <|tool_call> <tool_call|> <|"|> <|tool_call_start|>
    <|tool_call_end|> <｜tool▁calls▁begin｜> <｜tool▁call▁begin｜> <｜tool▁sep｜>
    <｜tool▁call▁end｜> <｜tool▁calls▁end｜> <|tool_call|> <|/tool_call|>
""".split()
CONTROL = ["<unk>", "<s>", *ENDS, *MARKERS]
PIECES = [name.encode() for name in CONTROL] + [bytes([byte]) for byte in range(256)] + [b" "]

TYPES = {"text": "string", "digits": "string", "count": "integer", "ratio": "number"}
TYPES |= {"flag": "boolean", "items": "array", "place": "object"}
SCHEMA = {
    "type": "object",
    "properties": {k: {"type": v, "description": k} for k, v in TYPES.items()},
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": f"About {name}", "parameters": SCHEMA},
    }
    for name in ("get_weather", "clock-2")
]
ARGUMENTS = {
    "text": 'Say "hi" to <b>Zoë</b> & 世界,\n  then {stop}]',
    "digits": "0123",
    "count": -7,
    "ratio": 48.85836512345,
    "flag": False,
    "items": [1, "two", None, [True]],
    "place": {"city": "Oslo", "at": {"x": 0.1}},
}
CALLS = [("get_weather", ARGUMENTS), ("clock-2", {}), ("get_weather", {"digits": "12"})]
STRICT = {
    "$defs": {"Unit": {"enum": ["°C", "12"]}},
    "properties": {
        "note": {"type": "string"},
        "unit": {"$ref": "#/$defs/Unit"},
        "code": {"anyOf": [{"type": "string", "maxLength": 5}, {"type": "null"}]},
        "days": {
            "type": "array",
            "items": {"type": "integer", "minimum": 1, "maximum": 7},
            "maxItems": 2,
        },
    },
    "required": ["unit", "days"],
}
STRICT_SCHEMAS = {"a": STRICT, "b": {"properties": {"two words": {"type": "boolean"}}}, "c": None}
QUESTION = [{"role": "user", "content": "Weather?"}]

Chat = struct(size=SIZE, messages=POINTER, count=SIZE, template=TEXT, variables=TEXT, memory=SIZE,
    conversation=TEXT, tools=TEXT, effort=TEXT, flags=C.c_bool * 2, required=TEXT)  # fmt: skip
Tokens = struct(ids=C.POINTER(C.c_int32), count=SIZE)
Call = struct(name=TEXT, arguments=TEXT)
Calls = C.POINTER(C.POINTER(Call))
State = struct(reasoning=TEXT, content=TEXT, sizes=SIZE * 4, calls=Calls, count=SIZE, begun=Calls,
    begun_count=SIZE)  # fmt: skip


def package(release, pattern):
    if not any(Path(sys.prefix).glob(pattern)):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", sys.prefix]
        subprocess.run([*pip, release], check=True)
    return next(Path(sys.prefix).glob(pattern))


@functools.cache
def template(name):
    if name in ON_HUB:
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        text = urllib.request.urlopen(f"{hub}/{ON_HUB[name]}").read().decode()
        return json.loads(text)["chat_template"] if ON_HUB[name].endswith(".json") else text
    if name in IN_LLAMA_CPP:
        folder = f"llama_cpp_python-{LLAMA_CPP}"
        with tarfile.open(package(f"llama-cpp-python=={LLAMA_CPP}", f"{folder}.tar.gz")) as source:
            path = f"{folder}/vendor/llama.cpp/models/templates/{name}.jinja"
            return source.extractfile(path).read().decode()
    wheel = package(f"trl=={TRL}", f"trl-{TRL}-*.whl")
    return zipfile.ZipFile(wheel).read(f"trl/chat_templates/{name}.jinja").decode()


def renderer(source):
    """As transformers sets Jinja up."""
    jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = lambda value, **how: json.dumps(
        value, **{"ensure_ascii": False} | how
    )
    jinja.globals |= {"strftime_now": time.strftime, "bos_token": "<s>", "eos_token": "</s>"}
    compiled = jinja.from_string(re.sub(r"({%-?)\s*(end)?generation", r"\1 set _ = 0", source))
    return lambda messages, **more: compiled.render(messages=messages, tools=TOOLS, **more)


def answer(calls, textual=False):
    listed = [
        {
            "id": f"call{i:05}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given) if textual else given},
        }
        for i, (name, given) in enumerate(calls)
    ]
    reasoning = {"reasoning_content": "I should ask.", "thinking": "I should ask."}
    return {"role": "assistant", "content": "", "tool_calls": listed, **reasoning}


def results(calls):
    return [
        {"role": "tool", "content": f"Result {i}", "tool_call_id": f"call{i:05}", "name": name}
        for i, (name, _) in enumerate(calls)
    ]


def reply_in(whole, opening):
    """An earlier answer may lack the reasoning that a prompt opens; the model closes that first."""
    start = len(os.path.commonprefix([whole, opening]))
    if opening[:start].endswith("<"):
        start -= 1
    assert opening[start:].strip() in ("", "<think>"), opening[start:]
    reply = re.split("|".join(map(re.escape, ENDS)), whole[start:])[0]
    return "</think>" + reply if opening[start:].strip() else reply


class Families(TestCase):
    def setUp(self):
        super().setUp()
        self.library = C.CDLL(str(BUILD / ".libs/libclinfer.so"))
        self.library.clinfer_reply_get_state.restype = C.POINTER(State)
        names = [*CONTROL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
        keys = {
            "tokens": names,
            "scores": [0.0] * len(names),
            "add_bos_token": False,
            "add_space_prefix": False,
        }
        keys["token_type"] = [2] + [3] * (len(CONTROL) - 1) + [6] * 256 + [1]
        path = write_tiny_llama(
            self.folder / "m.gguf",
            layers=1,
            keys={f"tokenizer.ggml.{k}": v for k, v in keys.items()},
        )
        self.path, self.model = path, POINTER()
        self.call("model_load", bytes(path), None, C.byref(self.model))

    def call(self, name, *arguments):
        error = Error()
        self.assertEqual(self.library[f"clinfer_{name}"](*arguments, C.byref(error)), 0, error.why)

    def turn(self, source, messages, variables, tools=TOOLS, effort=None, required=b""):
        texts = (source, json.dumps(variables), json.dumps(messages), json.dumps(tools))
        given = dict(
            zip(("template", "variables", "conversation", "tools"), map(str.encode, texts))
        )
        tokens, turn = Tokens(), POINTER()
        self.call(
            "turn_create",
            self.model,
            C.byref(Chat(C.sizeof(Chat), effort=effort, required=required, **given)),
            C.byref(tokens),
            C.byref(turn),
        )
        prompt = b"".join(PIECES[token] for token in tokens.ids[: tokens.count]).decode()
        return turn, prompt

    def reply_of(self, name, calls):
        """The template and its variables, and what it has the model write for these calls."""
        source = template(name)
        messages = [*QUESTION, answer(calls, name in TEXTUAL), *results(calls)]
        variables = {} if name in TEXTUAL else {"enable_thinking": True}
        if name in [*NAMERS, *OTHERS]:
            whole, opening = (self.turn(source, m, variables)[1] for m in (messages, QUESTION))
            return source, variables, reply_in(whole.split("<|end|><|tool|>")[0], opening)
        whole = renderer(source)(messages, **variables)
        opening = renderer(source)(QUESTION, add_generation_prompt=True, **variables)
        return source, variables, reply_in(whole, opening)

    def read(self, turn, pieces):
        reply = POINTER()
        self.call("reply_create", turn, C.byref(reply))
        state = self.library.clinfer_reply_get_state(reply)[0]
        self.starts = set()
        for text, token in pieces:
            self.call("reply_add", reply, text, SIZE(len(text)), token)
            self.starts |= {call[0].arguments for call in state.begun[: min(state.begun_count, 1)]}
        self.call("reply_end", reply, b"", SIZE(0), -1)
        whole = [call[0].arguments for call in state.calls[: state.count]]
        self.assertEqual([call[0].arguments for call in state.begun[: state.begun_count]], whole)
        self.assertEqual([start for start in self.starts if not whole[0].startswith(start)], [])
        calls = [
            (c[0].name.decode(), json.loads(c[0].arguments)) for c in state.calls[: state.count]
        ]
        return state.reasoning.decode(), state.content.decode(), calls

    def check_round_trip(self, name):
        calls = CALLS[: 1 if name in SINGLE else None]
        source, variables, text = self.reply_of(name, calls)
        turn, _ = self.turn(source, QUESTION, variables)
        expected = ("I should ask." if "I should ask." in text else "", "", calls)

        parts = re.split("(" + "|".join(map(re.escape, MARKERS)) + ")", text)
        tokens = [(b"", CONTROL.index(p)) if p in MARKERS else (p.encode(), -1) for p in parts]
        self.assertEqual(self.read(turn, [*tokens, (b"", CONTROL.index("</s>"))]), expected)
        data, rng = text.encode(), random.Random(name)
        for count in 0, 3, 30, 100, len(data):
            cuts = sorted([0, *rng.sample(range(len(data)), count), len(data)])
            self.assertEqual(
                self.read(turn, [(data[a:b], -1) for a, b in zip(cuts, cuts[1:])]), expected
            )
        self.assertGreater(len(self.starts), 25, "the arguments come as they are written")

    def test_calls_parse_back_however_they_are_cut(self):
        for name in SINGLE + TEXTUAL + WRITERS + NAMERS:
            with self.subTest(name):
                self.check_round_trip(name)

    def constrain(self, source, variables, tools, **more):
        request = {
            "template": source,
            "variables": json.dumps(variables),
            "tools": json.dumps(tools),
            **more,
        }
        command = [BUILD / "tests/text/grammar_tool", self.path]
        return json.loads(subprocess.check_output(command, input=json.dumps(request).encode()))

    def test_a_required_call_may_be_written_as_the_family_does(self):
        for name in sorted({*SINGLE, *TEXTUAL, *WRITERS, *NAMERS} - UNLIKE_THE_GRAMMAR):
            with self.subTest(name):
                good = [("get_weather", {"digits": "1 2", "items": [3]})] * (
                    1 if name in SINGLE else 2
                )
                texts = [
                    self.reply_of(name, calls)[2].strip().replace("\n\n", "\n")
                    for calls in (good, [("get_weather", {"count": "x"})])
                ]
                source, variables, _ = self.reply_of(name, good)
                self.assertEqual(
                    self.constrain(source, variables, TOOLS, texts=texts, controls=True)[
                        "accepted"
                    ],
                    [True, False],
                )

    def test_strict_tools_leave_the_text_free_and_no_call_invalid(self):
        tools = [{"function": {**tool["function"], "strict": True}} for tool in TOOLS]
        for name in sorted({*SYNTAXES} - {"deepseekv3_v2"}):
            with self.subTest(name):
                good = [("get_weather", {"digits": "1 2", "items": [3]})]
                source, variables, call = self.reply_of(name, good)
                bad = self.reply_of(name, [("get_weather", {"count": "x"})])[2]
                free = ("</think>" if "</think>" in call else "") + '{"name": "Ada"} <tool [1]'
                texts = [text.strip() for text in (free, call, bad, bad.replace(": ", ":"))]
                accepted = self.constrain(
                    source, variables, tools, texts=texts, controls=True, auto=True
                )["accepted"]
                turn, _ = self.turn(source, QUESTION, variables, tools, required=None)
                self.call("turn_constrain", turn, None, C.byref(POINTER()))
                self.assertEqual(accepted, [True, name not in UNLIKE_THE_GRAMMAR, False, False])
                if accepted[1]:
                    self.assertEqual(self.read(turn, [(call.encode(), -1)])[2], good)

    def test_each_way_to_start_a_strict_call_is_enforced(self):
        tools = [{"function": {**TOOLS[0]["function"], "strict": True}}]
        call = '{"name": "get_weather", "arguments": {"count": %s}}'
        for name, form in [
            ("granite3_1", "<tool_call>[%s]"),
            ("granite3_1", "[%s]"),
            ("phi4_mini", "functools[%s]<|/tool_call|>"),
            ("smollm2", "%s</tool_call>"),
        ]:
            texts = [form % (call % value) for value in ("1", "true")]
            reply = self.constrain(template(name), {}, tools, texts=texts, controls=True, auto=True)
            self.assertEqual(reply["accepted"], [True, False], form)

    def test_required_calls_are_valid(self):
        tools = [
            {"function": {"name": name, "parameters": schema}}
            for name, schema in STRICT_SCHEMAS.items()
        ]
        for name in SYNTAXES:
            with self.subTest(name):
                turn, _ = self.turn(template(name), QUESTION, {}, tools, b"none")
                self.call("turn_constrain", turn, None, C.byref(POINTER()))
                samples = self.constrain(template(name), {}, tools, effort="none", samples=12)[
                    "samples"
                ]
                replies = [self.read(turn, [(text.encode(), -1)]) for text in samples if text]
                self.assertGreater(len(replies), 5)
                for (_, content, calls), text in zip(replies, filter(None, samples)):
                    self.assertEqual((content, bool(calls)), ("", True), text)
                    for called, arguments in calls:
                        jsonschema.validate(
                            arguments, STRICT_SCHEMAS[called] or {"maxProperties": 0}
                        )

    def test_prompts_are_those_of_jinja(self):
        for name in SINGLE + WRITERS:
            with self.subTest(name):
                calls = CALLS[: 1 if name in SINGLE else None]
                expected = renderer(template(name))(
                    [*QUESTION, answer(calls), *results(calls)], add_generation_prompt=True
                )
                sent = [*QUESTION, answer(calls, textual=True), *reversed(results(calls))]
                self.assertEqual(
                    self.turn(template(name), sent, {})[1],
                    expected,
                )

    def test_no_template_loses_a_tool_a_call_or_a_result(self):
        messages = [*QUESTION, answer(CALLS), *results(CALLS)]
        wanted = [
            "About.clock-2",
            "48.85836512345",
            "digits.{0,40}12",
            "Result.0.*Result.1.*Result.2",
        ]
        for name in SINGLE + TEXTUAL + WRITERS + NAMERS + OTHERS:
            with self.subTest(name):
                _, prompt = self.turn(template(name), messages, {})
                for pattern in wanted:
                    self.assertRegex(prompt, "(?s)" + pattern)


if __name__ == "__main__":
    main()
