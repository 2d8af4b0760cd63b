"""A model that reasons and asks for the weather in two cities, in Mistral's control tokens. It
reports the weather only if the prompt has both calls and both results as they should be."""

from pathlib import Path

from scripted_model import write_scripted_model

REASONING, PREAMBLE, REPORT = "I should ask.", "Asking now.", "Sun in Zürich, rain in Oslo."
CALLS = [{"city": "Zürich", "latitude": 47.37688661234}, {"city": "Oslo"}]
WEATHER = {"Zürich": "sun", "Oslo": "rain"}
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "latitude": {"type": "number"}},
    "required": ["city"],
}
FUNCTION = {"name": "weather", "description": "Tells the weather.", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}

SCRIPTS = {
    "ask": [
        *("[THINK]", "I should", " ask.", "[/THINK]", "Asking", " now.", "\n"),
        *(
            "[TOOL_CALLS]",
            "weather",
            "[ARGS]",
            '{"city": "Zür',
            'ich", "latitude": 47.37688661234}',
        ),
        *("[TOOL_", "CALLS]weather[AR", 'GS]{"city": "Oslo"}'),
    ],
    "report": ["Sun in Zürich,", " rain in Oslo."],
    "muse": ["[TH", "INK]Hm", "m.[/TH", "INK]\n", "Hello", " there", "!"],
    "greet": ["Hi", " you", "."],
    "quote": ["It says [TOOL_", "CALLS]weather[ARGS]{}"],
}
TEMPLATE = """
{%- set seen = namespace(text='') %}
{%- for m in messages %}
  {%- for call in m.tool_calls %}
    {%- set seen.text = seen.text ~ call.function.name ~ call.function.arguments | tojson %}
  {%- endfor %}
  {%- set seen.text = seen.text ~ (m.name ~ m.content if m.role == 'tool' else '') %}
  {{- m.role ~ m.reasoning_content ~ m.content }}
{%- endfor %}
{#- Its syntax is told by [THINK], [/THINK], [TOOL_CALLS] and [ARGS]. #}
{{- tools | tojson ~ seen.text }}
{%- if seen.text == 'weather{"city": "Zürich", "latitude": 47.37688661234}weather{"city": "Oslo"}'
    'weathersunweatherrain' %}<|report|>
{%- elif messages[-1].content == 'quote' %}<|quote|>
{%- elif tools and tools[0].function.parameters.required == ['city'] and not seen.text %}<|ask|>
{%- elif enable_thinking is false %}<|greet|>
{%- else %}<|muse|>
{%- endif %}"""


def write_weather_model(folder: Path) -> Path:
    control = ["[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"]
    return write_scripted_model(folder / "weather.gguf", SCRIPTS, TEMPLATE, control)
