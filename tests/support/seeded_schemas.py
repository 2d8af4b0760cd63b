"""JSON schemas from a seed, each with a value that is valid under it."""

import random
from collections.abc import Callable
from typing import Any

Pair = tuple[dict[str, Any], Any]

NAMES = ["a", "ab", "name", "größe", 'q"\\', "世界", "two words", "", "/~", "🙂"]
TEXTS = ["", "x", "a\nb", 'say "\\"', "é世🙂", "\t\x01\x7f", "</s>", "a longer text/"]
PATTERNS = {
    r"^[a-z]{2,5}$": "abc",
    r"^\d{3}-\d{2,}$": "123-456",
    r"^(?:yes|no|n/a)$": "n/a",
    r"^[^\"a-y]+$": "z\\é",
    r"x[0-9]": "a x1 b",
    r"^(?!ab)[a-c]{3}$": "acb",
    r"^(?=.*\d)[a-c\d]{2,4}$": "a1c",
    r"^[é-ü😀-🙏]\.?$": "🙂.",
}
FORMATS = {
    "date": "2024-02-29",
    "date-time": "1999-12-31T23:59:59.5+01:00",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "ipv4": "192.168.0.255",
    "ipv6": "fe80::1:2",
    "email": "a.b+c@example.org",
}


class Maker:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.definitions: dict[str, Any] = {}

    def chance(self, share: float = 0.5) -> bool:
        return self.random.random() < share

    def around(self, size: int, suffix: str) -> dict[str, int]:
        bounds = {
            "min" + suffix: self.random.randint(0, size),
            "max" + suffix: size + self.random.randint(0, 3),
        }
        return {key: bound for key, bound in bounds.items() if self.chance()}

    def string(self, _: int) -> Pair:
        keyword, table = self.random.choice([("pattern", PATTERNS), ("format", FORMATS)])
        name, value = self.random.choice(list(table.items()))
        schema = {keyword: name}
        if self.chance():
            schema, value = {}, self.random.choice(TEXTS)
        return {"type": "string", **schema, **self.around(len(value), "Length")}, value

    def number(self, _: int) -> Pair:
        whole = self.chance()
        step = self.random.choice([1, 3, 7, 10] if whole else [0.125, 0.5, 1.5])
        value = self.random.randint(-3, 3) * 10 ** self.random.randint(0, 5) * step
        schema: dict[str, Any] = {"type": "integer" if whole else "number"}
        for inclusive, sign in ("minimum", -1), ("maximum", 1):
            gap = self.random.choice([0, 0.01, 0.5, 1, 19, 1234.5])
            keyword = "exclusive" + inclusive.title() if gap and self.chance() else inclusive
            if self.chance(0.7):
                schema[keyword] = value + sign * gap
        if self.chance(0.3):
            value_digits = {"minimum": -(10**9), "maximum": 10**9}  # so that floats divide exactly
            schema = {**value_digits, **schema, "multipleOf": step}
        return schema, value

    def listed(self, _: int) -> Pair:
        values = [*TEXTS, 0, -12, 0.1, 2.5, None, True, [], [1, "a"], {"k": {"a": None}, "b": 1}]
        chosen = self.random.sample(values, self.random.randint(1, 5))
        return ({"enum": chosen} if self.chance(0.7) else {"const": chosen[0]}), chosen[0]

    def plain(self, _: int) -> Pair:
        pairs: list[Pair] = [
            ({"type": "boolean"}, False),
            ({"type": ["null", "integer"]}, None),
            ({"description": "anything"}, {"a": [1.5e-7, "b", {}]}),
            ({"type": "string", "enum": ["a", "bcd", 1], "maxLength": 2}, "a"),
            ({"items": {"enum": [1, 2, "c"]}, "uniqueItems": True}, ["c", 1]),
        ]
        return self.random.choice(pairs)

    def array(self, depth: int) -> Pair:
        prefix = [self.any(depth) for _ in range(self.random.choice([0, 0, 1, 2]))]
        items, item = self.any(depth)
        value = [value for _, value in prefix] + [item] * self.random.randint(0, 2)
        schema = {"type": "array", "items": items, **self.around(len(value), "Items")}
        if prefix:
            schema["prefixItems"] = [schema for schema, _ in prefix]
        return schema, value

    def object(self, depth: int) -> Pair:
        pairs = {n: self.any(depth) for n in self.random.sample(NAMES, self.random.randint(1, 4))}
        value = {name: value for name, (_, value) in pairs.items() if self.chance(0.7)}
        schema: dict[str, Any] = {
            "type": "object",
            "properties": {name: schema for name, (schema, _) in pairs.items()},
            "required": [name for name in value if self.chance()],
        }
        if self.chance(0.3):
            schema["additionalProperties"], value["abc"] = self.any(depth)
        elif self.chance(0.3):
            patterned, value["x-1"] = self.any(depth)
            schema |= {"patternProperties": {"^x-": patterned}, "additionalProperties": False}
        return schema | (self.around(len(value), "Properties") if self.chance(0.3) else {}), value

    def union(self, depth: int) -> Pair:
        pairs = [self.any(depth) for _ in range(self.random.randint(1, 3))]
        if self.chance():
            return {"anyOf": [schema for schema, _ in pairs]}, self.random.choice(pairs)[1]
        branches = [
            {"properties": {"kind": {"const": kind}, "value": schema}, "required": ["kind"]}
            for kind, (schema, _) in enumerate(pairs)
        ]
        return {"type": "object", "oneOf": branches}, {"kind": 0, "value": pairs[0][1]}

    def reference(self, depth: int) -> Pair:
        schema, value = self.any(depth)
        name = f"type {len(self.definitions)}/"
        pointer = {"$ref": "#/$defs/" + name.replace(" ", "%20").replace("/", "~1")}
        if self.chance():
            schema = {"type": "object", "properties": {"value": schema, "next": pointer}}
            value = {"value": value, "next": {"next": {"value": value}}}
        self.definitions[name] = schema
        return ({"allOf": [pointer], "title": "T"} if self.chance() else pointer), value

    def any(self, depth: int) -> Pair:
        kinds: list[Callable[[int], Pair]] = [self.string, self.number, self.listed, self.plain]
        nesting = [self.array, self.object, self.object, self.union, self.reference]
        return self.random.choice(kinds + nesting * depth)(depth - 1)


def seeded_schema(seed: int) -> Pair:
    maker = Maker(seed)
    schema, value = maker.any(3)
    return {**schema, "$defs": maker.definitions}, value
