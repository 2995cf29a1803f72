"""Spelling out English numbers, money and abbreviations, through wetext.

wetext sees only the stretches that need it. Given whole sentences it is slow, escapes quotes, drops the
punctuation after a date and puts the day before the month, none of which matches a recording.
"""

import re
from collections.abc import Sequence
from functools import cache, partial
from importlib import metadata
from typing import Any

from tts_corpus.runtime.cache import cached_map
from tts_corpus.runtime.extras import require
from tts_corpus.text.edits import edited, edits_between, letters, stretches
from tts_corpus.text.marks import SENTENCE_OPENER
from tts_corpus.text.markup import with_ascii_digits

REVISION = 3  # Raise it when the same wetext would give other words for the same text.

version = cache(metadata.version)  # It parses a file, and ``encode`` asks again for each text.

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
_FRACTIONS = {"½": "a half", "¼": "a quarter", "¾": "three quarters"}
_CURRENCIES = {"₹": "rupee", "₽": "ruble", "¢": "cent"}  # wetext lacks these.

_AMOUNT = r"\d+(?:[.,]\d+)*(?: (?:thousand|[mb]illion|trillion)\b)?"
_YEAR = r"(?:1[1-9]|20)\d\d"
_OPENER = rf"(?:{SENTENCE_OPENER})\b(?!\.)"
# "5 200" may be two numbers, but "5 000" cannot.
_SPACED_THOUSANDS = re.compile(r"(?<![\w.,])(?<!\d )[1-9]\d{0,2}(?=(?: \d{3})* 0\d\d\b)(?: \d{3})+\b(?! \d)")
# Seven digits may also be a range, such as 250-1500 or 987-1066.
_TELEPHONE = re.compile(
    r"(?<![\w$£€.,-])(?:(?:1-)?\d{3}-\d{3}-\d{4}|\d\d[1-9]-(?!\d\d00)\d{4}(?<!-1[0-1]\d\d))\b(?!-)"
)
_INITIALS = r"\b(?:[A-Za-z]\. ?){2,}"
# wetext takes these for a weekday, "number" and "television" wherever they stand.
_ORDINARY_WORDS = (
    r"(?<!\b[Oo]n )(?<!\b[Ll]ast )(?<!\b[Nn]ext )(?<!\b[Ee]very )(?<!\buntil )"
    rf"\b(?:Sun|Sat|Wed|Mon|Tu|Th)\b(?!\.?,? (?:\d\d?(?:st|nd|rd|th)? )?(?:{_MONTH}))"
    r"|\bN[Oo]\.(?! ?[A-Z-]*\d| [a-z])|\bTV\b"
)
_LEFT_ALONE = re.compile(
    rf"""["“”‘\\()\[\]{{}};!?—…*_`~\x00-\x1f]|--+|[,:](?!\d)|(?<!\d)[,:]|\b(?:{_MONTH})\b|{_INITIALS}|"""
    + _ORDINARY_WORDS
)
_UNSPOKEN = re.compile(r"[\d$£€¥%&#@+=°×½¼¾]|\b[A-Z][a-z]{1,4}\.|\b(?:Mr|Mrs|Ms|Dr)\b")


def spell_out(texts: Sequence[str]) -> list[str]:
    """Each text, which has single spaces, with words for its numbers, money and abbreviations."""
    return cached_map(
        _spell_texts,
        texts,
        key=["english", REVISION, release("wetext", "phones")],
        title="Spelling out numbers",
        installed=partial(releases, ["wetext"], "phones"),
    )


def _spell_texts(texts: Sequence[str]) -> list[str]:
    return list(map(_spell_text, texts))


def releases(packages: Sequence[str], extra: str) -> str:
    return ", ".join(f"{package} {release(package, extra)}" for package in packages)


def release(package: str, extra: str) -> str:
    """The version of a package, found without importing it. Raises CorpusError if it is not installed."""
    try:
        return version(package)
    except metadata.PackageNotFoundError:
        return str(require(package, extra))


def disambiguate(text: str) -> str:
    """Settle each form that has two readings by its neighbours, and put signs where libraries seek them."""
    text = re.sub(r"\d", lambda digit: with_ascii_digits(digit[0]), text)
    text = _SPACED_THOUSANDS.sub(lambda number: number[0].replace(" ", ","), text)
    text = _TELEPHONE.sub(_digit_by_digit, text)
    text = re.sub(r"(?<![\w~])~ ?(?=[$£€]?\d)", "about ", text)
    text = re.sub(r"([$£€]\d[\d.,]*)[-–](?=[$£€]\d)", r"\1 to ", text)
    text = re.sub(r"([$£€]\d{1,3})[kK]\b", r"\1,000", text)
    text = re.sub(r"(?<=\d)( ?ft\.? \d\d?) ?in\b", r"\1 inches", text)
    text = re.sub(r"(?<=\d)(?=[ap]\.m\.)", " ", text)
    text = re.sub(r"(?<![\w#])(?:#|№ ?)(?=\d)", "number ", text)
    text = re.sub(r"\b(St|Dr)\.", _street, text)
    text = re.sub(r"\b(Gov|Sen|Rep)\.(?= [A-Z])", _title, text)
    text = re.sub(r"\bRs\.? ?(?=\d)", "₹", text)
    text = re.sub(rf"(?<![\w.,$£€¥₹₽])({_AMOUNT}) ?([$£€¥₹₽])(?! ?\d)", r"\2\1", text)
    text = re.sub(rf"([₹₽]) ?({_AMOUNT})", lambda match: _counted(match[2], _CURRENCIES[match[1]]), text)
    text = re.sub(r"\b(\d+) ?¢", lambda match: _counted(match[1], _CURRENCIES["¢"]), text)
    text = re.sub(r"(?<=\d) ?([½¼¾])", lambda match: f" and {_FRACTIONS[match[1]]}", text)
    text = re.sub(r"\b([2-7])['’′] ?([2-9]|1[01])[\"”″]", r"\1 feet \2 inches", text)
    text = re.sub(r"(?<=\d)(?: ?[×*] ?| x )(?=\d)", " times ", text)
    return re.sub(rf"(?<![\w$£€.,-])({_YEAR})(?: ?- ?|–)({_YEAR}|\d\d)\b(?![-.,]?\d)", _years, text)


def with_ordinal_ending(number: int) -> str:
    ending = "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


@cache
def _normalizer() -> Any:
    return require("wetext", "phones").Normalizer(lang="en", operator="tn")


def _spell_text(text: str) -> str:
    prepared = _prepare(text)
    edits = (
        edit
        for stretch in stretches(prepared, _LEFT_ALONE)
        for edit in edits_between(stretch[0], _spell_stretch(stretch[0]), stretch.start())
        # wetext puts thousands of rare names in capitals, as if they were acronyms.
        if letters(edit.words) != letters(prepared[edit.start : edit.end]) or not edit.words.strip(" .-")
    )
    spelled = edited(prepared, edits)
    # The full stop of a closing abbreviation also ends the sentence.
    return spelled + "." if text.endswith(".") and not spelled.endswith(".") else spelled


def _spell_stretch(stretch: str) -> str:
    if not _UNSPOKEN.search(stretch):
        return stretch
    try:
        spoken: str = _normalizer().normalize(stretch)
    except (AssertionError, RuntimeError, ValueError):
        # Its grammar has no path through some mixtures of digits and signs, so the parts are read apart.
        parts = re.split("( )" if " " in stretch else r"(\d+)", stretch)
        if stretch in parts:
            return stretch
        return re.sub(r"(?<=\w)\0(?=\w)", " ", "\0".join(map(_spell_stretch, parts))).replace("\0", "")
    # wetext leaves out the "one" of "one thousand four hundred".
    if "thousand" not in stretch:
        spoken = re.sub(r"(?:^|(?<=\s))(\w+\W+)?thousand\b", _one_thousand, spoken)
    if "zero" not in stretch:
        spoken = re.sub(r"(?<=teen )zero(?= [a-z])", "oh", spoken)
    if "1000" in stretch:
        spoken = spoken.replace("ten hundred", "one thousand")
    if "day." not in stretch:  # It keeps the period of "Sat." in the middle of a sentence.
        spoken = re.sub(r"(?<=day)\.(?= [a-z])", "", spoken)
    if stretch[0].isupper():
        spoken = spoken[:1].upper() + spoken[1:]
    return spoken


def _street(match: re.Match[str]) -> str:
    """``St.`` and ``Dr.`` are titles before a name, and kinds of road after one."""
    before, after = match.string[max(0, match.start() - 40) : match.start()], match.string[match.end() :]
    address = re.search(r"(?:\b(?:on|down|along|onto|\d+) [A-Z]\w+|\d(?:st|nd|rd|th)) $", before)
    after_name = re.search(r"\b[A-Z]\w+ $", before) and not re.search(r"\b(?:Mount|East|West|Port) $", before)
    ends_sentence = re.match(f" {_OPENER}", after) or (address and after_name and re.match(" [A-Z]", after))
    if match[1] == "Dr":
        if not (after_name and (ends_sentence or re.match(",| [a-z]", after) or (address and not after))):
            return match[0]
    elif re.match(" [A-Z]", after) and not ends_sentence:
        return "Saint"
    return {"St": "Street", "Dr": "Drive"}[match[1]] + ("." if ends_sentence or not after else "")


def _title(match: re.Match[str]) -> str:
    """None of the libraries knows all of these. After a given name, Sen is a surname."""
    is_name = re.search(r"\b[A-Z][a-z]+ $", match.string[max(0, match.start() - 40) : match.start()])
    if is_name or re.match(f" {_OPENER}", match.string[match.end() :]):
        return match[0]
    return {"Gov": "Governor", "Sen": "Senator", "Rep": "Representative"}[match[1]]


def _digit_by_digit(match: re.Match[str]) -> str:
    names = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
    return ", ".join(" ".join(names[int(digit)] for digit in group) for group in match[0].split("-"))


def _counted(amount: str, unit: str) -> str:
    return f"{amount} {unit}{'' if amount == '1' else 's'}"


def _years(match: re.Match[str]) -> str:
    first, last = match[1], match[2]
    return f"{first} to {last}" if int(first[: -len(last)] + last) > int(first) else match[0]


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
    text = re.sub(r"\betc\.(?= [A-Z])", "et cetera.", disambiguate(text))
    text = re.sub(
        r"(?<![\w$£€¥.,])(\d+(?:[.,]\d+)*) ?m\b(?![/²³'’]|\.\w)",
        lambda match: _counted(match[1], "meter"),
        text,
    )
    for short, long in _PHRASES.items():
        text = re.sub(rf"(?<![\w.]){re.escape(short)}", long, text)
    text = re.sub(r"\bDr(?= [A-Z])", "Doctor", text)
    text = re.sub(r"\bNo\. ?(?=\d)", "number ", text)
    text = re.sub(rf"\b({'|'.join(_MONTHS)}|Sept)\.? (?=\d)", lambda match: f"{_MONTHS[match[1][:3]]} ", text)
    text = re.sub(rf"\b({_MONTH}) ([12]\d|3[01]|[1-9])\b(?![.,:]\d)", _day, text)
    text = re.sub(r"([$£€])(\d[\d,]*)\.(\d\d)\b(?! ?(?:[mb]|tr)illion)", _money, text)
    return re.sub(r"\b(\d\d|1\d\d\d|20\d\d)(?<=0)['’]?s\b", _decade, text)


def _day(match: re.Match[str]) -> str:
    return f"{match[1]} {with_ordinal_ending(int(match[2]))}"


def _money(match: re.Match[str]) -> str:
    sign, units, subunits = match[1], match[2], int(match[3])
    small = f"{subunits} {_SUBUNITS[sign][subunits != 1]}"
    if not subunits:
        return sign + units
    return f"{sign}{units} and {small}" if units.strip("0,") else small


def _decade(match: re.Match[str]) -> str:
    return re.sub("y$", "ie", _normalizer().normalize(match[1])) + "s"
