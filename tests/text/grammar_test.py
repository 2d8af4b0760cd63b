"""Grammars against independent judges: jsonschema, Python's re, ipaddress and datetime."""

import datetime
import ipaddress
import itertools
import json
import random
import re
import subprocess
from decimal import Decimal

from any_jsonschema import is_valid
from harness import BUILD, TestCase, main
from seeded_schemas import seeded_schema
from tiny_model import write_tiny_llama

GBNF, SCHEMA, REGEX, UNTIL, EXCEPT = range(5)


def words(letters, longest):
    return ["".join(w) for n in range(longest + 1) for w in itertools.product(letters, repeat=n)]


def mutations(value, generator):
    """Values that differ from this one in one place."""
    yield from (None, 0.5, -7, "zz", [], {})
    if isinstance(value, (int, float)):
        yield from (value + change for change in (-1, 1, -0.01, 0.01, 20))
    if isinstance(value, (str, list)):
        yield from (value[1:], value * 2)
    if isinstance(value, list) and value:
        yield from ([*value[:-1], other] for other in mutations(value[-1], generator))
    if isinstance(value, dict) and value:
        key = generator.choice(list(value))
        yield from ({k: v for k, v in value.items() if k != key}, {**value, "other": 1})
        yield from ({**value, key: other} for other in mutations(value[key], generator))


class GrammarCase(TestCase):
    def setUp(self):
        super().setUp()
        command = [BUILD / "tests/text/grammar_tool", write_tiny_llama(self.folder / "m", layers=0)]
        self.tool = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def tearDown(self):
        self.tool.communicate()
        self.assertEqual(self.tool.returncode, 0)

    def ask(self, syntax, text, **more):
        text = text if isinstance(text, str) else json.dumps(text)
        self.tool.stdin.write(json.dumps({"syntax": syntax, "text": text, **more}).encode())
        self.tool.stdin.flush()
        return json.loads(self.tool.stdout.readline())

    def expect(self, syntax, text, good, bad=(), **more):
        texts = [*good, *bad]
        reply = self.ask(syntax, text, texts=texts, **more)
        self.assertNotIn("error", reply, text)
        wrong = [t for i, t in enumerate(texts) if reply["accepted"][i] != (i < len(good))]
        self.assertEqual(wrong, [], text)
        return reply["samples"]

    def expect_as(self, judge, syntax, text, texts, **more):
        good = [t for t in texts if judge(t)]
        samples = self.expect(syntax, text, good, [t for t in texts if not judge(t)], **more)
        self.assertEqual([s for s in samples if s is not None and not judge(s)], [], text)

    def refused(self, syntax, text, cause):
        self.assertIn(cause, self.ask(syntax, text).get("error", "accepted"), str(text)[:200])


class Schemas(GrammarCase):
    def expect_values(self, schema, good, bad=(), samples=5):
        self.assertEqual([v for v in good if not is_valid(v, schema)], [])
        texts = [[json.dumps(value) for value in values] for values in (good, bad)]
        for sample in self.expect(SCHEMA, schema, *texts, samples=samples):
            self.assertTrue(sample is None or is_valid(json.loads(sample), schema), sample)

    def test_seeded_schemas(self):
        ended = 0
        for seed in range(200):
            schema, value = seeded_schema(seed)
            self.assertTrue(is_valid(value, schema), seed)
            styles = {}, {"indent": 4, "ensure_ascii": False}, {"separators": (",", ":")}
            good = [json.dumps(value, **style) for style in styles]
            others = mutations(value, random.Random(seed))
            bad = [json.dumps(other) for other in others if not is_valid(other, schema)]
            for sample in filter(None, self.expect(SCHEMA, schema, good, bad, samples=3)):
                self.assertTrue(is_valid(json.loads(sample), schema), (seed, schema, sample))
                ended += 1
        self.assertGreater(ended, 580)

    def test_bounds_are_exact(self):
        texts = [f"{n / 100:.2f}" for n in range(-1100, 1100, 5)] + list(map(str, range(-120, 120)))
        for low, high in itertools.combinations([-100, -9.95, -1, 0, 0.05, 1, 10, 10.5, 99], 2):
            for names in ("minimum", "exclusiveMaximum"), ("exclusiveMinimum", "maximum"):
                schema = {"type": "number", names[0]: low, names[1]: high}
                self.expect_as(
                    lambda t, s=schema: is_valid(json.loads(t), s), SCHEMA, schema, texts
                )
        for step in "0.15", "7", "30", "100":
            plain = {"type": "number", "multipleOf": float(step)}
            for schema in plain, {**plain, "enum": list(map(int, texts[-240:]))}:
                tried = texts[-240:] if "enum" in schema else [*texts, "300.0", "300.5"]
                self.expect_as(
                    lambda t, s=step: Decimal(t) % Decimal(s) == 0, SCHEMA, schema, tried
                )

    def test_bounds_at_the_edges(self):
        top = 2**63 - 1
        self.expect_values(
            {"type": "integer", "minimum": top - 1, "maximum": top}, [top], [top + 1]
        )
        self.expect_values({"type": "integer", "exclusiveMinimum": 2**53}, [2**53 + 1], [2**53])
        self.expect_values({"minimum": -1.7976931348623157e308, "maximum": 1e308}, [0, -1.5])
        self.expect_values({"minimum": 1e30}, [10**31], [10**29])
        rounded_to_one = ["0.99999999999999999", "1"]
        self.expect(SCHEMA, {"exclusiveMaximum": 1}, ["0.999999999999999"], rounded_to_one)
        self.expect(SCHEMA, {"minimum": 1, "exclusiveMinimum": True}, ["1.5"], ["1"])
        self.expect(
            SCHEMA, {"enum": [0.1, 1e-7, 3.0, 4], "maximum": 3}, ["0.1", "0.0000001", "3"], ["4"]
        )

    def test_only_json_comes_out(self):
        good = ['{"\\u003c\\/":"\\ud83d\\ude42"}', '{ "a": [ -0.5E+3, true ] }', "{\n\t}"]
        bad = ["[]", '{"a":01}', '{"a":1,}', '{"a":"\n"}', '{"a":"\\ud83d"}', '{"a":"\\x"}', "{} "]
        endless = ["{" + " " * 50 + "}", "{" + "\n" * 5 + "}", '{"a":' + "1" * 50 + "}"]
        self.expect(SCHEMA, {"type": "object"}, good, bad + endless)

    def test_control_tokens_cannot_hide_in_a_string(self):
        for schema in {"type": "string"}, {"const": "<|im_start|>"}:
            self.expect(SCHEMA, schema, ['"<|im_start|>"'])
            self.expect(SCHEMA, schema, [], ['"<|im_start|>"'], controls=True)

    def test_formats(self):
        def parses(parse):
            def judge(text):
                try:
                    return bool(parse(json.loads(text)))
                except ValueError:
                    return False

            return judge

        years = "0000", "1900", "2000", "2023", "2024"
        dates = [
            f'"{y}-{m:02}-{d:02}"' for y in years for m in range(14) for d in (0, 28, 29, 30, 31)
        ]
        sixes = [
            json.dumps(":".join(p))
            for n in (3, 8, 9)
            for p in itertools.product(["", "a"], repeat=n)
        ]
        for name, parse, texts in [
            ("date", datetime.date.fromisoformat, dates),
            ("ipv4", ipaddress.IPv4Address, [f'"1.2.3.{n}"' for n in (*range(300), "01", "")]),
            ("ipv6", ipaddress.IPv6Address, sixes),
        ]:
            self.expect_as(parses(parse), SCHEMA, {"format": name}, texts, samples=30)
        for name, good, bad in [
            ("time", ["23:59:01Z", "01:02:03.45-08:00"], ["24:00:00Z", "01:02"]),
            ("duration", ["P1Y2M3DT4H5M6S", "PT5M", "P2W"], ["P", "PT", "P1S"]),
            ("hostname", ["a-b.example.org"], ["-a", "a..b"]),
            ("uri", ["https://a.org:80/b/%20?c=d#e", "mailto:a@b.c"], ["a b", "/a", "a:%2"]),
            ("password", ["any text"], []),
        ]:
            self.expect_values({"type": "string", "format": name}, good, bad)

    def test_what_pydantic_writes(self):
        def pet(kind):
            tag = {"const": kind, "default": kind, "title": "Kind", "type": "string"}
            return {"properties": {"kind": tag, "age": {"type": "integer"}}, "type": "object"}

        decimal = r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)"
        properties = {
            "pet": {
                "discriminator": {"propertyName": "kind", "mapping": {}},
                "oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}],
            },
            "price": {"anyOf": [{"type": "number"}, {"type": "string", "pattern": decimal}]},
            "site": {"format": "uri", "maxLength": 2083, "minLength": 1, "type": "string"},
            "counts": {
                "additionalProperties": {"type": "integer"},
                "propertyNames": {"$ref": "#/$defs/Colour"},
                "type": "object",
            },
            "parent": {"anyOf": [{"$ref": "#"}, {"type": "null"}], "default": None},
        }
        definitions = {"Cat": pet("cat"), "Dog": pet("dog"), "Colour": {"enum": ["red", "blue"]}}
        schema = {"$defs": definitions, "properties": properties, "type": "object"}
        good = {
            "pet": {"kind": "dog"},
            "price": "1.50",
            "site": "http://a.b/",
            "counts": {"red": 1},
        }
        bad = [{"pet": {}}, {"price": "+."}, {"counts": {"green": 1}}, {"parent": {"site": ""}}]
        self.expect_values(schema, [good, {"parent": good}], bad)

    def test_what_zod_writes(self):
        address = r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([a-z\d][a-z\d\-]*\.)+[a-z]{2,}$"
        properties = {
            "mail": {"type": "string", "format": "email", "pattern": address},
            "at": {"type": "string", "format": "time", "pattern": r"^\d\d:\d\d$"},
            "count": {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1},
            "pair": {"type": "array", "items": [{"type": "null"}, {"$ref": "#/properties/count"}]},
            "maybe": {"anyOf": [{"not": {}}, {"type": "boolean", "nullable": True}]},
        }
        schema = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": properties}
        good = {"mail": "a.b@c.de", "at": "10:30", "count": -5, "pair": [None, 1], "maybe": None}
        bad = [{"mail": "a..b@c.de"}, {"count": 2**53}, {"pair": [1]}, {"maybe": 1}, {"more": 1}]
        self.expect(SCHEMA, schema, [json.dumps(good)], list(map(json.dumps, bad)))

    def test_schemas_combine(self):
        both = [
            {"properties": {"a": {"minimum": 1}}, "required": ["a"]},
            {"properties": {"a": {"type": "integer", "maximum": 2}, "b": {"type": "null"}}},
        ]
        self.expect_values({"allOf": both}, [{"a": 2, "b": None}], [{}, {"a": 0}, {"a": 3}])
        either = [{"properties": {key: {"const": 1}}, "required": [key]} for key in "ab"]
        self.expect_values({"oneOf": either}, [{"a": 1}, {"b": 1}], [{"a": 1, "b": 1}])
        self.expect_values({"oneOf": [{"type": "string"}, {"type": "integer"}]}, ["a", 1], [None])

    def test_what_cannot_be_enforced_is_refused_by_name(self):
        for keyword, value in {
            "not": {"type": "string"},
            "if": {},
            "contains": {},
            "uniqueItems": True,
            "dependentRequired": {"a": ["b"]},
            "unevaluatedProperties": False,
            "oneOf": [{"type": "integer"}, {"type": "number"}],
            "multipleOf": 0.123456,
            "minProperties": 3,
            "format": "regex",
            "minLength": -1,
            "type": "text",
            "required": [1],
        }.items():
            self.refused(SCHEMA, {"properties": {"p": {keyword: value}}}, f"'{keyword}' in 'p'")
        self.refused(SCHEMA, {"$ref": "other.json"}, "'$ref'")
        self.refused(SCHEMA, {"pattern": r"(a)\1"}, r"\1 is not supported")
        self.refused(SCHEMA, "{", "not JSON")
        endless = {"properties": {"a": {"$ref": "#"}}, "required": ["a"]}
        for impossible in False, endless, {"minimum": 2, "maximum": 1}, {"enum": []}:
            self.refused(SCHEMA, impossible, "no answer can match")

    def test_large_schemas(self):
        wide = {f"key{i}": {"type": "integer", "minimum": i % 9} for i in range(5000)}
        self.expect_values({"properties": wide}, [{"key7": 7, "key4999": 9}], [{"key7": 6}], 0)
        chain = {str(i): {"items": {"$ref": f"#/$defs/{(i + 1) % 5000}"}} for i in range(5000)}
        self.expect_values({"$defs": chain, "$ref": "#/$defs/0"}, [[[[]]]], [[1]], 0)
        self.expect_values({"enum": [f"value {i}" for i in range(10000)]}, ["value 9999"], ["v"], 1)
        self.expect_values(
            {"oneOf": [{"const": i, "title": "T"} for i in range(1000)]}, [999], [1000], 1
        )
        # More states than the cache keeps.
        self.expect_values({"items": {"maxLength": 40000}}, [["x" * 40000]], [["x" * 40001]], 0)
        unions = [{"anyOf": [{"minimum": i}, {"maximum": -i}]} for i in range(20)]
        self.refused(SCHEMA, {"allOf": unions}, "too complex")
        self.refused(SCHEMA, {"description": "x" * 2**20}, "limit of 1 MiB")


class Patterns(GrammarCase):
    def pattern(self, generator, depth):
        def inner():
            return self.pattern(generator, depth - 1)

        if not depth:
            return generator.choice(["a", "b", "[ab]", "[^a]", ".", r"\d", ""])
        return generator.choice(
            [
                lambda: inner() + inner(),
                lambda: inner() + inner(),
                lambda: f"(?:{inner()}|{inner()})",
                lambda: f"({inner()}){generator.choice(['*', '+?', '?', '{2}', '{1,2}', '{2,}'])}",
                lambda: f"(?{generator.choice('=!')}{inner()}){inner()}",
                lambda: generator.choice([f"^{inner()}", f"{inner()}$"]),
            ]
        )()

    def test_seeded_patterns(self):
        generator, texts, tried = random.Random(1), words("ab1", 4), 0
        for pattern in (self.pattern(generator, 3) for _ in range(200)):
            compiled = re.compile(pattern, re.ASCII)
            for syntax, text, judge, tests in [
                (REGEX, pattern, compiled.fullmatch, texts),
                (
                    SCHEMA,
                    {"pattern": pattern},
                    lambda t, c=compiled: c.search(t[1:-1]),
                    [f'"{t}"' for t in texts],
                ),
            ]:
                error = self.ask(syntax, text).get("error")
                if not error:
                    self.expect_as(judge, syntax, text, tests)
                    tried += 1
                elif "no answer" in error:
                    self.assertEqual(list(filter(judge, tests)), [], pattern)
                else:
                    self.assertRegex(error, "cannot be repeated|after something optional")
        self.assertGreater(tried, 200)

    def test_characters(self):
        edges = [0x7F, 0x80, 0x7FF, 0x800, 0xFFF, 0x1000, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF]
        texts = [chr(code) for code in edges]
        for first, last in itertools.combinations(edges, 2):
            pattern, inside = f"^[\\u{{{first:x}}}-\\u{{{last:x}}}]$", range(first, last + 1)
            self.expect_as(lambda t, i=inside: ord(t) in i, REGEX, pattern, texts, samples=2)
            escaped = [json.dumps(text) for text in texts[1:]]
            self.expect_as(
                lambda t, i=inside: ord(json.loads(t)) in i,
                SCHEMA,
                {"pattern": pattern},
                escaped,
                samples=2,
            )
        self.expect(REGEX, r"(?<n>\p{Lu}\P{L})[\w-.]\s\x41a{,}", ["É1-\tAa{,}"], ["é1- Aa{,}"])

    def test_errors(self):
        for pattern, cause in {
            "a(b": "character 4: expected )",
            "a)": "closes nothing",
            "*a": "nothing to repeat",
            "[b-a]": "wrong order",
            r"\bx": r"\b is not supported",
            "(?<=a)b": "lookbehind",
            "(?i)a": "flags",
            r"\p{Greek}": "general category",
            "(" * 5000: "nest 100 deep",
            "(?=.*a.{40}$).*b": "too complex",
        }.items():
            self.refused(REGEX, pattern, cause)


class Gbnf(GrammarCase):
    def test_notation(self):
        grammar = """\ufeff# a comment\r
        root ::= item ( ", " item ){0, 2} # another
            end
        item ::=
            "\\x41\\u00e9\\U0001F642\\n\\"" | [^\\x00-y\\]] | [0-9+-]+ |
            "<" . ">"
        end ::= | "!"{2,}"""
        good = ['Aé🙂\n"', "z, 1-+, <世>!!!"]
        self.expect(GBNF, grammar, good, ["", "y", "z, z, z, z", "z!", "<>"])

    def test_context_free_languages(self):
        def balanced(text):
            while "()" in text:
                text = text.replace("()", "")
            return not text

        self.expect_as(balanced, GBNF, 'root ::= ("(" root ")")*', words("()", 8), samples=5)
        palindromes = 'root ::= "a" root "a" | "b" root "b" | [ab]?'
        self.expect_as(lambda t: t == t[::-1], GBNF, palindromes, words("ab", 7))
        empty_rounds = 'root ::= (("a"?){2,3} "b"*){0,2}'
        self.expect_as(re.compile("(a{0,3}b*){2}").fullmatch, GBNF, empty_rounds, words("ab", 7))

    def test_ambiguity_does_not_multiply(self):
        grammar = 'root ::= "(" root "a" | "(" root "b" | "x"'
        self.expect(GBNF, grammar, ["(" * 300 + "x" + "ab" * 150], ["(" * 300 + "x" + "a" * 299])
        reply = self.ask(GBNF, 'root ::= (("a"{1,999}){1,999}){1,999}', texts=["a" * 3000])
        self.assertIn("too ambiguous", reply["accepted"][0])

    def test_errors(self):
        for grammar, cause in {
            'root ::= "a"\n  b': "line 2, column 3: the rule 'b' is not defined",
            'a ::= "a"': "no rule named root",
            'root ::= "a"\nroot ::= "b"': "'root' is defined twice",
            'root ::= sum\nsum ::= "-"? sum "+1" | "1"': "'sum' can start with itself",
            'root ::= "a" root': "no answer can match",
            'root ::= "a': 'expected "',
            'root ::= "\\q"': "escape is unknown",
            'root ::= "a"{3,2}': "wrong order",
            "root ::= <none>": "<none> is not a token",
            "root ::= <[384]>": "is not a token",
            "root ::= " + "(" * 5000: "nest 100 deep",
            'root ::= "' + "a" * 600000 + '"': "too large",
        }.items():
            self.refused(GBNF, grammar, cause)

    def test_tokens(self):
        turn = "<|im_start|>"
        self.expect(
            GBNF,
            f"root ::= <s> !<[3]>* {turn}",
            [f"<s>ab{turn}"],
            ["<s>", f"<s>{turn}{turn}"],
            controls=True,
            samples=2,
        )
        self.expect(GBNF, 'root ::= "<s>"', [], ["<s>"], controls=True)
        self.expect(GBNF, 'root ::= "a<s></s>"', ["a<s>"], ["a"], controls=True, parse_special=True)

    def test_any_text_except_some_starts(self):
        def judge(text):
            return not re.match("a*b|.*cc", text)

        self.expect_as(judge, EXCEPT, 'root ::= "a"* "b" | .* "cc"', words("abc", 5))

    def test_a_schema_between_marks(self):
        rules = [
            {"name": "count", "syntax": SCHEMA, "text": '{"type": "integer"}'},
            {"name": "note", "syntax": UNTIL, "text": "aba"},
        ]
        self.expect(GBNF, 'root ::= "<" count ">" note', ["<-1>xaba"], ["<x>aba"], rules=rules)
        for mark in "aab", "abab":
            judge = re.compile(f"((?!{mark}).)*{mark}", re.DOTALL).fullmatch
            self.expect_as(judge, UNTIL, mark, words("abc", 6))

    def test_it_waits_for_the_end_of_reasoning(self):
        closed = "any {text</think>\n\n12"
        self.expect(REGEX, r"\d+", [closed], ["12", "a</think>b"], reasoning_end="</think>")
        marks = {"reasoning_start": "<think>", "reasoning_end": "</think>"}
        self.expect(REGEX, r"\d+", ["12", "<think>" + closed], [closed, "<think>12"], **marks)
        self.expect(REGEX, "a", ["b<|im_start|>c<s> a"], ["a"], reasoning_end="<s>", controls=True)


if __name__ == "__main__":
    main()
