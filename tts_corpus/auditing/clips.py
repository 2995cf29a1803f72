"""The clips of a corpus as the audit sees them, and jobs that read their audio."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tts_corpus.audio.decode import Samples, decode, resample
from tts_corpus.audio.storing import naming_stored_clip
from tts_corpus.audio.waveform import ADJUSTED_BY, AS_RECORDED, Adjustment
from tts_corpus.corpus import arrow
from tts_corpus.corpus.columns import CUT_COLUMNS
from tts_corpus.corpus.manifest import DEFAULT
from tts_corpus.corpus.reader import Reader, RowGroup
from tts_corpus.runtime import progress
from tts_corpus.runtime.cache import Memo
from tts_corpus.runtime.errors import ClipError, CorpusError
from tts_corpus.runtime.hashing import digest_bytes
from tts_corpus.runtime.workers import Workers, reuse_freed_memory
from tts_corpus.sources.transcripts.columns import CUT_SCORE
from tts_corpus.text.front_end import FrontEnd, Line

Result = TypeVar("Result")

SPEECH_RATE = 16_000

_BETWEEN_PHONES = "\x1f"
_POOL_SECONDS = 600  # Less audio is done before a pool has started.
_COLUMNS = ("id", "split", "shard", "text", "phones", "speaker", "language", "seconds", "sample_rate")


@dataclass(frozen=True, slots=True)
class AuditedClip:
    """``place`` is the clip's row in the index, and ``row`` that in its shard. A missing text is empty.

    ``letters`` is the text as the corpus's normaliser writes it, where the tokens are letters or the
    normaliser writes out numbers. Otherwise it is the text.

    The audit judges what a trainer gets, so ``seconds`` and all other times are those of the part that the
    ``adjustment`` keeps.
    """

    place: int
    row: int
    id: str
    split: str
    shard: int
    text: str
    joined_phones: str  # One string takes a tenth of the memory of a list.
    speaker: str
    language: str
    recorded_seconds: float
    sample_rate: int
    channels: int
    digest: str
    letters: str
    adjustment: Adjustment = AS_RECORDED

    @property
    def start_seconds(self) -> float:
        """Where the kept part starts in the stored audio."""
        return span[0] if (span := self.adjustment.span) else 0.0

    @property
    def seconds(self) -> float:
        span = self.adjustment.span
        return min(span[1], self.recorded_seconds) - span[0] if span else self.recorded_seconds

    @property
    def gain_db(self) -> float:
        return self.adjustment.gain_db or 0.0

    @property
    def sound_key(self) -> str:
        """All that decides what ``trimmed`` gives."""
        return f"{self.digest}{self.adjustment.span or ''}"

    def trimmed(self, samples: Samples) -> Samples:
        """The gain is left out, so that another --loudness needs nothing to be measured again."""
        return Adjustment(span=self.adjustment.span).apply(samples, self.sample_rate)

    def speech_band(self, samples: Samples) -> Samples:
        """``trimmed``, at the one rate at which both the words and the voice are analysed."""
        return resample(self.trimmed(samples), self.sample_rate, SPEECH_RATE)

    @property
    def phones(self) -> list[str]:
        return self.joined_phones.split(_BETWEEN_PHONES) if self.joined_phones else []

    def with_phones(self, phones: Sequence[str]) -> "AuditedClip":
        return replace(self, joined_phones=_BETWEEN_PHONES.join(phones))


def read_clips(reader: Reader) -> list[AuditedClip]:
    clips: list[AuditedClip] = []
    rows: dict[tuple[str, int], int] = defaultdict(int)
    settings = reader.manifest.settings
    stored = [column.name for column in reader.manifest.columns("default") if column.name == "spoken_text"]
    adjustments = read_adjustments(reader)
    between, nothing = arrow.array([_BETWEEN_PHONES, ""], pa.string())
    for table in reader.index_groups([*_COLUMNS, "channels", "audio_digest", *stored]):
        columns = [
            pc.binary_join(column, between) if name == "phones" else column
            for name, column in zip(table.column_names, table.columns, strict=True)
        ]
        cells = [(c.fill_null(nothing) if c.type == pa.string() else c).to_pylist() for c in columns]
        if settings.language:
            cells[_COLUMNS.index("language")] = [settings.language] * len(table)
        letters = texts = cells[_COLUMNS.index("text")]
        if stored:
            letters = cells.pop()
        elif settings.tokens == "letters":
            lines = [Line(*said) for said in zip(texts, repeat(None), table["language"].to_pylist())]
            with suppress(CorpusError):  # An early corpus is read without its normaliser's extra too.
                written = zip(texts, FrontEnd(settings).letters(lines), strict=True)
                # Equal ones share memory.
                letters = [text if spelled == text else spelled for text, spelled in written]
        for name, split, shard, *rest in zip(*cells, letters, islice(adjustments, len(table)), strict=True):
            clips.append(AuditedClip(len(clips), rows[split, shard], name, split, shard, *rest))
            rows[split, shard] += 1
    return clips


def read_adjustments(reader: Reader) -> Iterator[Adjustment]:
    """Of each clip in the index, as the first recipe's features and the exports have it."""
    recipe = reader.recipe(None)
    if recipe.peak is None and recipe.trim_db is None:
        stored = [column.name for column in reader.manifest.columns(DEFAULT) if column.name in ADJUSTED_BY]
        for table in reader.index_groups(["span", *stored]):
            for row in table.to_pylist():
                adjustment = Adjustment.of(row | {"trim_span": row["span"] or row.get("trim_span")})
                yield AS_RECORDED if adjustment == AS_RECORDED else adjustment
        return
    # What --peak and --trim-db did is known only to the recipe's own rows.
    for shard in reader.shards(recipe.name):
        for table in reader.groups(shard, [column.name for column in CUT_COLUMNS]):
            for start, end, gain in zip(*table.to_pydict().values(), strict=True):
                yield Adjustment(
                    20 * math.log10(gain), (start / recipe.sample_rate, end / recipe.sample_rate)
                )


def cut_scores(reader: Reader) -> NDArray[np.float64] | None:
    """The score that cut gave each clip, or NaN. None for a corpus that has no such scores."""
    types = {column.name: column.dtype for column in reader.manifest.columns(DEFAULT) if not column.axis}
    if types.get(CUT_SCORE) != "float64":
        return None
    cells = (table[CUT_SCORE].to_pylist() for table in reader.index_groups([CUT_SCORE]))
    return np.array(list(chain.from_iterable(cells)), np.float64)


def index_rows(
    reader: Reader, clips: Sequence[AuditedClip], columns: list[str]
) -> Iterator[tuple[AuditedClip, dict[str, Any]]]:
    """Each clip with its cells of the index, a row group at a time."""
    first = 0
    for table in reader.index_groups(columns):
        for clip in clips:
            if 0 <= clip.place - first < len(table):
                yield clip, table.slice(clip.place - first, 1).to_pylist()[0]
        first += len(table)


class CachedResults:
    """A value for each clip. They are saved job by job, so that an interrupted audit resumes."""

    def __init__(self, clips: Sequence[AuditedClip], key: Callable[[AuditedClip], str]) -> None:
        self._keys = {clip.place: key(clip) for clip in clips}
        self._found = Memo("audit").get(self._keys.values())

    def lacks(self, clip: AuditedClip) -> bool:
        return self._keys[clip.place] not in self._found

    def save(self, results: Iterable[tuple[AuditedClip, bytes]]) -> None:
        if new := {self._keys[clip.place]: value for clip, value in results}:
            Memo("audit").put(new)
            self._found.update(new)

    def values(self) -> list[bytes]:
        return [self._found[key] for key in self._keys.values()]


_Job = tuple[RowGroup, list[AuditedClip]]


@dataclass(frozen=True)
class ClipDecoder:
    """Runs a function over clips' samples, a row group to a job. Only their shards are fetched.

    The samples are as they were recorded, since noise shows best in the silence that trimming cuts.
    """

    reader: Reader
    workers: Workers

    def workers_for(self, clips: Sequence[AuditedClip], effort: float = 1) -> Workers:
        """``effort`` is how many times longer the work takes than measuring the clips does."""
        return self.workers.unless(effort * sum(clip.seconds for clip in clips) <= _POOL_SECONDS)

    def map(
        self,
        function: Callable[[AuditedClip, Samples], Result],
        clips: Sequence[AuditedClip],
        title: str,
        effort: float = 1,
    ) -> Iterator[list[tuple[AuditedClip, Result]]]:
        """Yield each job's results, in the order of the index."""
        if not clips:
            return
        with progress.task(title, len(clips)) as advance:
            for results in self.workers_for(clips, effort).map(*self.jobs(function, clips)):
                yield results
                advance(len(results))

    def measure(
        self,
        function: Callable[[AuditedClip, Samples], bytes],
        clips: Sequence[AuditedClip],
        *,
        key: Callable[[AuditedClip], str],
        title: str,
    ) -> tuple[list[bytes], int]:
        """``function`` of each clip, and how many were not cached. ``key`` digests all that decides one."""
        cached = CachedResults(clips, key)
        missing = list(filter(cached.lacks, clips))
        for results in self.map(function, missing, title):
            cached.save(results)
        return cached.values(), len(missing)

    def jobs(
        self, function: Callable[[AuditedClip, Samples], Result], clips: Sequence[AuditedClip]
    ) -> tuple[Callable[[_Job], list[tuple[AuditedClip, Result]]], Iterator[_Job]]:
        """The arguments for ``Workers.map`` or ``Workers.start``."""
        return partial(_run, function), self._jobs(clips)

    def faults(self, clips: Sequence[AuditedClip]) -> dict[int, str]:
        """By place, what is wrong with each of these clips that cannot be decoded."""
        return dict(chain.from_iterable(self.workers_for(clips).map(_faults, self._jobs(clips))))

    def _jobs(self, clips: Sequence[AuditedClip]) -> Iterator[_Job]:
        by_shard: dict[tuple[str, int], dict[int, AuditedClip]] = defaultdict(dict)
        for clip in clips:
            by_shard[clip.split, clip.shard][clip.row] = clip
        for shard in self.reader.shards(DEFAULT):
            if by_row := by_shard.get((shard.split, shard.number)):
                for group in self.reader.layout(shard)[1]:
                    if members := [by_row.pop(row) for row in group.rows if row in by_row]:
                        yield group, members
                if by_row:
                    raise self.reader.damaged(shard)


def _run(function: Callable[[AuditedClip, Samples], Result], job: _Job) -> list[tuple[AuditedClip, Result]]:
    return [(clip, function(clip, samples)) for clip, samples, _ in _decoded(job)]


def _faults(job: _Job) -> list[tuple[int, str]]:
    return [(clip.place, fault) for clip, _, fault in _decoded(job) if fault]


def _decoded(job: _Job) -> Iterator[tuple[AuditedClip, Samples, str | None]]:
    """Each clip with its samples, or with silence and its fault. Release 0.1.0 stored some damaged files."""
    group, clips = job
    reuse_freed_memory()
    cells = group.read(["audio"])["audio"]
    for clip in clips:
        data = cells[clip.row - group.rows.start]["bytes"].as_py()
        if digest_bytes(data) != clip.digest:  # Or a wrong result would be cached under the right key.
            raise group.damaged
        with naming_stored_clip(clip.id):
            try:
                samples, fault = decode(data)[0], None
            except ClipError as error:
                if error.reason == "too_large":  # That may pass, so nothing about the clip must be cached.
                    raise
                samples = np.zeros(round(clip.recorded_seconds * clip.sample_rate), np.float32)
                fault = error.detail
        yield clip, samples, fault
