"""Warnings for a rebuild that loses much of what the folder held, as happens when a flag is forgotten."""

import logging
from collections.abc import Mapping, Sequence

from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.manifest import Manifest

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


def warn_of_moves(earlier_splits: Mapping[str, str], clips: Sequence[Clip]) -> None:
    if moved := sum(earlier_splits.get(clip.id, clip.split) != clip.split for clip in clips):
        log.warning("%d clips moved to another split, so scores are not comparable with earlier ones.", moved)
