"""Finding which of a sentence's phones belong to each of its words."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache

from tts_corpus.text.g2p.espeak.voice import Group, unstressed

_VOWELS = "aeiouyæøœɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻ"
_GAP = " "
_DRIFT_PHONES = 50  # How far a sentence may run ahead of its words said alone. It keeps long texts quick.
_NEVER = 1 << 30


def share_out(sentence: list[Group], alone: list[list[Group]]) -> list[list[str]]:
    """Give each phone of the sentence, in order, to one of the words."""
    owners = [index for index, groups in enumerate(alone) for _ in groups]
    expected = [unstressed(group) for groups in alone for group in groups]
    shares: list[list[str]] = [[] for _ in alone]
    if not owners or not sentence:
        return shares
    for kind, first, last, start, end in _stretches(expected, list(map(unstressed, sentence))):
        if kind == "equal":
            for owner, group in zip(owners[first:last], sentence[start:end], strict=True):
                shares[owner] += group
            continue
        wanted = [(phone, owners[at]) for at in range(first, last) for phone in (*expected[at], _GAP)]
        heard = [phone for group in sentence[start:end] for phone in (*group, _GAP)]
        for phone, at in zip(heard, _match(unstressed(heard), [phone for phone, _ in wanted]), strict=True):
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
