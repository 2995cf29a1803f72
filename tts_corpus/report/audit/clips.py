"""The clips of a corpus as the audit sees them, and jobs that read their audio."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tts_corpus import progress
from tts_corpus.audio.decode import Samples, decode
from tts_corpus.corpus.reader import Reader
from tts_corpus.errors import CorpusError
from tts_corpus.format.manifest import DEFAULT
from tts_corpus.hashing import digest_bytes
from tts_corpus.memo import Memo
from tts_corpus.workers import Workers

Result = TypeVar("Result")

_BETWEEN_PHONES = "\x1f"
_POOL_SECONDS = 600  # Less audio is done before a pool has started.
_COLUMNS = ("id", "split", "shard", "text", "phones", "speaker", "language", "seconds", "sample_rate")


@dataclass(frozen=True, slots=True)
class Clip:
    """``place`` is the clip's row in the index, and ``row`` that in its shard. A missing text is empty."""

    place: int
    row: int
    id: str
    split: str
    shard: int
    text: str
    joined_phones: str  # One string takes a tenth of the memory of a list.
    speaker: str
    language: str
    seconds: float
    sample_rate: int
    channels: int
    digest: str

    @property
    def phones(self) -> list[str]:
        return self.joined_phones.split(_BETWEEN_PHONES) if self.joined_phones else []


def read_clips(corpus: Reader) -> list[Clip]:
    clips: list[Clip] = []
    rows: dict[tuple[str, int], int] = defaultdict(int)
    for table in corpus.index_groups([*_COLUMNS, "channels", "audio_digest"]):
        columns = [
            pc.binary_join(column, _BETWEEN_PHONES) if name == "phones" else column
            for name, column in zip(table.column_names, table.columns, strict=True)
        ]
        cells = [(c.fill_null("") if c.type == pa.string() else c).to_pylist() for c in columns]
        for name, split, shard, *rest in zip(*cells, strict=True):
            clips.append(Clip(len(clips), rows[split, shard], name, split, shard, *rest))
            rows[split, shard] += 1
    return clips


@dataclass(frozen=True)
class Listener:
    """Runs a function over clips' samples, a row group to a job. Only their shards are fetched."""

    corpus: Reader
    workers: Workers

    def map(
        self, function: Callable[[Clip, Samples], Result], clips: Sequence[Clip], title: str
    ) -> Iterator[list[tuple[Clip, Result]]]:
        """Yield each job's results, in the order of the index."""
        if not clips:
            return
        workers = self.workers if sum(clip.seconds for clip in clips) > _POOL_SECONDS else Workers()
        with progress.task(title, len(clips)) as advance:
            for results in workers.map(partial(_run, function), self._jobs(clips)):
                yield results
                advance(len(results))

    def measure(
        self,
        function: Callable[[Clip, Samples], bytes],
        clips: Sequence[Clip],
        *,
        key: Callable[[Clip], str],
        title: str,
    ) -> tuple[list[bytes], int]:
        """``function`` of each clip, and how many were not cached. ``key`` digests all that decides one."""
        memo, keys = Memo("audit"), {clip.place: key(clip) for clip in clips}
        found = memo.get(keys.values())
        missing = [clip for clip in clips if keys[clip.place] not in found]
        for results in self.map(function, missing, title):
            new = {keys[clip.place]: value for clip, value in results}
            memo.put(new)  # Saved job by job, so that an interrupted audit resumes.
            found.update(new)
        return [found[own] for own in keys.values()], len(missing)

    def _jobs(self, clips: Sequence[Clip]) -> Iterator["_Job"]:
        by_shard = defaultdict(list)
        for clip in clips:
            by_shard[clip.split, clip.shard].append(clip)
        for shard in self.corpus.shards(DEFAULT, None):
            if not (own := by_shard.get((shard.split, shard.number))):
                continue
            (path,), damaged = self.corpus.fetch([shard]), self.corpus.damaged(shard)
            try:
                footer = pq.read_metadata(path)
            except (pa.ArrowException, OSError) as error:
                raise damaged from error
            starts = np.cumsum([0, *(footer.row_group(n).num_rows for n in range(footer.num_row_groups))])
            by_group = defaultdict(list)
            for clip in sorted(own, key=lambda clip: clip.row):
                by_group[int(starts.searchsorted(clip.row, "right")) - 1].append(clip)
            for group, members in by_group.items():
                yield _Job(path, group, int(starts[group]), members, damaged)


@dataclass(frozen=True)
class _Job:
    path: Path
    group: int
    first_row: int
    clips: list[Clip]
    damaged: CorpusError


def _run(function: Callable[[Clip, Samples], Result], job: _Job) -> list[tuple[Clip, Result]]:
    try:
        with pq.ParquetFile(job.path) as file:
            cells = file.read_row_group(job.group, ["audio"], use_threads=False)["audio"]
    except (pa.ArrowException, OSError) as error:
        raise job.damaged from error
    results = []
    for clip in job.clips:
        data = cells[clip.row - job.first_row]["bytes"].as_py()
        if digest_bytes(data) != clip.digest:  # Or a wrong result would be cached under the right key.
            raise job.damaged
        results.append((clip, function(clip, decode(data)[0])))
    return results
