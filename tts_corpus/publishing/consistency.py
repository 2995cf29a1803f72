"""What must hold within each row, and between the shards, the index and the manifest.

Each clip must also hold all of its sound and no tags. In a corpus of an earlier release, some may not.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tts_corpus.audio.containers import without_tags
from tts_corpus.audio.decode import check_flac
from tts_corpus.audio.storing import Decoded, examine, glance
from tts_corpus.corpus import arrow
from tts_corpus.corpus.arrow import Row
from tts_corpus.corpus.columns import COLUMNS, COUNTS
from tts_corpus.corpus.index import frames_column, index_columns
from tts_corpus.corpus.manifest import DEFAULT, MANIFEST, PROMPTS, Shard, StoredFile
from tts_corpus.corpus.reader import Reader
from tts_corpus.runtime import progress
from tts_corpus.runtime.errors import ClipError
from tts_corpus.runtime.wording import listed

_BATCH_ROWS = 32

Rule = tuple[str, NDArray[np.bool_]]
_NAMED = 20


class Consistency:
    """Give it the index before the shards. Without a sound index, the shards are checked each on its own."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._manifest = reader, reader.manifest
        self._configs = [
            DEFAULT,
            *(name for name in reader.manifest.features if name not in (DEFAULT, PROMPTS)),
        ]
        self._places: dict[tuple[str, int], pa.Table] | None = None

    def faults(self, file: StoredFile) -> Iterator[str]:
        return self._shard_faults(file) if isinstance(file, Shard) else self._read_index()

    def manifest_faults(self) -> Iterator[str]:
        manifest = self._manifest
        if len({file.path for file in manifest.files}) < len(manifest.files):
            yield "it lists a shard twice"
        promised = Counter({name: split.clips for name, split in manifest.splits.items()})
        for config in self._configs:
            rows: Counter[str] = Counter()
            for shard in manifest.shards_of(config):
                rows[shard.split] += shard.rows
            if rows != promised:
                yield f"its shards of {config} hold {dict(rows)} clips, but its splits count {dict(promised)}"
            places = [(shard.split, shard.number) for shard in manifest.shards_of(config)]
            if self._places is not None and places != list(self._places):
                yield f"its shards of {config} are not those of the index, in their order"

    def _read_index(self) -> Iterator[str]:
        manifest = self._manifest
        counted = [config for config in self._configs if COUNTS["frames"] in manifest.features[config]]
        stored = self._reader.layout(manifest.index)[0].names
        for column in index_columns(manifest.columns(DEFAULT), counted):
            if column.name not in stored:
                yield f"it has no column {column.name}"
                return
        index = self._reader.index(["id", "split", "shard", "speaker", *map(frames_column, counted)])
        if pc.count_distinct(index["id"]).as_py() != len(index):
            yield "an id occurs twice"
        keys = (
            key
            for batch in index.to_batches(10_000)
            for key in zip(batch["split"].to_pylist(), batch["shard"].to_pylist(), strict=True)
        )
        self._places, start = {}, 0
        for place, run in groupby(keys):
            self._places[place] = index.slice(start, sum(1 for _ in run))
            start += len(self._places[place])

    def _shard_faults(self, shard: Shard) -> Iterator[str]:
        schema, groups = self._reader.layout(shard)
        if not schema.equals(arrow.schema(self._manifest.columns(shard.config))) or "id" not in schema.names:
            yield f"its columns are not those that {MANIFEST} gives {shard.config}"
            return
        if (rows := sum(len(group.rows) for group in groups)) != shard.rows:
            yield f"it has {rows} rows, not {shard.rows}"
        listed = None if shard.config == PROMPTS else (self._places or {}).get((shard.split, shard.number))
        ids = (clip for group in self._reader.groups(shard, ["id"]) for clip in group["id"].to_pylist())
        if listed and list(ids) != listed["id"].to_pylist():
            yield "it holds other clips than the index lists for it, so the configs do not line up"
            return
        batches = self._reader.batches(shard, _BATCH_ROWS)
        if shard.config == DEFAULT:  # Its rules are those of speaker_id, so the audio is not read.
            names = [name for name in ("id", "speaker_id") if name in schema.names]
            batches = (batch for group in self._reader.groups(shard, names) for batch in group.to_batches())
        start = 0
        for batch in batches:
            index_rows = listed.slice(start, len(batch)) if listed else None
            start += len(batch)
            for broken, holds in self._rules(shard.config, batch, index_rows):
                if not holds.all():
                    yield f"clip {batch['id'][int(holds.argmin())]}: {broken}"
                    return

    def _rules(self, config: str, batch: pa.RecordBatch, listed: pa.Table | None) -> Iterator[Rule]:
        """Each rule as it reads when broken, and the rows that keep it. Each relies on those before."""
        # What a source says of a clip may be missing.
        columns = [
            column
            for column in self._manifest.columns(config)
            if column.config != DEFAULT and column.name in batch.column_names
        ]
        for column in columns:
            yield f"{column.name} is null", _numbers(batch[column.name].is_valid())
        for column in columns:
            name, values = column.name, batch[column.name]
            sizes = _numbers(pc.list_value_length(values)) if column.axis else np.ones(len(batch), int)
            if (count := COUNTS.get(column.axis)) in batch.column_names:
                yield f"len({name}) is not {count}", sizes == _numbers(batch[count])
            values = values.flatten() if column.axis else values
            if column.width is not None:
                widths = _numbers(pc.list_value_length(values))
                yield f"{name} is not {column.width} wide", _in_each_row(widths == column.width, sizes)
                if name in COLUMNS:  # The user's own arrays may use NaN for a missing value.
                    finite = np.isfinite(_numbers(values.flatten()))
                    yield f"{name} is not finite", _in_each_row(finite, sizes * column.width)
            if name == "codes" and (codec := self._manifest.codecs.get(config)):
                codes = _numbers(values.flatten())
                inside = (codes >= 0) & (codes <= codec.codebook_size - 1)
                yield "codes lie outside their codebook", _in_each_row(inside, sizes * column.width)
            if column.places_in:
                ids, names = _numbers(values), self._reader.names_for(column)
                where = (
                    "lies outside the speaker list"
                    if column.places_in == "speakers"
                    else "lie outside the vocabulary"
                )
                yield f"{name} {where}", _in_each_row((ids >= 0) & (ids < len(names)), sizes)
                if listed and column.places_in == "speakers":
                    pairs = zip(ids, listed["speaker"].to_pylist(), strict=True)
                    yield (
                        f"{name} names another speaker",
                        np.array([not speaker or speaker == names[at] for at, speaker in pairs]),
                    )
        if COUNTS["frames"] in batch.column_names:
            frames = _numbers(batch[COUNTS["frames"]])
            length = next(
                (f"len({column.name})" for column in columns if column.axis == "frames"), COUNTS["frames"]
            )
            if "durations" in batch.column_names:
                counts, sizes = (
                    _numbers(take(batch["durations"])) for take in (pc.list_flatten, pc.list_value_length)
                )
                yield "a duration is negative", _in_each_row(counts >= 0, sizes)
                yield f"sum(durations) is not {length}", _sums(counts, sizes) == frames
            if listed:
                yield f"{length} is not that of the index", frames == listed[frames_column(config)].to_numpy()


def _numbers(array: pa.Array) -> NDArray[Any]:
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _sums(values: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    running = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
    return np.asarray(np.diff(running[np.concatenate([[0], np.cumsum(lengths)])]))


def _in_each_row(holds: NDArray[np.bool_], lengths: NDArray[Any]) -> NDArray[np.bool_]:
    return np.ones(len(lengths), bool) if holds.all() else np.equal(_sums(~holds, lengths), 0)


def audio_faults(reader: Reader, file: StoredFile) -> Iterator[str]:
    """At most one line for a shard of the default config, which names the clips. A rebuild repairs them."""
    if not (isinstance(file, Shard) and file.config == DEFAULT):
        return
    faulty = defaultdict(list)
    stored = reader.layout(file)[0].names
    names = [name for name in ("id", "audio", "seconds", "lone_channel") if name in stored]
    for found in map(_faults, reader.batches(file, _BATCH_ROWS, names)):  # No long clip outlasts its turn.
        for fault, clip_id in found:
            faulty[fault].append(clip_id)
    if faulty:
        yield "; ".join(f"{_named(ids)}: {fault}" for fault, ids in faulty.items())


def first_tagged(reader: Reader) -> str | None:
    """The id of a clip whose audio may hold tags. Only a corpus of an earlier release is read."""
    if reader.manifest.untagged:
        return None
    shards = reader.shards(DEFAULT)
    with progress.task("Looking for tags", sum(shard.rows for shard in shards)) as advance:
        for group in (group for shard in shards for group in reader.groups(shard, ["id", "audio"])):
            for clip in group.to_pylist():
                if without_tags(data := clip["audio"]["bytes"]) is not data:
                    return str(clip["id"])
            advance(len(group))
    return None


def _faults(batch: pa.RecordBatch) -> list[tuple[str, str]]:
    return [(fault, clip["id"]) for clip in batch.to_pylist() if (fault := _fault(clip))]


def _fault(clip: Row) -> str | None:
    data = (clip["audio"] or {}).get("bytes") or b""
    try:
        found = glance(data, None) or examine(data, None)
        check_flac(data)
    except ClipError as error:
        return error.detail
    if found.info.seconds > clip["seconds"] + 1e-6:
        return "cut short, as the audio is longer than the corpus says"
    if isinstance(found, Decoded):
        return "soundfile does not decode the audio whole"
    if found.channel is not None and clip.get("lone_channel") is None:
        return "the features were made from the mean of channels that cancel"
    return None


def _named(ids: list[str]) -> str:
    return f"clip{'s' * (len(ids) > 1)} {listed(ids, _NAMED)}"
