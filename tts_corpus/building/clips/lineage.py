"""The ids and splits that a build carries on: the output folder's own, or those of a ``base`` corpus."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tts_corpus.building.clips.splits import TRAIN, KnownSplits, split_numbers
from tts_corpus.corpus.reader import Reader
from tts_corpus.format.manifest import SPLITS, Manifest


@dataclass(frozen=True)
class Lineage:
    """The corpus whose ids and splits carry on. ``borrowed`` is true for one given as ``base``."""

    manifest: Manifest
    splits: KnownSplits
    borrowed: bool = False


def find_lineage(base: str | None, own: Manifest | None, own_splits: KnownSplits) -> Lineage | None:
    """With both, the base wins, and what the folder has added since is kept wherever it fits."""
    if base is None:
        return Lineage(own, own_splits) if own else None
    reader = Reader(base)
    manifest, index = reader.manifest, reader.index(["id", "split"])
    present = KnownSplits(index["id"], split_numbers(index["split"]))
    splits = present.over(KnownSplits.of(manifest.former_splits))
    if own is None:
        return Lineage(manifest, splits, borrowed=True)
    vocabularies = {
        kind: _longer(manifest.vocabularies.get(kind, []), own.vocabularies.get(kind, []), kind)
        for kind in manifest.vocabularies | own.vocabularies
    }
    speakers = _longer(manifest.speakers, own.speakers, "speakers")
    if own.split_rules == manifest.split_rules:
        splits = splits.over(own_splits)
    return Lineage(replace(manifest, vocabularies=vocabularies, speakers=speakers), splits, borrowed=True)


def _longer(published: list[str], own: list[str], kind: str) -> list[str]:
    if own[: len(published)] == published:
        return own
    if published[: len(own)] != own:
        logging.getLogger(__name__).warning("This folder's %s are renumbered to follow --base.", kind)
    return published


def continued_splits(rules: dict[str, Any], lineage: Lineage | None) -> tuple[dict[str, Any], KnownSplits]:
    """The rules in force, and the earlier splits that still bind under them."""
    if lineage is None:
        return rules, KnownSplits.of({})
    if lineage.borrowed and not rules:
        return lineage.manifest.split_rules, lineage.splits
    if rules != lineage.manifest.split_rules:
        return rules, KnownSplits.of({})
    # A clip that a pattern, a speaker or a transcript no longer names was moved by its owner.
    drawn = np.array([number if split in rules else TRAIN for number, split in enumerate(SPLITS)], np.int8)
    return rules, KnownSplits(lineage.splits.ids, drawn[lineage.splits.splits])
