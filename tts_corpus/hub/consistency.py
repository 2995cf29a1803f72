"""What must hold within each row, and between the shards, the index and the manifest."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tts_corpus.format import arrow
from tts_corpus.format.index import frames_column
from tts_corpus.format.manifest import DEFAULT, MANIFEST, PROMPTS, Manifest, Shard, StoredFile

_BATCH_ROWS = 32

Rule = tuple[str, NDArray[np.bool_]]


class Consistency:
    """Give it the index before the shards. Without a sound index, the shards are checked each on its own."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._places: dict[tuple[str, int], pa.Table] | None = None

    def faults(self, file: StoredFile, path: Path) -> Iterator[str]:
        with pq.ParquetFile(path, pre_buffer=False) as parquet:
            yield from (
                self._shard_faults(file, parquet) if isinstance(file, Shard) else self._read_index(parquet)
            )

    def manifest_faults(self) -> Iterator[str]:
        manifest = self._manifest
        if len({file.path for file in manifest.files}) < len(manifest.files):
            yield "it lists a shard twice"
        promised = Counter({name: split.clips for name, split in manifest.splits.items()})
        for config in dict.fromkeys([DEFAULT, *manifest.recipes]):
            rows: Counter[str] = Counter()
            for shard in manifest.shards_of(config):
                rows[shard.split] += shard.rows
            if rows != promised:
                yield f"its shards of {config} hold {dict(rows)} clips, but its splits count {dict(promised)}"
            places = [(shard.split, shard.number) for shard in manifest.shards_of(config)]
            if self._places is not None and places != list(self._places):
                yield f"its shards of {config} are not those of the index, in their order"

    def _read_index(self, parquet: pq.ParquetFile) -> Iterator[str]:
        names = ["id", "split", "shard", "speaker", *map(frames_column, self._manifest.recipes)]
        if absent := [name for name in names if name not in parquet.schema_arrow.names]:
            yield f"it has no column {absent[0]}"
            return
        index = parquet.read(names)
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

    def _shard_faults(self, shard: Shard, parquet: pq.ParquetFile) -> Iterator[str]:
        features = self._manifest.features[shard.config]
        if (
            not parquet.schema_arrow.equals(arrow.schema(self._manifest.columns(shard.config)))
            or "id" not in features
        ):
            yield f"its columns are not those that {MANIFEST} gives {shard.config}"
            return
        if parquet.metadata.num_rows != shard.rows:
            yield f"it has {parquet.metadata.num_rows} rows, not {shard.rows}"
        listed = None if shard.config == PROMPTS else (self._places or {}).get((shard.split, shard.number))
        if listed and parquet.read(["id"])["id"].to_pylist() != listed["id"].to_pylist():
            yield "it holds other clips than the index lists for it, so the configs do not line up"
            return
        if shard.config == DEFAULT:
            return
        start = 0
        for group in range(parquet.num_row_groups):
            for batch in parquet.iter_batches(_BATCH_ROWS, [group], use_threads=False):
                own = listed.slice(start, len(batch)) if listed else None
                start += len(batch)
                for broken, holds in self._rules(shard.config, batch, own):
                    if not holds.all():
                        yield f"clip {batch['id'][int(holds.argmin())]}: {broken}"
                        return

    def _rules(self, config: str, batch: pa.RecordBatch, listed: pa.Table | None) -> Iterator[Rule]:
        """Each rule as it reads when broken, and the rows that keep it. Each relies on those before."""
        manifest, features = self._manifest, self._manifest.features[config]
        for name in features:
            yield f"{name} is null", _numbers(batch[name].is_valid())
        lists = [name for name, feature in features.items() if feature["_type"] in ("Sequence", "Array2D")]
        lengths = {name: _numbers(pc.list_value_length(batch[name])) for name in lists}
        for name in lists:
            per_token = name.startswith("token_") or name == "durations"
            per_frame = name.startswith("frame_") or name in ("mel", "pitch", "energy")
            count = "num_tokens" if per_token else "num_frames" if per_frame else None
            if count in features:
                yield f"len({name}) is not {count}", lengths[name] == _numbers(batch[count])
            if features[name]["_type"] == "Array2D":
                width = features[name]["shape"][1]
                widths = _numbers(pc.list_value_length(batch[name].flatten()))
                yield f"{name} is not {width} wide", _in_each_row(widths == width, lengths[name])
        if "mel" in lengths:
            finite = np.isfinite(_numbers(batch["mel"].flatten().flatten()))
            yield "mel is not finite", _in_each_row(finite, lengths["mel"] * features["mel"]["shape"][1])
            if "durations" in lengths:
                frames = _numbers(batch["durations"].flatten())
                yield "a duration is negative", _in_each_row(frames >= 0, lengths["durations"])
                yield "sum(durations) is not len(mel)", _sums(frames, lengths["durations"]) == lengths["mel"]
            if listed and config in manifest.recipes:
                yield (
                    "len(mel) is not that of the index",
                    lengths["mel"] == listed[frames_column(config)].to_numpy(),
                )
        for name, kind in (("token_ids", manifest.settings.tokens), ("char_ids", "letters")):
            if name in lengths:
                ids, size = _numbers(batch[name].flatten()), len(manifest.vocabularies.get(str(kind), ()))
                yield (
                    f"{name} lie outside the vocabulary",
                    _in_each_row((ids >= 0) & (ids < size), lengths[name]),
                )
        if "speaker_id" in features:
            ids = _numbers(batch["speaker_id"])
            yield "speaker_id lies outside the speaker list", (ids >= 0) & (ids < len(manifest.speakers))
            if listed:
                pairs = zip(ids, listed["speaker"].to_pylist(), strict=True)
                named = [not name or name == manifest.speakers[number] for number, name in pairs]
                yield "speaker_id names another speaker", np.array(named)


def _numbers(array: pa.Array) -> NDArray[Any]:
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _sums(values: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    running = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
    return np.asarray(np.diff(running[np.concatenate([[0], np.cumsum(lengths)])]))


def _in_each_row(holds: NDArray[np.bool_], lengths: NDArray[Any]) -> NDArray[np.bool_]:
    return np.ones(len(lengths), bool) if holds.all() else np.equal(_sums(~holds, lengths), 0)
