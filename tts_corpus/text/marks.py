"""Telling speech sounds from the symbols around them."""

import unicodedata
from functools import lru_cache

SILENCE = "sil"
# spn is the Montreal Forced Aligner's label for speech that it has no phones for.
_PAUSES = frozenset({"", "sil", "sp", "spn", "pau", "skip", "<sil>", "<eps>", "h#", "_"})
# Punctuation to Unicode, but vowels in SAMPA and Unilex, or words in text.
_SPOKEN = "@{}&%"


def is_pause(label: str) -> bool:
    """Whether an aligner's label stands for no speech sound."""
    return label.strip().lower() in _PAUSES


@lru_cache(maxsize=4096)
def is_mark(token: str) -> bool:
    """Whether a token can take a pause or last no time: a pause, a ``<mark>``, a space or punctuation."""
    if is_pause(token) or (token.startswith("<") and token.endswith(">")):
        return True
    return all(unicodedata.category(letter)[0] in "PZ" and letter not in _SPOKEN for letter in token)
