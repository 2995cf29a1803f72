"""Telling the language of a text."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from tts_corpus.cutting.texts.passages import Prose
from tts_corpus.errors import OptionError
from tts_corpus.extras import require
from tts_corpus.text.g2p import espeak

_SAMPLE, _ENOUGH_TO_TELL = 10_000, 300


def _likeliest(texts: Sequence[Prose]) -> str:
    """By a stretch from inside the texts, since a book's ends are often a licence in English."""
    content = " ".join(prose.content for prose in texts)
    start = max(0, len(content) // 3 - _SAMPLE // 2)
    return str(require("py3langid", "phones").classify(content[start : start + _SAMPLE])[0])


def check_language(texts: Sequence[Prose], language: str) -> None:
    """Warn if the texts are long enough to tell, and seem to be in another language."""
    if sum(len(prose.content) for prose in texts) < _ENOUGH_TO_TELL:
        return
    code, named = _likeliest(texts), espeak.resolve_language(language).partition("-")[0]
    with suppress(OptionError):
        if espeak.resolve_language(code).partition("-")[0] != named:
            logging.getLogger(__name__).warning(
                "--language is %s, but the text looks like %s. The wrong one loses many clips.",
                language,
                code,
            )


def language_of(texts: Sequence[Prose]) -> str:
    """Raises OptionError for a language that cannot be pronounced."""
    code = _likeliest(texts)
    try:
        espeak.resolve_language(code)
    except OptionError as error:
        raise OptionError(
            f"The text seems to be in the language {code!r}, for which espeak has no voice. "
            "Give --language, with one whose spelling is alike if need be."
        ) from error
    return code
