"""Named text normalisers. A corpus records the name, so that new text is treated as the training text was."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType

from tts_corpus.errors import OptionError

_NOT_DCTTS_LETTERS = re.compile(r"[^a-z'.?]+")


def _default(texts: Iterable[str]) -> list[str]:
    return [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]


def _lower(texts: Sequence[str]) -> list[str]:
    return _default(map(str.lower, texts))


def _dctts(texts: Sequence[str]) -> list[str]:
    """Ophelia's rule, which leaves a space at either end."""
    decomposed = (unicodedata.normalize("NFD", text) for text in texts)
    bare = ("".join(char for char in text if unicodedata.category(char) != "Mn") for text in decomposed)
    return [_NOT_DCTTS_LETTERS.sub(" ", text.lower()) for text in bare]


def _english(texts: Sequence[str]) -> list[str]:
    from tts_corpus.text.english import spell_out

    return _default(spell_out(_default(texts)))


NORMALIZERS: Mapping[str, Callable[[Sequence[str]], list[str]]] = MappingProxyType(
    {"default": _default, "lower": _lower, "dctts": _dctts, "english": _english}
)


def normalize_all(texts: Sequence[str], name: str) -> list[str]:
    """Each text as the normaliser ``name`` writes it. Raises OptionError for an unknown name."""
    if name not in NORMALIZERS:
        raise OptionError(f"There is no normalizer {name!r}. Choose from: {', '.join(NORMALIZERS)}.")
    return NORMALIZERS[name](texts)
