"""What a library changed in a text, as edits that can be accepted or refused one by one."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

_HAN_AND_KANA = r"\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
# A period goes with its word, or that of an abbreviation would be matched with the one that ends the text.
_TOKEN = re.compile(rf"(?:\d+(?:[.,]\d+)*|(?:[^\W\d_{_HAN_AND_KANA}]|[\u0300-\u036f])+)\.?|\S")
# The time that libraries and difflib take grows faster than the length, so a longer stretch is cut.
_BOUNDED = re.compile(r"\S(?:.{0,400}(?<=\S)(?= |$)|.{0,400}(?<!\d)|.{0,400})")


class Edit(NamedTuple):
    """``text[start:end]`` is said as ``words``."""

    start: int
    end: int
    words: str


def stretches(text: str, left_alone: re.Pattern[str]) -> Iterator[re.Match[str]]:
    """The parts of a text between the matches of ``left_alone``, without spaces at their ends."""
    start = 0
    for end, resume in [*(match.span() for match in left_alone.finditer(text)), (len(text), 0)]:
        yield from _BOUNDED.finditer(text, start, end)
        start = resume


def edits_between(written: str, spoken: str, offset: int = 0, fold: Callable[[str], str] = str) -> list[Edit]:
    """The runs of words and signs that differ. Two that ``fold`` makes equal do not differ."""
    old, new = list(_TOKEN.finditer(written)), list(_TOKEN.finditer(spoken))
    matcher = SequenceMatcher(None, [fold(t[0]) for t in old], [fold(t[0]) for t in new], autojunk=False)
    edits: list[Edit] = []
    for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if kind != "equal":
            start, end = _gap(old, old_from, old_to, len(written))
            words = spoken[slice(*_gap(new, new_from, new_to, len(spoken)))]
            if written[start:end].startswith(" ") and words.startswith(" "):
                start, words = start + 1, words[1:]
            if written[start:end].endswith(" ") and words.endswith(" "):
                end, words = end - 1, words[:-1]
            # The parts of "J.-C." stand or fall together.
            if edits and written[edits[-1].end : start] == "-":
                first = edits.pop()
                start, words = first.start, f"{first.words}-{words}"
            edits.append(Edit(start, end, words))
    return [Edit(offset + start, offset + end, words) for start, end, words in edits]


def _gap(tokens: list[re.Match[str]], first: int, stop: int, length: int) -> tuple[int, int]:
    """The span of ``tokens[first:stop]`` with the spaces around them."""
    return tokens[first - 1].end() if first else 0, tokens[stop].start() if stop < len(tokens) else length


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The text with edits that do not overlap."""
    pieces, done = [], 0
    for start, end, words in sorted(edits):
        pieces += [text[done:start], words]
        done = end
    return "".join([*pieces, text[done:]])


def letters(text: str) -> str:
    """The letters and digits of a text, in lower case."""
    return re.sub(r"[\W_]", "", text.lower())
