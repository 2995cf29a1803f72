"""Spelling out English numbers, money and abbreviations, through wetext.

wetext sees only the stretches that need it. Given whole sentences it is slow, escapes quotes, drops the
punctuation after a date and puts the day before the month, none of which matches a recording.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from tts_corpus.extras import require
from tts_corpus.memo import cached_map

REVISION = 1  # Raise it when the same wetext would give other words for the same text.

_MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
_MONTHS = {name[:3]: name for name in _MONTH.split("|")}
_PHRASES = {
    "etc.": "et cetera",
    "e.g.": "for example",
    "i.e.": "that is",
    "vs.": "versus",
    "Prof.": "Professor",
}
_SUBUNITS = {"$": ("cent", "cents"), "€": ("cent", "cents"), "£": ("penny", "pence")}

_INITIALS = r"\b(?:[A-Za-z]\. ?){2,}"
_LEFT_ALONE = re.compile(
    rf"""(["“”‘\\()\[\]{{}};!?—…\x00-\x1f]|--+|[,:](?!\d)|(?<!\d)[,:]|\b(?:{_MONTH})\b|{_INITIALS})"""
)
_UNSPOKEN = re.compile(r"[\d$£€¥₹%&#@+=°×½¼¾]|\b[A-Z][a-z]{1,4}\.|\b(?:Mr|Mrs|Ms|Dr)\b")


def spell_out(texts: Sequence[str]) -> list[str]:
    """Each text, which has single spaces, with words for its numbers, money and abbreviations."""
    try:
        release = version("wetext")
    except PackageNotFoundError:
        release = str(require("wetext", "phones"))
    return cached_map(
        lambda batch: list(map(_spell_text, batch)),
        texts,
        key=["english", REVISION, release],
        title="Spelling out numbers",
    )


@cache
def _normalizer() -> Any:
    return require("wetext", "phones").Normalizer(lang="en", operator="tn")


def _spell_text(text: str) -> str:
    pieces = _LEFT_ALONE.split(_prepare(text))
    pieces[::2] = map(_spell_stretch, pieces[::2])
    spelled = "".join(pieces)
    # The full stop of a closing abbreviation also ends the sentence.
    return spelled + "." if text.endswith(".") and not spelled.endswith(".") else spelled


def _spell_stretch(stretch: str) -> str:
    if not _UNSPOKEN.search(stretch):
        return stretch
    core = stretch.strip()
    spoken = _normalizer().normalize(core)
    # wetext leaves out the "one" of "one thousand four hundred".
    if "thousand" not in core:
        spoken = re.sub(r"(?:^|(?<=\s))(\w+\W+)?thousand\b", _one_thousand, spoken)
    if "zero" not in core:
        spoken = re.sub(r"(?<=teen )zero(?= [a-z])", "oh", spoken)
    if "1000" in core:
        spoken = spoken.replace("ten hundred", "one thousand")
    if core[0].isupper():
        spoken = spoken[:1].upper() + spoken[1:]
    return stretch.replace(core, spoken)


def _one_thousand(match: re.Match[str]) -> str:
    before = match[1] or ""
    counted = re.fullmatch(
        r"(one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|"
        r"(twen|thir|for|fif|six|seven|eigh|nine)ty|hundred) ",
        before,
    )
    return match[0] if counted else f"{before}one thousand"


def _prepare(text: str) -> str:
    """Rewrite the forms that wetext misreads into ones that it reads as people do."""
    for short, long in _PHRASES.items():
        text = re.sub(rf"(?<![\w.]){re.escape(short)}", long, text)
    text = re.sub(r"(?<=\d)(?=[ap]\.m\.)", " ", text)
    text = re.sub(r"\bNo\. ?(?=\d)", "number ", text)
    text = re.sub(r"\bSt\.(?= [A-Z])", "Saint", text)
    text = re.sub(r"\bSt\.", "Street", text)
    text = re.sub(rf"\b({'|'.join(_MONTHS)}|Sept)\.? (?=\d)", lambda match: f"{_MONTHS[match[1][:3]]} ", text)
    text = re.sub(rf"\b({_MONTH}) ([12]\d|3[01]|[1-9])\b(?![.,:]\d)", _day, text)
    text = re.sub(r"([$£€])(\d[\d,]*)\.(\d\d)\b(?! ?(?:[mb]|tr)illion)", _money, text)
    return re.sub(r"\b(\d\d|1\d\d\d|20\d\d)(?<=0)['’]?s\b", _decade, text)


def _day(match: re.Match[str]) -> str:
    day = int(match[2])
    ending = "th" if 11 <= day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
    return f"{match[0]}{ending}"


def _money(match: re.Match[str]) -> str:
    sign, units, subunits = match[1], match[2], int(match[3])
    small = f"{subunits} {_SUBUNITS[sign][subunits != 1]}"
    if not subunits:
        return sign + units
    return f"{sign}{units} and {small}" if units.strip("0,") else small


def _decade(match: re.Match[str]) -> str:
    return re.sub("y$", "ie", _normalizer().normalize(match[1])) + "s"
