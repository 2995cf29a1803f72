"""The unit of work of a build: a pure function from a few clips to their shards."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

from tts_corpus.audio.decode import Samples, decode, resample
from tts_corpus.dataset import columns
from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.configs import Config, plain_row
from tts_corpus.dataset.features import Row, sound_row
from tts_corpus.dataset.manifest import DEFAULT, Shard
from tts_corpus.dataset.parquet import PARTIAL_SUFFIX, ParquetOutput
from tts_corpus.dataset.probing import read_unchanged
from tts_corpus.errors import ClipError, Rejection
from tts_corpus.hashing import has_digest

RECEIPT_SUFFIX = ".receipt"

# The Hub's viewer wants at most 100 rows in a row group. Few bytes keep a group in the processor's cache.
_GROUP_ROWS, _GROUP_BYTES = 100, 4 << 20


@dataclass(frozen=True)
class KnownShard:
    """A whole shard on disk, with what a later build needs to reuse its rows."""

    shard: Shard
    location: Path
    ids: list[str]
    sound_keys: list[str]
    num_frames: list[int]


@dataclass(frozen=True)
class ShardJob:
    """``reusable`` maps a config and a sound key to the file, digest and row that hold those features."""

    folder: Path
    split: str
    number: int
    clips: Sequence[Clip]
    configs: Sequence[Config]
    reusable: dict[tuple[str, str], tuple[tuple[Path, str], int]]


@dataclass
class ShardResult:
    shards: list[KnownShard] = field(default_factory=list)
    computed: list[str] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)


def weight(clip: Clip) -> int:
    """Bytes, counting compressed audio as if it were not: its features are no smaller."""
    return max(clip.size, round(clip.seconds * 44100))


def needs_company(clips: Sequence[Clip]) -> bool:
    """``datasets`` joins up to 1,000 successive batches of one row, and long ones would overflow Arrow."""
    return len(clips) == 1 and weight(clips[0]) > _GROUP_BYTES / 2


def row_groups(clips: Sequence[Clip]) -> Iterator[list[Clip]]:
    """Only the last group can have a single row; ``needs_company`` says why."""
    group: list[Clip] = []
    size = 0
    for clip in clips:
        if len(group) > 1 and (len(group) == _GROUP_ROWS or size + weight(clip) > _GROUP_BYTES):
            yield group
            group, size = [], 0
        group.append(clip)
        size += weight(clip)
    if group:
        yield group


def run_job(job: ShardJob) -> ShardResult:
    """Write one shard for each config. A clip that fails in one config is left out of them all."""
    result, earlier = ShardResult(), _EarlierRows()
    kept: list[Clip] = []
    frames: list[list[int]] = [[] for _ in job.configs]
    with ExitStack() as stack:
        outputs = [
            stack.enter_context(ParquetOutput(job.folder, columns.schema(c.features))) for c in job.configs
        ]
        for group in row_groups(job.clips):
            rows = []
            for clip in group:
                try:
                    rows.append(_rows(job, clip, earlier, result.computed))
                    kept.append(clip)
                except ClipError as error:
                    result.rejected.append(clip.rejection(error.reason, f"{clip.name}: {error.detail}"))
            for place, own in enumerate(zip(*rows, strict=True)):
                outputs[place].write(columns.table(own, job.configs[place].features))
                frames[place] += [row.get("num_frames", 0) for row in own]
        for config, output, lengths in zip(job.configs, outputs, frames, strict=True) if kept else ():
            file = output.finish(f"{config.name}/{job.split}-{job.number:05d}")
            shard = Shard(
                **asdict(file),
                config=config.name,
                split=job.split,
                number=job.number,
                rows=len(kept),
                key=config.key(job.split, job.number, kept),
                recipe_key=config.recipe_key,
            )
            known = KnownShard(
                shard, job.folder / shard.path, [c.id for c in kept], [c.sound_key for c in kept], lengths
            )
            _write_receipt(known)
            result.shards.append(known)
    return result


def read_receipt(path: Path, location: Path) -> KnownShard | None:
    """None for a receipt that a power cut or another release left unreadable: its shard is made again."""
    try:
        record = json.loads(path.read_bytes())
        return KnownShard(Shard(**record.pop("shard")), location, **record)
    except (ValueError, TypeError, KeyError):
        return None


def _write_receipt(known: KnownShard) -> None:
    """Lets the next run keep this shard if this one is killed."""
    record = {**vars(known), "shard": vars(known.shard)}
    del record["location"]
    partial = known.location.with_suffix(f".{os.getpid()}{PARTIAL_SUFFIX}")
    partial.write_text(json.dumps(record))
    partial.replace(known.location.with_suffix(RECEIPT_SUFFIX))


def _rows(job: ShardJob, clip: Clip, earlier: "_EarlierRows", computed: list[str]) -> list[Row]:
    """The clip's row in each config. Its file is read at most once, and decoded only for new features."""
    sources = {
        config.name: earlier.checked(job.reusable.get((config.name, clip.sound_key)))
        for config in job.configs
    }
    missing = [config for config in job.configs if config.recipe and not sources[config.name]]
    data = read_unchanged(clip.path, clip.digest) if missing or DEFAULT in sources else b""
    by_rate: dict[int, Samples] = {}
    if missing:
        samples, rate = decode(data)
        rates = {config.recipe.sample_rate for config in missing if config.recipe}
        by_rate = {wanted: resample(samples, rate, wanted) for wanted in rates}
        computed.append(clip.id)
    rows = []
    for config in job.configs:
        if (recipe := config.recipe) is None:
            rows.append(plain_row(clip, data))
            continue
        source = sources[config.name]
        sound = (
            earlier.row(config, *source)
            if source
            else sound_row(by_rate[recipe.sample_rate], recipe, clip.span)
        )
        rows.append(config.recipe_row(clip, sound, recipe))
    return rows


class _EarlierRows:
    """Reads sound columns from older shards, holding one row group for each config."""

    def __init__(self) -> None:
        self._is_whole = cache(has_digest)
        self._held: dict[str, tuple[Path, range, dict[str, list[object]]]] = {}

    def checked(self, source: tuple[tuple[Path, str], int] | None) -> tuple[Path, int] | None:
        return (source[0][0], source[1]) if source and self._is_whole(source[0]) else None

    def row(self, config: Config, path: Path, row: int) -> Row:
        held = self._held.get(config.name)
        if held is None or held[0] != path or row not in held[1]:
            held = self._held[config.name] = (path, *_read_group(config, path, row))
        return {name: cells[row - held[1].start] for name, cells in held[2].items()}


def _read_group(config: Config, path: Path, row: int) -> tuple[range, dict[str, list[object]]]:
    with pq.ParquetFile(path) as file:
        group, start = 0, 0
        while start + (size := file.metadata.row_group(group).num_rows) <= row:
            group, start = group + 1, start + size
        table = file.read_row_group(group, list(config.sound), use_threads=False)
    cells = {name: columns.split_rows(table[name], config.features[name]) for name in config.sound}
    return range(start, start + size), cells
