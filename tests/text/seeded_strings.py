"""Awkward text for tokenizers. fixtures.c makes the same strings from the same fragments."""

STRING_COUNT = 1000
BATCH = 20  # strings under one checksum
MASK = 2**64 - 1

FRAGMENTS = [
    *("the", " the", " quick", "Hello", " World", "HTTPServer", "camelCase", "ALL", "a", "I", "x"),
    *("'s", "'T", "'re", "'LL", "'d", "\u2019s", "don't", "_", "-", "/", "//", "\\", '"', "`"),
    *(".", "...", ",", "!?", "(", ")", "{}", "$", "+=", "<", ">", "<|", "|>", "^", "~", "#", "@"),
    *("0", "7", "42", "123", "2024", "1234567", "3.14", "\u00bd", "\u00b2", "\u0663\u0664"),
    *(" ", " ", " ", "  ", "   ", "        ", "\t", "\n", "\n\n", "\r\n", "\r\n\r\n", "\r", " \n"),
    *("\u00a0", "\u3000", "\u2028", "\u0085", "\u180e", "\u200b", "\ufeff", "\x0b", "\x1f", "\x00"),
    *("你好", "世界", "日本語", "カタカナ", "ひらがな", "。", "\uff0c", "한국어"),
    *("\u1112\u1161\u11ab", "\u00e9", "e\u0301", "\u0323\u0307", "\u0307\u0323"),
    *("\u212b", "\ufb01", "ß", "Ünï", "\u01c5"),
    *("привет", "Мир", "مرحبا", "नमस्ते", "ไทย", "\u2581", "\u2581\u2581", "\u0120", "\ufffd"),
    *("😀", "🦙", "👍🏽", "👩\u200d👩\u200d👧", "🇩🇪", "❤\ufe0f"),
    *("<s>", "</s>", "<|end|>", "<|im_start|>", "<think>", "<mask>", "<0x41>", "word"),
]


def split_mix(state: int) -> tuple[int, int]:
    """The next state and a random number, as in lib/base/random.h."""
    state = (state + 0x9E3779B97F4A7C15) & MASK
    mixed = ((state ^ (state >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    mixed = ((mixed ^ (mixed >> 27)) * 0x94D049BB133111EB) & MASK
    return state, mixed ^ (mixed >> 31)


def seeded_string(seed: int) -> str:
    state, length = split_mix(seed)
    parts = []
    for _ in range(length % 24):
        state, choice = split_mix(state)
        parts.append(FRAGMENTS[choice % len(FRAGMENTS)])
    return "".join(parts)


def checksums(encodings: list[list[int]]) -> str:
    """Eight hexadecimal digits for each batch: FNV-1a over each string's count and ids."""
    digits = ""
    for start in range(0, len(encodings), BATCH):
        value = 0x811C9DC5
        for ids in encodings[start : start + BATCH]:
            for number in (len(ids), *ids):
                value = ((value ^ number) * 0x01000193) & 0xFFFFFFFF
        digits += f"{value:08x}"
    return digits
