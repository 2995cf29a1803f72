"""The unit of work of a build: a pure function from a few clips to their shards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from tts_corpus.audio.containers import without_tags
from tts_corpus.audio.decode import Samples, check_flac, decode, load, resample
from tts_corpus.audio.recipe import Recipe
from tts_corpus.audio.splice import Data
from tts_corpus.audio.waveform import ADJUSTED_BY
from tts_corpus.building.shards.plan import WEIGHED_BY, row_groups
from tts_corpus.building.shards.previous import SOUND, EarlierRows, KnownShard, StoredRow, sound_keys
from tts_corpus.clips.clip import AUDIO, Clip
from tts_corpus.corpus import arrow
from tts_corpus.corpus.arrow import Row
from tts_corpus.corpus.columns import Column, features_of, named
from tts_corpus.corpus.manifest import Shard
from tts_corpus.corpus.parquet import ParquetOutput
from tts_corpus.features.keyed import ExtractorError, KeyedExtractor
from tts_corpus.features.mel import MelExtractor, timed_row
from tts_corpus.features.moments import ShardMoments
from tts_corpus.runtime.errors import ClipError, CorpusError, Rejection
from tts_corpus.runtime.hashing import digest_bytes, digest_values
from tts_corpus.runtime.workers import reuse_freed_memory
from tts_corpus.sources.stored import digest_in_pieces

# Raise it whenever the same clips would give other rows, apart from an extractor's columns.
REVISION = 1

_HELD_BYTES, _HELD_SECONDS = 16 << 20, 60

_READ_BY_EVERY_JOB = ("id", "line", "name", *AUDIO, *SOUND, *WEIGHED_BY)


@dataclass(frozen=True)
class Derivation:
    """Makes ``columns`` from a clip's ``reads`` and the cells made so far. It is shown nothing else.

    ``settings`` is all else that ``compute`` depends on. A column of local paths, whose name ends in _path,
    is in no key, so ``reads`` must also have the digests of those files.
    """

    columns: Sequence[Column]
    reads: Sequence[str]
    compute: Callable[[Clip, Row], Row]
    settings: object = None


def derived_durations(recipe: Recipe, clip: Clip, extracted: Row) -> Row:
    return timed_row(recipe, clip.token_ends, clip.span, clip.num_tokens, extracted)


@dataclass(frozen=True)
class Config:
    """The ``copied`` columns come from the table of clips as they are, and ``audio`` from the source."""

    name: str
    copied: Sequence[Column]
    extractor: KeyedExtractor | None = None
    derivations: Sequence[Derivation] = ()

    @cached_property
    def columns(self) -> list[Column]:
        extracted = self.extractor.columns if self.extractor else ()
        return [
            *self.copied,
            *extracted,
            *(column for derivation in self.derivations for column in derivation.columns),
        ]

    @cached_property
    def has_audio(self) -> bool:
        return any(column.dtype == "audio" for column in self.copied)

    @cached_property
    def inputs(self) -> list[str]:
        """Every column of the table of clips that a row is made from."""
        names = [column.in_clip_table for column in self.copied if column.dtype != "audio"]
        names += ["name", "audio_digest"] * self.has_audio + [*SOUND] * bool(self.extractor)
        return list(
            dict.fromkeys([*names, *(name for derivation in self.derivations for name in derivation.reads)])
        )

    def key(self, split: str, number: int, clips: pa.Table) -> str:
        settings = [
            self.extractor and self.extractor.key,
            *(derivation.settings for derivation in self.derivations),
        ]
        head = digest_values(REVISION, self.name, split, number, features_of(self.columns), settings)
        hasher = xxhash.xxh3_128(head.encode())
        for name in self.inputs:
            # A corpus that is neither levelled nor trimmed has the same keys in every release.
            is_idle = name in ADJUSTED_BY and clips[name].null_count == len(clips)
            for part in () if is_idle or name.endswith("_path") else arrow.content(clips[name]):
                hasher.update(part)
        return hasher.hexdigest()


class ClipAudio:
    """A short clip is read and decoded at most once. A long one's samples are streamed from its file.

    ``earlier`` reads its row in an older shard, if it has one, and the source is then left alone.
    Raises ClipError for audio that cannot be read, and CorpusError if it has changed.
    """

    def __init__(self, clip: Clip, earlier: Callable[[], Row | None]) -> None:
        self._clip, self._earlier, self._resampled = clip, earlier, dict[int, Samples]()

    def samples(self, sample_rate: int) -> Samples:
        if sample_rate not in self._resampled and self._is_long and not self._copy:
            self._resampled.clear()
            with _unchanged(self._clip) as data:
                self._resampled[sample_rate] = load(data, sample_rate)
        elif sample_rate not in self._resampled:
            self._resampled[sample_rate] = resample(*self._decoded, sample_rate)
        return self._resampled[sample_rate]

    def check(self) -> None:
        """Decode FLAC even if all its features were copied: release 0.1.0 made some from damaged files."""
        if not (self._resampled or self._copy) and self.stored_bytes.startswith(b"fLaC"):
            check_flac(self.stored_bytes)

    @property
    def _is_long(self) -> bool:
        return bool(self._clip.audio_bytes > _HELD_BYTES or self._clip.seconds > _HELD_SECONDS)

    @cached_property
    def stored_bytes(self) -> bytes:
        return self._copy or self._clip.audio.read_unchanged(self._clip.audio_digest)

    @cached_property
    def _copy(self) -> bytes:
        data: bytes = row["audio"]["bytes"] if (row := self._earlier()) else b""
        return data if data and digest_bytes(data) == self._clip.audio_digest else b""

    @cached_property
    def _decoded(self) -> tuple[Samples, int]:
        return decode(self.stored_bytes)


@contextmanager
def _unchanged(clip: Clip) -> Iterator[Data]:
    reference = clip.audio
    with reference.opened() as source:
        data = without_tags(source) or b""
        if digest_in_pieces(data) != clip.audio_digest:
            raise reference.moved("changed")
        yield data


@dataclass(frozen=True)
class ShardJob:
    """``clips`` has the columns of ``job_inputs``. ``reusable`` says, by config, where their features are.

    ``audio`` says where their audio can be copied from.
    """

    folder: Path
    split: str
    number: int
    clips: pa.Table
    configs: Sequence[Config]
    reusable: Mapping[str, Sequence[StoredRow | None]]
    audio: Sequence[StoredRow | None]


@dataclass
class ShardResult:
    """Clips are named by their place in the job."""

    shards: list[KnownShard] = field(default_factory=list)
    computed: list[int] = field(default_factory=list)
    rejected: dict[int, Rejection] = field(default_factory=dict)


def job_inputs(configs: Sequence[Config]) -> list[str]:
    return [*_READ_BY_EVERY_JOB, *(name for config in configs for name in config.inputs)]


def run_job(job: ShardJob) -> ShardResult:
    """Write one shard for each config. A clip that fails in one config is left out of them all."""
    reuse_freed_memory()
    result, configs = ShardResult(), job.configs
    earlier = {config.name: EarlierRows(config.extractor.columns) for config in configs if config.extractor}
    earlier_audio = EarlierRows(named("audio"))
    reads = [
        *_READ_BY_EVERY_JOB,
        *(name for config in configs for derivation in config.derivations for name in derivation.reads),
    ]
    frames: list[list[int]] = [[] for _ in configs]
    moments = [ShardMoments() for _ in configs]
    with ExitStack() as stack:
        outputs = [
            stack.enter_context(ParquetOutput(job.folder, arrow.schema(config.columns))) for config in configs
        ]
        for start, group in row_groups(job.clips):
            made = {}
            for place, clip in enumerate(Clip.from_table(group, reads), start):
                copied = {name: rows.read(job.reusable[name][place]) for name, rows in earlier.items()}
                stored = partial(earlier_audio.read, job.audio[place])
                try:
                    made[place - start] = make_cells(clip, configs, copied, stored)
                except ClipError as error:
                    result.rejected[place] = rejection(clip, error)
                except ExtractorError as error:
                    raise CorpusError(f"Clip {clip.id!r}: {error}") from error
                result.computed += [place] * (None in copied.values())
            kept = group if len(made) == len(group) else arrow.take(group, list(made))
            for number, rows in enumerate(zip(*made.values(), strict=True)):
                outputs[number].write(table := shard_table(configs[number], kept, rows))
                if isinstance(configs[number].extractor, MelExtractor):
                    moments[number].add_rows(table)
                frames[number] += [row["num_frames"] for row in rows if "num_frames" in row]
        places = [at for at in range(len(job.clips)) if at not in result.rejected]
        kept = arrow.take(job.clips, places) if result.rejected else job.clips
        written = zip(configs, outputs, frames, moments, strict=True)
        for config, output, lengths, sums in written if len(kept) else ():
            shard = Shard(
                **asdict(output.finish(f"{config.name}/{job.split}-{job.number:05d}")),
                config=config.name,
                split=job.split,
                number=job.number,
                rows=len(kept),
                key=config.key(job.split, job.number, kept),
                recipe_key=config.extractor.key if config.extractor else None,
            )
            keys = sound_keys(kept if config.extractor else kept.slice(0, 0))
            result.shards.append(
                KnownShard(shard, job.folder / shard.path, keys, np.array(lengths, np.int32), sums.to_json())
            )
            result.shards[-1].write_receipt()
    return result


def make_cells(
    clip: Clip,
    configs: Sequence[Config],
    copied: Mapping[str, Row | None],
    earlier: Callable[[], Row | None] = lambda: None,
) -> list[Row]:
    """For each config, the cells that the table of clips lacks. Raises ClipError.

    Samples are made only for an extractor whose cells were not ``copied``.
    """
    audio = ClipAudio(clip, earlier)
    rows = []
    for config in configs:
        row: Row = {"audio": {"bytes": audio.stored_bytes, "path": clip.name}} if config.has_audio else {}
        if extractor := config.extractor:
            extracted = copied.get(config.name) or extractor.extract_adjusted(
                audio.samples(extractor.sample_rate), clip.adjustment
            )
            row |= extracted
            for derivation in config.derivations:
                row |= derivation.compute(clip.limited_to(derivation.reads), row)
        rows.append(row)
    if any(config.has_audio for config in configs):
        audio.check()
    return rows


def shard_table(config: Config, clips: pa.Table, made: Sequence[Row]) -> pa.Table:
    """The rows of a shard, in memory."""

    def cells(column: Column) -> pa.Array | pa.ChunkedArray:
        if column.dtype == "audio":
            return arrow.audio_array(row[column.name] for row in made)
        if column in config.copied:
            return clips[column.in_clip_table]
        return arrow.array([row[column.name] for row in made], arrow.arrow_type(column))

    return pa.Table.from_arrays(list(map(cells, config.columns)), schema=arrow.schema(config.columns))


def rejection(clip: Clip, error: ClipError) -> Rejection:
    return Rejection(clip.line, clip.id, error.reason, f"{clip.name}: {error.detail}")
