"""IPA phones from espeak-ng, the copy that pip installs, in any of its languages."""

import re
import threading
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches
from functools import cache
from typing import Any

from tts_corpus.errors import CorpusError, OptionError
from tts_corpus.extras import require
from tts_corpus.text.words import Word, Written, split_words

_SHORT_CODES = {"en": "en-us", "fr": "fr-fr", "zh": "cmn", "zh-cn": "cmn", "no": "nb", "pt-pt": "pt"}
_TONAL = frozenset({"cmn", "hak", "my", "shn", "th", "vi", "yue"})
_LANGUAGE_SWITCH = re.compile(r"\([^()\s]+\)")
_IDEOGRAPH = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")
_UNKNOWN_IDEOGRAPH = "\u9fd5"
_NO_STRESS = str.maketrans("", "", "ˈˌ")
_VOWELS = "aeiouyæøœɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻ"
_GAP = " "
_DRIFT_PHONES = 50  # How far a sentence may run ahead of its words said alone. It keeps long texts quick.
_NEVER = 1 << 30
_LOCK = threading.Lock()  # The library has one current voice.

Group = tuple[str, ...]  # The phones that espeak writes between two spaces.


@cache
def _library() -> Any:
    loader = require("espeakng_loader", "phones")
    # A subclass, so that the caller's own use of phonemizer keeps its settings.
    wrapper: Any = type("Espeak", (require("phonemizer.backend.espeak.wrapper", "phones").EspeakWrapper,), {})
    wrapper.set_library(loader.get_library_path())
    wrapper.set_data_path(loader.get_data_path())
    try:
        return wrapper()
    except RuntimeError as error:
        raise CorpusError(f"espeak-ng did not start: {error}. Reinstall espeakng-loader.") from error


def version() -> str:
    return "espeak-ng " + ".".join(map(str, _library().version))


@cache
def languages() -> tuple[str, ...]:
    with _LOCK:
        voices = _library().available_voices()
    codes = {voice.language for voice in voices if not voice.identifier.startswith("mb")}
    # espeak-ng 1.52 lists these three but is built without their dictionaries.
    absent = {code for code in ("fo", "kaa", "xex") if not (_library().data_path / f"{code}_dict").exists()}
    return tuple(sorted(codes - absent))


def resolve_language(language: str) -> str:
    """espeak's name for a code. A region that it has no voice for, as in de-DE, is dropped."""
    known = {code.lower(): code for code in languages()}
    asked = language.strip().lower().replace("_", "-")
    for code in (asked, re.sub(r"-[a-z]{2}$", "", asked)):
        if (name := _SHORT_CODES.get(code, code)) in known:
            return known[name]
    close = get_close_matches(asked, known)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise OptionError(f"espeak has no language {language!r}.{hint} It has: {' '.join(known)}.")


def pronounce(texts: Sequence[str], language: str) -> list[list[list[Word]] | None]:
    """For each text, the one spoken word of each written word."""
    with _LOCK:
        voice = _Voice(language)
        return [voice.pronounce(split_words(text)) for text in texts]


class _Voice:
    def __init__(self, language: str) -> None:
        try:
            _library().set_voice(language)
        except RuntimeError as error:
            raise CorpusError(f"espeak-ng cannot load {language}: {error}.") from error
        self.family = language.split("-")[0]
        self.alone = cache(self.say)

    def say(self, text: str) -> list[Group]:
        spoken = _LANGUAGE_SWITCH.sub("_", _library().text_to_phonemes(text))
        if self.family in _TONAL:
            spoken = re.sub(r"(?<=[^\s_ˈˌ])ɜ", "3", spoken)  # espeak turns tone 3 into an IPA vowel.
        elif self.family == "fr":
            spoken = spoken.replace("-", "")  # Its note that a vowel takes no stress.
        return [phones for group in spoken.split() if (phones := _whole_phones(group))]

    def pronounce(self, words: list[Written]) -> list[list[Word]]:
        # Only the whole sentence gives weak forms, liaison and the right homograph, but there espeak joins
        # and splits words. Each word said alone shows which of the sentence's phones are its own.
        alone = [self.alone(word.spelling) for word in words]
        shares = _share_out(self.say(" ".join(word.source for word in words)), alone)
        spoken = []
        for (_, spelling, mark), share, groups in zip(words, shares, alone, strict=True):
            phones = tuple(share or (phone for group in groups for phone in group))
            # For an ideograph that it cannot read, espeak says "Chinese letter".
            if any(
                self.alone(char) == self.alone(_UNKNOWN_IDEOGRAPH) for char in _IDEOGRAPH.findall(spelling)
            ):
                phones = ()
            silent_symbol = not phones and not any(map(str.isalnum, spelling))
            spoken.append([] if silent_symbol else [Word(spelling, phones, mark)])
        return spoken


def _whole_phones(group: str) -> Group:
    """Join a stress mark that stands alone to the phone after it, and a modifier to the one before."""
    phones: list[str] = []
    for piece in re.findall(r"[^_]+", re.sub(r"([ˈˌ])_+", r"\1", group)):
        if any(unicodedata.category(char) not in ("Lm", "Mn", "Sk", "Nd") for char in piece):
            phones.append(piece)
        elif phones:
            phones[-1] += piece.translate(_NO_STRESS)
    return tuple(phones)


def _share_out(sentence: list[Group], alone: list[list[Group]]) -> list[list[str]]:
    """Give each phone of the sentence, in order, to one of the words."""
    owners = [index for index, groups in enumerate(alone) for _ in groups]
    expected = [_unstressed(group) for groups in alone for group in groups]
    shares: list[list[str]] = [[] for _ in alone]
    if not owners or not sentence:
        return shares
    for kind, first, last, start, end in _stretches(expected, list(map(_unstressed, sentence))):
        if kind == "equal":
            for owner, group in zip(owners[first:last], sentence[start:end], strict=True):
                shares[owner] += group
            continue
        wanted = [(phone, owners[at]) for at in range(first, last) for phone in (*expected[at], _GAP)]
        heard = [phone for group in sentence[start:end] for phone in (*group, _GAP)]
        for phone, at in zip(heard, _match(_unstressed(heard), [phone for phone, _ in wanted]), strict=True):
            if phone != _GAP:
                shares[wanted[at][1]].append(phone)
    return shares


def _stretches(expected: list[Group], heard: list[Group]) -> Sequence[tuple[str, int, int, int, int]]:
    """difflib's opcodes, which spare most words the slow comparison of phones."""
    stretches = SequenceMatcher(None, expected, heard).get_opcodes()
    for _, first, last, start, end in stretches:
        surplus = sum(map(len, expected[first:last])) - sum(map(len, heard[start:end]))
        # Phones with no counterpart mean that a repeated word may have been paired with the wrong twin.
        if first == last or start == end or abs(surplus) > 1:
            return [("replace", 0, len(expected), 0, len(heard))]
    return stretches


def _unstressed(phones: Sequence[str]) -> Group:
    return tuple(phone.translate(_NO_STRESS) for phone in phones)


def _match(heard: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """For each heard phone, the index of the wanted one that it stands for or precedes, by edit distance.

    Each word ends with a gap, so an added phone (a linking r, a liaison) stays with the word before it.
    """
    reach = _DRIFT_PHONES + len(wanted) // len(heard)
    costs = [{at: 2 * at for at in range(min(reach, len(wanted)) + 1)}]
    for done, phone in enumerate(heard, 1):
        above, middle = costs[-1], done * len(wanted) // len(heard)
        row: dict[int, int] = {}
        for at in range(max(middle - reach, 0), min(middle + reach, len(wanted)) + 1):
            paired = above.get(at - 1, _NEVER) + _difference(phone, wanted[at - 1])
            row[at] = min(paired, above.get(at, _NEVER) + 2, row.get(at - 1, _NEVER) + 2)
        costs.append(row)
    matches = [0] * len(heard)
    done, at = len(heard), len(wanted)
    while done:
        cost = costs[done][at]
        if cost == costs[done - 1].get(at - 1, _NEVER) + _difference(heard[done - 1], wanted[at - 1]):
            done, at = done - 1, at - 1
        elif cost == costs[done].get(at - 1, _NEVER) + 2:
            at -= 1
            continue
        else:
            done -= 1
        matches[done] = min(at, len(wanted) - 1)
    return matches


@cache
def _difference(phone: str, other: str) -> int:
    """The cost of hearing one phone for another, where adding or dropping one costs 2."""
    if phone == other:
        return 0
    if _GAP in (phone, other):
        return 5
    if phone[0] == other[0] or {phone, other} <= {"t", "d", "ɾ"}:
        return 1
    return 2 if (phone[0] in _VOWELS) == (other[0] in _VOWELS) else 3
