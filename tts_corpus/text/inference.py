"""New text as the ids that a corpus's training rows have, with a known symbol for one that it never had."""

import logging
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from tts_corpus.runtime.errors import ClipError, CorpusError, OptionError
from tts_corpus.text.events import phone_tokens
from tts_corpus.text.front_end import FrontEnd, Line, TextSettings
from tts_corpus.text.g2p import REVISION, backend_for, backend_version, check_lexicon, known_faults
from tts_corpus.text.lexicon import LexiconFiles, read_entries
from tts_corpus.text.marks import is_mark
from tts_corpus.text.vocab import Vocab
from tts_corpus.text.words import is_punctuation

_log = logging.getLogger(__name__)
_READ_AS_BEFORE = (
    "An earlier release built this corpus, and misread texts like this one, so it is read in the same way. "
    "Rebuild the corpus to correct its phones."
)


# Words of a mark's Unicode name, and its kind. The first that fits counts.
_KINDS = {
    "QUESTION|INTERROBANG": "question",
    "EXCLAMATION": "exclamation",
    "ELLIPSIS": "ellipsis",
    "FULL STOP|DANDA": "stop",
    "COMMA": "comma",
    "COLON": "colon",
    "DASH|HORIZONTAL BAR": "dash",
    "HYPHEN|MAQAF": "hyphen",
    "APOSTROPHE|SINGLE QUOTATION": "apostrophe",
    "QUOTATION|CORNER BRACKET": "quote",
    "BRACKET|PARENTHESIS": "bracket",
}
# The kinds that sound most like each kind, nearest first. "none" is a word boundary with no pause.
_NEAREST = {
    "question": "question stop exclamation ellipsis colon comma none",
    "exclamation": "exclamation stop ellipsis colon comma none",
    "ellipsis": "ellipsis stop dash comma colon none",
    "stop": "stop exclamation ellipsis colon comma none",
    "comma": "comma colon dash none",
    "colon": "colon comma dash stop none",
    "dash": "dash comma colon hyphen none",
    "hyphen": "hyphen none",
    "apostrophe": "apostrophe none",
    "quote": "quote none",
    "bracket": "bracket comma dash none",
    "none": "none",
}
_PART_WORDS = ("hyphen", "dash")
_ARPABET_VOWEL = re.compile(r"([AEIOU][A-Z]?)([012]?)")
_STRESS = {"ˈ": 2, "ˌ": 1, "1": 2, "2": 1}
_LENGTH = {"ː": 2, "ˑ": 1}


def with_choices(
    stored: TextSettings,
    languages: Sequence[str],
    g2p: str | None,
    language: str | None,
    lexicon: LexiconFiles | None,
) -> TextSettings:
    """The settings of a corpus in ``languages``, with what the caller chose in place of its own."""
    backend = g2p or stored.g2p
    if backend and stored.tokens == "letters":
        raise OptionError("The tokens of this corpus are letters, so it takes no G2P.")
    language = language or stored.language or (languages[0] if len(languages) == 1 else None)
    spells_out = stored.normalizer == "spoken" and (stored.tokens == "letters" or stored.spelled)
    if languages and not language and (backend or spells_out):
        raise OptionError(f"This corpus has several languages. Choose one of: {', '.join(languages)}.")
    if not backend:
        return replace(stored, language=language)
    name = backend_for(backend, language, stored.g2p_backends)
    version, words = backend_version(name), read_entries(lexicon)
    if stored.g2p_version and version not in re.split(" for [^;]*;? ?", stored.g2p_version):
        _log.warning(
            "The corpus was built with %s and this is %s, so some phones may differ.",
            stored.g2p_version,
            version,
        )
    # The build has warned of its own choices.
    check_lexicon({language or "en": name}, words)
    for fault in known_faults({language or "en": name}) if g2p or lexicon else ():
        _log.warning("%s", fault)
    return replace(stored, g2p=name, language=language, lexicon=stored.lexicon | words)


def encode(
    text: str, vocab: Vocab, stored: TextSettings, settings: TextSettings, speaker: str | None
) -> list[int]:
    """``stored`` made the corpus, and ``settings`` are those with the caller's choices."""
    known = _known_symbols(vocab, speaker)
    if vocab.tokens == "letters":
        if vocab.normalizer == "lower" and "ı" not in vocab.symbols and "I" in text:
            # The first release lowered every I to i, so a Turkish corpus of its making may lack this letter.
            text = unicodedata.normalize("NFC", text).replace("I", "i")
        return _nearest_ids(vocab._split_all([text], settings.language)[0], vocab, speaker)
    if not (settings.g2p or settings.spelled):
        return _nearest_ids(_given_phones(text, known, vocab, speaker), vocab, speaker)
    earlier: Sequence[str] = ()
    if stored.g2p and stored.g2p_revision < REVISION:
        with suppress(ClipError):
            earlier = _read(text, FrontEnd(settings, stored.g2p_revision), stored, known)
    try:
        symbols = _read(text, FrontEnd(settings), stored, known)
        # With <unk> nothing is an error, but a corrected phone that becomes <unk> is no gain.
        # Nor is a corrected mark for which another has to stand in.
        unseen = set(symbols).difference(known, earlier)
        if not (earlier and unseen and (vocab.unknown or any(map(is_mark, unseen)))):
            return _nearest_ids(symbols, vocab, speaker)
    except CorpusError:  # The corrections may also need a package that the earlier release did not.
        if not earlier:
            raise
    return _nearest_ids(earlier, vocab, speaker, _READ_AS_BEFORE)


def _known_symbols(vocab: Vocab, speaker: str | None) -> list[str]:
    if not vocab.speaker_phones or speaker is None:
        return list(vocab._index)
    return [symbol.removesuffix(f"_{speaker}") for symbol in vocab._index if symbol.endswith(f"_{speaker}")]


def _read(text: str, front_end: FrontEnd, stored: TextSettings, known: Collection[str]) -> Sequence[str]:
    (reading,) = front_end.read([Line(text or " ")])
    if isinstance(reading, ClipError):
        raise reading
    symbols, settings = reading.symbols, front_end.settings
    sounds = {symbol for symbol in symbols if not is_mark(symbol)}
    if not stored.g2p and settings.g2p and len(sounds.difference(known)) > len(sounds) / 2:
        raise CorpusError(
            f"{settings.g2p} writes another set of phones ({' '.join(sorted(sounds)[:5])}) than this "
            f"corpus has ({' '.join(list(known)[-5:])}). Make phones with the tool or the dictionary "
            "that made the corpus's, and give them without --g2p."
        )
    # A transcript's own phones may or may not be in the style of our G2P, with its marks.
    if not settings.marks or not (stored.g2p or "<_START_>" in known):
        return front_end.like_labels(symbols, known)
    return symbols


def _given_phones(text: str, known: Collection[str], vocab: Vocab, speaker: str | None) -> list[str]:
    symbols = phone_tokens(text.strip().removeprefix("{").removesuffix("}"))
    listed = [symbol in vocab._index for symbol in vocab._for_speaker(symbols, speaker)]
    strange = [symbol for symbol, is_listed in zip(symbols, listed, strict=True) if not is_listed]
    if not vocab.unknown:
        strange = [symbol for symbol in strange if _stand_in(symbol, known, vocab) is None]
    if strange and not (vocab.unknown and any(listed)):
        raise CorpusError(
            f"This corpus's tokens are phones that came with it, and {strange[0]!r} "
            "is none of them. Give phones with spaces between them, or a text and --g2p."
        )
    return symbols


def _nearest_ids(symbols: Sequence[str], vocab: Vocab, speaker: str | None, *notes: str) -> list[int]:
    """The ids, with known symbols for unseen ones. One warning has the ``notes`` and the replacements."""
    known = _known_symbols(vocab, speaker)
    # With <unk>, the training rows have that for an unseen symbol.
    unseen = [] if vocab.unknown else [symbol for symbol in dict.fromkeys(symbols) if symbol not in known]
    stand_ins = {symbol: found for symbol in unseen if (found := _stand_in(symbol, known, vocab)) is not None}
    replaced: list[str] = []
    for token in filter(None, (stand_ins.get(symbol, symbol) for symbol in symbols)):
        # A dash between two spaces may have become a third.
        if not (stand_ins and token == " " and replaced[-1:] == [" "]):
            replaced.append(token)
    ids = vocab._ids(vocab._for_speaker(replaced, speaker))
    if stand_ins:
        changes = (
            f"{old!r} became {new!r}" if new else f"{old!r} was left out" for old, new in stand_ins.items()
        )
        notes += (f"The corpus lacks some symbols of this text, so {', '.join(changes)}.",)
    if notes:
        _log.warning("%s", " ".join(notes))
    return ids


def _stand_in(symbol: str, known: Collection[str], vocab: Vocab) -> str | None:
    """A known symbol for an unseen one: empty for a mark that can be left out, None if there is none."""
    if not is_punctuation_mark(symbol):
        return nearest_variant(symbol, known) if vocab.tokens == "phones" else None
    return nearest_mark(symbol, known) or ("" if vocab.tokens == "letters" else None)


def nearest_mark(mark: str, known: Collection[str]) -> str | None:
    """The known mark that sounds most like ``<?>`` or ``?``, in the same style. None if there is none."""
    if not (kind := _kind(mark)):
        return None
    kinds = {symbol: _kind(symbol) for symbol in known if _is_bracketed(symbol) == _is_bracketed(mark)}
    # Among letters a space already stands beside most marks, but a hyphen or a dash may part two words.
    if not _is_bracketed(mark):
        kinds = {
            symbol: its
            for symbol, its in kinds.items()
            if its != "none" or (symbol == " " and kind in _PART_WORDS)
        }
    # Any mark is better than none to end a word with, since every word of the training rows has one.
    order = [*_NEAREST[kind].split(), *(_NEAREST["colon"].split() if _is_bracketed(mark) else ())]
    fitting = [symbol for symbol, its_kind in kinds.items() if its_kind in order]
    return min(
        fitting, key=lambda symbol: (order.index(str(kinds[symbol])), _unlikeness(symbol, mark)), default=None
    )


def nearest_variant(phone: str, known: Collection[str]) -> str | None:
    """The known phone that differs only in stress or length, and least. Another tone is another phone."""
    base, stress, length = _parts(phone)
    distances = {
        # Length tells words apart in more languages than stress does.
        symbol: (abs(its_length - length), abs(its_stress - stress), -its_stress)
        for symbol, (its_base, its_stress, its_length) in zip(known, map(_parts, known), strict=True)
        if its_base == base
    }
    return min(distances, key=distances.__getitem__, default=None)


def is_punctuation_mark(symbol: str) -> bool:
    return _kind(symbol) is not None and symbol != " "


def _is_bracketed(symbol: str) -> bool:
    return len(symbol) > 1 and symbol[0] + symbol[-1] == "<>"


@lru_cache(4096)
def _kind(symbol: str) -> str | None:
    sign = symbol[1:-1] if _is_bracketed(symbol) else symbol
    if sign in ("", " ", "'s"):
        return "none"
    if len(sign) > 1 or not is_punctuation(sign):
        return None
    name = unicodedata.name(sign, "")
    return next((kind for words, kind in _KINDS.items() if re.search(words, name)), "none")


def _unlikeness(symbol: str, mark: str) -> tuple[bool, bool, bool, int]:
    """Within a kind: the same mark in another form, a plain boundary, one of its width, the simplest."""
    same = unicodedata.normalize("NFKC", symbol) == unicodedata.normalize("NFKC", mark)
    widths = {unicodedata.east_asian_width(max(each, default=" ")) in ("W", "F") for each in (symbol, mark)}
    return not same, symbol not in ("<>", " "), len(widths) > 1, max(map(ord, symbol.strip("<>")), default=0)


@lru_cache(4096)
def _parts(phone: str) -> tuple[str, int, int]:
    if vowel := _ARPABET_VOWEL.fullmatch(phone):
        return vowel[1], _STRESS.get(vowel[2], 0), 0
    stress = max((_STRESS[char] for char in phone if char in "ˈˌ"), default=0)
    return re.sub("[ˈˌːˑ]", "", phone), stress, sum(_LENGTH.get(char, 0) for char in phone)
