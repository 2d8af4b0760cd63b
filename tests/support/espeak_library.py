"""The phonemes that Piper's voices were trained on: espeak_TextToPhonemes, through ctypes."""

import ctypes
import functools
import re

from harness import missing

SYNCHRONOUS, UTF8, IPA = 2, 1, 2


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL("libespeak-ng.so.1")
    except OSError:
        missing("espeak-ng")
    loaded.espeak_Initialize(SYNCHRONOUS, 0, None, 0)
    loaded.espeak_TextToPhonemes.restype = ctypes.c_char_p
    return loaded


def ipa(text: str, voice: str = "en-us") -> str:
    """Without switches of language such as (en), which Piper drops."""
    assert library().espeak_SetVoiceByName(voice.encode()) == 0
    # It reads a character ahead, and would carry the last one over to the next text.
    data = f"{text} ".encode()
    rest, clauses = ctypes.c_char_p(data), []
    while rest.value:
        clauses.append(library().espeak_TextToPhonemes(ctypes.byref(rest), UTF8, IPA).decode())
    return " ".join(re.sub(r"\(.*?\)", "", " ".join(clauses)).split())
