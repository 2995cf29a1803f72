"""Text to phones, through espeak or Festival and the user's lexicon."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from sys import intern
from typing import Protocol

from tts_corpus.errors import ClipError, OptionError
from tts_corpus.memo import cached_map
from tts_corpus.text import espeak, festival
from tts_corpus.text.lexicon import Lookup, read_lexicon
from tts_corpus.text.words import Word, clean, split_words

__all__ = [
    "BACKENDS",
    "REVISION",
    "Pronunciation",
    "backend_version",
    "phonemize",
    "phonemize_each",
    "read_lexicon",
]

REVISION = 1  # Raise it when the same back end would give other phones for the same text.
MAX_CHARACTERS = 5000
_ARPABET = re.compile(r"[A-Z]{1,2}[012]?")


class Backend(Protocol):
    def version(self) -> str: ...
    def resolve_language(self, language: str) -> str: ...
    def pronounce(self, texts: Sequence[str], language: str) -> list[list[list[Word]] | None]: ...


BACKENDS: Mapping[str, Backend] = {"espeak": espeak, "festival": festival}


@dataclass(frozen=True, slots=True)
class Pronunciation:
    """``phones`` is <_START_>, each word's phones and one mark, then <_END_>; ``words`` spells each word."""

    phones: tuple[str, ...]
    words: tuple[str, ...]


def backend_version(backend: str) -> str:
    """The program and its version, such as "espeak-ng 1.52.0". Raises CorpusError if it is not installed."""
    return _backend(backend).version()


def phonemize(
    texts: Sequence[str],
    *,
    backend: str,
    language: str | None = None,
    lexicon: Mapping[str, Sequence[str]] | None = None,
) -> list[Pronunciation | ClipError]:
    """The pronunciation of each text, or the ClipError that says why it has none.

    ``language`` None is English. Words in ``lexicon`` get its phones. Raises OptionError for an unknown
    back end or language, and CorpusError if the back end is missing or fails.
    """
    engine = _backend(backend)
    code = engine.resolve_language(language or "en")
    if backend == "festival":
        lexicon = {word: _festival_phones(phones) for word, phones in (lexicon or {}).items()}
    elif lexicon and all(_is_arpabet(phones) for phones in lexicon.values()):
        logging.getLogger(__name__).warning(
            "The lexicon has ARPAbet phones and espeak writes IPA, so the two will be mixed. "
            "Use --g2p festival, or a lexicon in IPA."
        )
    lookup = Lookup(lexicon or {})
    prepared = {text: lookup.open_compounds(clean(text)) for text in texts if len(text) <= MAX_CHARACTERS}
    # The cache holds the back end's answer before the lexicon is applied, so editing one recomputes nothing.
    answers = cached_map(
        partial(engine.pronounce, language=code),
        list(prepared.values()),
        key=["g2p", REVISION, engine.version(), code],
        title="Finding phones",
    )
    results = {
        text: _assemble(ready, answer, lookup, backend)
        for (text, ready), answer in zip(prepared.items(), answers, strict=True)
    }
    return [
        results.get(text)
        or ClipError(
            "text_too_long", f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}."
        )
        for text in texts
    ]


def phonemize_each(
    texts: Sequence[str],
    languages: Sequence[str | None],
    *,
    backend: str,
    lexicon: Mapping[str, Sequence[str]],
) -> list[Pronunciation | ClipError]:
    """``phonemize`` for texts that each have a language of their own, in one batch a language."""
    answers = {}
    for code in dict.fromkeys(languages):
        own = [text for text, language in zip(texts, languages, strict=True) if language == code]
        answers[code] = iter(phonemize(own, backend=backend, language=code, lexicon=lexicon))
    return [next(answers[language]) for language in languages]


def _backend(name: str) -> Backend:
    if name not in BACKENDS:
        raise OptionError(f"There is no G2P back end {name!r}. Choose from: {', '.join(BACKENDS)}.")
    return BACKENDS[name]


def _is_arpabet(phones: Sequence[str]) -> bool:
    return all(map(_ARPABET.fullmatch, phones))


def _festival_phones(phones: Sequence[str]) -> Sequence[str]:
    """CMUdict's phones as Festival spells them; any others as they are."""
    if not _is_arpabet(phones):
        return phones
    return ["ax" if phone == "AH0" else phone.rstrip("012").lower() for phone in phones]


def _assemble(
    text: str, answer: list[list[Word]] | None, lookup: Lookup, backend: str
) -> Pronunciation | ClipError:
    if answer is None:
        return ClipError("g2p_failed", f"{backend} failed on the text {text[:80]!r}.")
    phones, spellings = ["<_START_>"], []
    for written, spoken in zip(split_words(text), answer, strict=True):
        if listed := lookup.find(written):
            spoken = [Word(written.spelling, listed, written.mark)]
        for spelling, sounds, mark in spoken:
            if not sounds:
                return ClipError(
                    "g2p_failed",
                    f"{backend} cannot read {spelling[:80]!r}. Spell it out, or add it to a lexicon.",
                )
            phones += [*sounds, mark]
            spellings.append(spelling)
    if not spellings:
        return ClipError("empty_text", f"The text {text[:80]!r} has no words to pronounce.")
    # A large corpus has millions of phones and only dozens of different ones.
    return Pronunciation((*map(intern, phones), "<_END_>"), tuple(spellings))
