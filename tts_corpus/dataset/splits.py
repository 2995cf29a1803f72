"""Which clips are train, validation and test."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.options import Options
from tts_corpus.errors import CorpusError
from tts_corpus.hashing import digest_bytes

_HELD_OUT = ("validation", "test")


def split_rules(options: Options) -> dict[str, Any]:
    """The options that decide splits, as the manifest keeps them."""
    rules: dict[str, Any] = {}
    for split in _HELD_OUT:
        rules[split] = getattr(options, split)
        rules[f"{split}_pattern"] = getattr(options, f"{split}_pattern")
        rules[f"{split}_speakers"] = sorted(getattr(options, f"{split}_speakers"))
        rules[f"{split}_transcript"] = getattr(options, f"{split}_transcript") is not None
    return {name: rule for name, rule in rules.items() if rule}


def we_choose(rules: Mapping[str, Any]) -> bool:
    return any(split in rules for split in _HELD_OUT)


def assign_splits(
    clips: Sequence[Clip], rules: Mapping[str, Any], earlier: Mapping[str, str]
) -> dict[str, str]:
    """The split of each id. Clips that no rule names keep the split that they have in ``earlier``."""
    splits = {clip.id: clip.split for clip in clips if clip.split != "train"}
    for split in _HELD_OUT:
        for clip in _named(clips, split, rules):
            if splits.setdefault(clip.id, split) != split:
                raise CorpusError(f"{clip.id} fits both validation and test. Make the two rules disjoint.")
        if (
            rules.get(f"{split}_transcript")
            and split not in splits.values()
            and split not in earlier.values()
        ):
            raise CorpusError(
                f"No line of the {split} transcript is usable. Build it alone with --dry-run to see why."
            )
    free = [clip for clip in clips if clip.id not in splits]
    if we_choose(rules):
        splits |= _choose(free, rules, earlier)
    else:
        splits |= {clip.id: earlier.get(clip.id, "train") for clip in free}
    if "train" not in splits.values():
        raise CorpusError(
            f"Holding out so many of {len(clips)} usable clips leaves none to train on. Ask for fewer."
        )
    return splits


def _named(clips: Sequence[Clip], split: str, rules: Mapping[str, Any]) -> list[Clip]:
    if pattern := rules.get(f"{split}_pattern"):
        if not (matching := [clip for clip in clips if pattern in clip.id]):
            raise CorpusError(
                f"No usable clip has {pattern!r} in its id, so {split} would be empty. Ids look like "
                f"{clips[0].id!r}; the pattern is plain text, without wildcards."
            )
        return matching
    if not (wanted := set(rules.get(f"{split}_speakers", ()))):
        return []
    present = {clip.speaker for clip in clips if clip.speaker is not None}
    if absent := sorted(wanted - present):
        some = ", ".join(sorted(present)[:10]) or "none"
        raise CorpusError(f"No usable clip has the {split} speaker {absent[0]!r}. Speakers include: {some}.")
    return [clip for clip in clips if clip.speaker in wanted]


def _choose(clips: list[Clip], rules: Mapping[str, Any], earlier: Mapping[str, str]) -> dict[str, str]:
    """Each group of alike clips draws a number in [0, 1) from its own text, whatever else the corpus holds.

    Validation takes the lowest draws and test the highest, so that asking for one leaves the other alone.
    """
    splits: dict[str, str] = {}
    new: list[tuple[float, list[Clip]]] = []
    torn = []
    for key, group in _alike(clips).items():
        known = sorted(
            {earlier[clip.id] for clip in group if clip.id in earlier}, key=lambda s: (s != "train", s)
        )
        splits.update({clip.id: earlier.get(clip.id, known[0] if known else "train") for clip in group})
        if len(known) > 1:
            torn.append(group[0].id)
        if not known:
            new.append((int(digest_bytes(key.encode())[:13], 16) / 16**13, group))
    if torn:
        logging.getLogger(__name__).warning(
            "Clips keep their split, so %d texts or recordings are now in two, such as that of %s.",
            len(torn),
            torn[0],
        )
    new.sort(key=lambda drawn: drawn[0])
    for split in _HELD_OUT:
        if split in rules:
            ranked = new if split == "validation" else [(1 - draw, group) for draw, group in reversed(new)]
            _hold_out(
                split, rules[split], [item for item in ranked if splits[item[1][0].id] == "train"], splits
            )
    return splits


def _hold_out(
    split: str, share: float, ranked: list[tuple[float, list[Clip]]], splits: dict[str, str]
) -> None:
    size = Counter(splits.values())[split]
    for draw, group in ranked:
        if size + len(group) <= share if isinstance(share, int) else draw < share:
            splits.update({clip.id: split for clip in group})
            size += len(group)
    if size == 0 and ranked:
        group = min(ranked, key=lambda item: len(item[1]))[1]
        splits.update({clip.id: split for clip in group})
        size = len(group)
    if "train" in splits.values() and (size == 0 or (isinstance(share, int) and size != share)):
        logging.getLogger(__name__).warning(
            "%s has %d clips where %s was asked for: clips keep their split, and equal texts stay together.",
            *(split, size, share),
        )


def _alike(clips: list[Clip]) -> dict[str, list[Clip]]:
    """Groups joined by equal text or equal audio, each under the least of its keys."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while (above := parent.setdefault(key, key)) != key:
            parent[key] = key = parent[above]
        return key

    for clip in clips:
        words = clip.text.split() if clip.text else clip.phones
        if words:
            # "1" sorts before "2", so a group with any text draws from a text.
            text = "1" + unicodedata.normalize("NFC", " ".join(words).casefold())
            least, other = sorted((root(text), root("2" + clip.digest)))
            parent[other] = least
    groups = defaultdict(list)
    for clip in clips:
        groups[root("2" + clip.digest)].append(clip)
    return groups
