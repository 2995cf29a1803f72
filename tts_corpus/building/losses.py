"""Warnings for a rebuild that loses much of what the folder held, as happens when a flag is forgotten."""

import logging

from tts_corpus.building.clips.catalogue import Selection
from tts_corpus.building.clips.splits import UNKNOWN, KnownSplits
from tts_corpus.format.manifest import Manifest

log = logging.getLogger(__name__)


def warn_of_losses(before: Manifest, after: Manifest) -> None:
    lost = [f"the config {name}" for name in before.features if name not in after.features]
    shared = [name for name in before.features if name in after.features]
    gone = (
        column for name in shared for column in before.features[name] if column not in after.features[name]
    )
    lost += [f"the column {column}" for column in dict.fromkeys(gone)]
    old, new = (sum(split.clips for split in manifest.splits.values()) for manifest in (before, after))
    if new < old / 2:
        lost.append(f"{old - new} of its {old} clips")
    if before.settings.tokens not in (None, after.settings.tokens):
        lost.append(f"its token ids, which counted {before.settings.tokens}")
    if lost:
        log.warning(
            "The corpus has lost %s. Options are not remembered; keep them in corpus.toml.", ", ".join(lost)
        )


def warn_of_moves(earlier: KnownSplits, selection: Selection) -> None:
    before = earlier.find(selection.clips.column("id"))
    if moved := int(((before != UNKNOWN) & (before != selection.splits)).sum()):
        log.warning("%d clips moved to another split, so scores are not comparable with earlier ones.", moved)
