"""Which clips share a shard. Clips stay where they are, so that a small edit rewrites few files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.manifest import SPLITS
from tts_corpus.dataset.shard_job import needs_company, weight

_SHARD_BYTES = 64_000_000
_MAX_SHARD_BYTES = 1_000_000_000
# Shards grow beyond _SHARD_BYTES to stay near this many: the Hub allows 10,000 files in a folder.
_MANY_SHARDS = 2000
_MAX_ROWS = 20_000
_MAX_SMALL_SHARDS = 8

Layout = Mapping[tuple[str, int], Sequence[str]]


@dataclass(frozen=True)
class Part:
    """The clips of the shards, one a config, that have this split and number."""

    split: str
    number: int
    clips: list[Clip]


def plan_parts(clips: Sequence[Clip], earlier: Layout, shard_mb: float | None) -> list[Part]:
    automatic = min(max(_SHARD_BYTES, sum(map(weight, clips)) / _MANY_SHARDS), _MAX_SHARD_BYTES)
    target = shard_mb * 1e6 if shard_mb else automatic
    by_split: dict[str, dict[str, Clip]] = defaultdict(dict)
    for clip in clips:
        by_split[clip.split][clip.id] = clip
    return [part for split in SPLITS for part in _plan_split(split, by_split[split], earlier, target)]


def _plan_split(split: str, unplaced: dict[str, Clip], earlier: Layout, target: float) -> list[Part]:
    numbers = sorted(number for own, number in earlier if own == split)
    parts, loose = [], []
    for number in numbers:
        members = [unplaced.pop(name) for name in earlier[split, number] if name in unplaced]
        if len(members) > 2 and sum(map(weight, members)) > _MAX_SHARD_BYTES * 1.5:  # Its clips have grown.
            loose += members
        elif members:
            parts.append(Part(split, number, members))
    small = [part for part in parts if _fill(part.clips, target) < 0.5 or needs_company(part.clips)]
    if unplaced and len(small) >= _MAX_SMALL_SHARDS:
        merged = {part.number for part in small}
        parts = [part for part in parts if part.number not in merged]
        loose += [clip for part in small for clip in part.clips]

    next_number, size, current = max(numbers, default=-1) + 1, 0, None
    for clip in [*loose, *unplaced.values()]:
        full = size + weight(clip) > target
        if current is None or len(current.clips) == _MAX_ROWS or (full and not needs_company(current.clips)):
            current = Part(split, next_number, [])
            parts.append(current)
            next_number, size = next_number + 1, 0
        current.clips.append(clip)
        size += weight(clip)
    return parts


def _fill(clips: Sequence[Clip], target: float) -> float:
    return max(sum(map(weight, clips)) / target, len(clips) / _MAX_ROWS)
