"""The ids and splits that a build carries on: the output folder's own, or those of a ``base`` corpus."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tts_corpus.dataset.corpus import Corpus
from tts_corpus.dataset.manifest import Manifest


@dataclass(frozen=True)
class Lineage:
    """The corpus whose ids and splits carry on. ``borrowed`` is true for one given as ``base``."""

    manifest: Manifest
    splits: Mapping[str, str]
    borrowed: bool = False


def find_lineage(base: str | None, own: Manifest | None, own_splits: Mapping[str, str]) -> Lineage | None:
    """With both, the base wins, and what the folder has added since is kept wherever it fits."""
    if base is None:
        return Lineage(own, own_splits) if own else None
    corpus = Corpus(base)
    manifest, index = corpus._manifest, corpus._index(["id", "split"]).to_pydict()
    splits = manifest.former_splits | dict(zip(index["id"], index["split"], strict=True))
    if own is None:
        return Lineage(manifest, splits, borrowed=True)
    vocabularies = {
        kind: _longer(manifest.vocabularies.get(kind, []), own.vocabularies.get(kind, []), kind)
        for kind in manifest.vocabularies | own.vocabularies
    }
    speakers = _longer(manifest.speakers, own.speakers, "speakers")
    if own.split_rules == manifest.split_rules:
        splits = {**own_splits, **splits}
    return Lineage(replace(manifest, vocabularies=vocabularies, speakers=speakers), splits, borrowed=True)


def _longer(published: list[str], own: list[str], kind: str) -> list[str]:
    if own[: len(published)] == published:
        return own
    if published[: len(own)] != own:
        logging.getLogger(__name__).warning("This folder's %s are renumbered to follow --base.", kind)
    return published


def continued_splits(
    rules: dict[str, Any], lineage: Lineage | None
) -> tuple[dict[str, Any], Mapping[str, str]]:
    """The rules in force, and the earlier splits that still bind under them."""
    if lineage is None:
        return rules, {}
    if lineage.borrowed and not rules:
        return lineage.manifest.split_rules, lineage.splits
    if rules != lineage.manifest.split_rules:
        return rules, {}
    # A clip that a pattern, a speaker or a transcript no longer names was moved by its owner.
    return rules, {clip: split if split in rules else "train" for clip, split in lineage.splits.items()}
