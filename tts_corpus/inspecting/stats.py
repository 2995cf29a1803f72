"""The lengths, speakers and symbols of a corpus or a transcript: their census, its figures and its plot."""

import io
import logging
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import pyarrow as pa

from tts_corpus.audio.recipe import Recipe
from tts_corpus.audio.waveform import ADJUSTED_BY
from tts_corpus.clips.intake import Intake, with_audio
from tts_corpus.clips.numbering import Numbering
from tts_corpus.clips.probing import with_stored_audio
from tts_corpus.clips.speakers import only_speaker
from tts_corpus.clips.table import ClipTable
from tts_corpus.clips.tokens import spelling, text_settings
from tts_corpus.corpus import arrow
from tts_corpus.corpus.columns import Column, named
from tts_corpus.corpus.corpus import Corpus, reader_of
from tts_corpus.corpus.index import frames_column
from tts_corpus.corpus.manifest import DEFAULT, MANIFEST
from tts_corpus.corpus.reader import Reader
from tts_corpus.options.groups import CountOptions, FigureOptions, ReadingOptions, TextOptions
from tts_corpus.options.keywords import check_keywords, with_keywords
from tts_corpus.options.parsing import as_dataclass
from tts_corpus.options.settings import load_settings
from tts_corpus.runtime.cache import computing_on
from tts_corpus.runtime.errors import CorpusError, OptionError
from tts_corpus.runtime.extras import require
from tts_corpus.runtime.owned import prepared
from tts_corpus.runtime.workers import local_workers
from tts_corpus.sources.hub import Snapshot, is_on_hub
from tts_corpus.sources.transcripts.tree import TRANSCRIPT_SUFFIXES
from tts_corpus.text.front_end import FrontEnd, Line

_DESCRIBED = ("language", "source")

_MOST_LABELS = 100

_BINS = 10

SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# Without a date, the same lengths give the same file.
_UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


@dataclass(frozen=True, kw_only=True)
class Census:
    """``seconds``, ``frames`` and ``tokens`` have an entry for each clip, which is NaN where it is unknown.

    ``symbols`` is the vocabulary in the order of its ids, and ``counts`` says how often each is used.
    ``speakers`` has a name for each clip that has one. ``rejected`` counts a transcript's faults by reason.
    ``columns`` describes each kept column, and the languages and the sources. ``trimmed_seconds`` is the
    total that trimming leaves, if the corpus is trimmed.
    """

    seconds: Sequence[float]
    frames: Sequence[float]
    tokens: Sequence[float]
    speakers: Sequence[str]
    symbols: Sequence[str]
    counts: Sequence[int]
    recipe: str | None = None
    trimmed_seconds: float | None = None
    splits: Mapping[str, int] = field(default_factory=dict)
    rejected: Mapping[str, int] = field(default_factory=dict)
    columns: Mapping[str, Any] = field(default_factory=dict)
    codecs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class Lengths(TypedDict):
    min: int
    mean: float
    p50: int
    p90: int
    p95: int
    p99: int
    max: int
    histogram: list[dict[str, int]]


class CorpusFigures(TypedDict):
    """A figure that cannot be known is None. ``hours`` are those of the ``timed_clips``, before any trimming.

    ``frames`` and ``tokens`` have ``min``, ``mean``, ``p50``, ``p90``, ``p95``, ``p99``, ``max`` and a
    ``histogram``. Of the vocabulary's ``symbols``, ``used_symbols`` occur, and ``rare_symbols`` counts each
    rare one. ``lost`` counts the clips over each limit that was given, and ``rejected`` a transcript's faults
    by reason. Only a trimmed corpus has ``trimmed_hours``, and only one with codes has ``codecs``.
    """

    clips: int
    timed_clips: int
    hours: float | None
    trimmed_hours: NotRequired[float]
    splits: dict[str, int]
    speakers: int
    clips_by_speaker: dict[str, int]
    recipe: str | None
    frames: Lengths | None
    tokens: Lengths | None
    symbols: int
    used_symbols: int
    rare_symbols: dict[str, int]
    lost: dict[str, int | None]
    rejected: dict[str, int]
    columns: dict[str, Any]
    codecs: NotRequired[dict[str, Any]]


@with_keywords(FigureOptions, CountOptions, ReadingOptions, TextOptions)
def stats(source: Any, **options: Any) -> CorpusFigures:
    """Count the clips of a corpus, their lengths and its rare symbols, and return what --json prints.

    ``source`` is a Corpus, a built folder, ``org/name[@version]``, TFRecord files, or anything that ``build``
    takes. Of a built corpus only the index is read. Raises CorpusError.

    >>> figures = stats("out", max_frames=1000)
    >>> figures["clips"], figures["speakers"], figures["lost"]["clips"]
    (20, 2, 0)
    """
    check_keywords(stats, options)
    asked = _take(FigureOptions, options)
    picture = prepared(asked.plot, *SUFFIXES, overwrite=asked.overwrite) if asked.plot else None
    census = take_census(source, audio=True, recipe=asked.recipe, codec=asked.codec, **options)
    limits = {"max_frames": asked.max_frames, "max_tokens": asked.max_tokens}
    if picture:
        picture.write(_plot_lengths(census, picture.path.suffix.lower(), **limits))
    return _summarise(census, rare=asked.rare, **limits)


def _take(group: type, options: dict[str, Any]) -> Any:
    """The options of that group, which are checked and taken out of ``options``."""
    given = {option.name: options.pop(option.name, None) for option in fields(group)}
    return as_dataclass(group, {name: value for name, value in given.items() if value is not None}, "")


def take_census(given: Any, *, audio: bool, **options: Any) -> Census:
    """``options`` are those of ``stats``. Without ``audio``, a transcript's audio files are not opened."""
    if options.get("tokens") not in (None, "letters", "phones"):
        raise OptionError(f"--tokens is {options['tokens']!r}, but must be letters or phones.")
    counted = _take(CountOptions, options)
    options |= {"tokens": counted.tokens, "vocab": counted.vocab, "split": counted.split}
    options = {name: value for name, value in options.items() if value is not None}
    sources = [
        os.fspath(one) if isinstance(one, os.PathLike) else one
        for one in (given if isinstance(given, list | tuple) else [given])
    ]
    if counted.schema:
        from tts_corpus.exporting.tfrecord.scan import scan_tfrecords  # It loads protobuf.

        if other := [name for name in options if name not in ("tokens", "recipe", "vocab")]:
            raise OptionError(f"--{other[0].replace('_', '-')} does not apply to TFRecords.")
        return Census(**vars(scan_tfrecords(sources, counted.schema, **options)))
    split = options.pop("split", None)
    if built := _built_corpus(sources):
        if other := [name for name in options if name not in ("recipe", "codec", "tokens")]:
            flag = other[0].replace("_", "-")
            raise OptionError(
                f"--{flag} says how to read a transcript, and {built.location} is already built."
            )
        return _of_corpus(built, split, **options)
    if "codec" in options:
        raise OptionError("Only a built corpus has codes for --codec to count.")
    if split:
        raise OptionError("Only a built corpus has splits for --split to choose from.")
    return _of_source(sources, audio, options)


def _built_corpus(sources: Sequence[Any]) -> Reader | None:
    """The corpus, if the sources are one that is built."""
    if len(sources) == 1 and isinstance(sources[0], Corpus):
        return reader_of(sources[0])
    if not (sources and isinstance(sources[0], str)):
        return None
    source, path = sources[0], Path(sources[0]).expanduser()
    if path.suffix.startswith(".tfrecord") or (path.is_dir() and any(path.glob("*.tfrecord"))):
        raise OptionError(f"{source} holds TFRecords. Name their --schema: vits, sequence, las or t2t.")
    if is_on_hub(source) and len(sources) == 1 and (built := Snapshot(source).corpus()):
        source = built.location
    is_source = (
        is_on_hub(source)
        or path.exists()
        or path.suffix in (*TRANSCRIPT_SUFFIXES, ".toml", ".parquet", ".gz")
    )
    return Reader(source) if ((path / MANIFEST).is_file() or not is_source) and len(sources) == 1 else None


def _of_corpus(
    reader: Reader,
    split: str | None,
    recipe: str | None = None,
    codec: str | None = None,
    tokens: str | None = None,
) -> Census:
    """From the index alone: no shard is opened, or downloaded."""
    if recipe and codec:
        raise OptionError("--recipe and --codec both choose whose frames are counted. Keep one.")
    codecs, stored = reader.manifest.codecs, reader.manifest.settings.tokens
    recipe = reader.codec(codec) if codec else recipe if recipe in codecs else reader.recipe(recipe).name
    reader.shards(recipe, split)  # Raises OptionError that lists the splits.
    if tokens not in (None, stored, "letters"):
        raise OptionError(f"The corpus has no {tokens} to count; its tokens are {stored or 'absent'}.")
    spelled = tokens not in (None, stored)
    frames = frames_column(recipe)
    described = [
        column for column in reader.manifest.columns(DEFAULT) if column.kept or column.name in _DESCRIBED
    ]
    names = ["split", "seconds", "speaker", "language", frames, "text" if spelled else "token_ids"]
    names += map(frames_column, [reader.recipe(None).name, *codecs])
    names += ["span", *(name for name in ADJUSTED_BY if name in reader.manifest.features[DEFAULT])]
    index = reader.index(list(dict.fromkeys([*names, *(column.name for column in described)])))
    if split:
        index = index.filter(arrow.array([name == split for name in index["split"].to_pylist()], pa.bool_()))
    symbols: Sequence[str]
    flat: Any
    if spelled:
        vocab = reader.char_vocab
        rows = arrow.rows(index.select(["text", "language"]))
        texts = FrontEnd(reader.manifest.settings).letters([Line(**row) for row in rows])
        symbols, ids = vocab.symbols, [vocab._ids(text) if text else [] for text in texts]
        lengths, flat = (
            list(map(len, ids)),
            np.array([number for spelled_ids in ids for number in spelled_ids], np.int32),
        )
    else:
        token_ids = index["token_ids"].combine_chunks()
        symbols = reader.vocab.symbols if stored else ()
        lengths, flat = (
            np.diff(np.from_dlpack(token_ids.offsets)).tolist(),
            np.from_dlpack(token_ids.flatten()),
        )
    return Census(
        seconds=index["seconds"].to_pylist(),
        frames=index[frames].to_pylist(),
        tokens=[length or np.nan for length in lengths],
        speakers=list(filter(None, index["speaker"].to_pylist())),
        symbols=symbols,
        counts=np.bincount(flat, minlength=len(symbols)).tolist(),
        recipe=recipe,
        trimmed_seconds=_trimmed_seconds(index, reader.recipe(None if recipe in codecs else recipe)),
        splits=Counter(index["split"].to_pylist()),
        columns={
            column.name: describe_column(column, index[column.name].to_pylist()) for column in described
        },
        codecs={
            name: asdict(made) | {"frames": sum(index[frames_column(name)].to_pylist())}
            for name, made in codecs.items()
        },
    )


def _trimmed_seconds(index: pa.Table, recipe: Recipe) -> float | None:
    """The index has no spans of --trim-db, so those are told from their frames."""
    for name in ("span", "trim_span"):
        if name in index.column_names and len(edges := arrow.numbers(index[name].combine_chunks().flatten())):
            return float((edges[1::2] - edges[::2]).sum())
    if recipe.trim_db is None:
        return None
    return float(sum(index[frames_column(recipe.name)].to_pylist()) * recipe.hop_length / recipe.sample_rate)


def _of_source(paths: Sequence[Any], audio: bool, given: dict[str, Any]) -> Census:
    """By the stages of a build, except that a line without usable audio still counts for its text."""
    settings = load_settings(paths, given)
    options, recipe = settings.options, settings.recipes[0]
    intake = Intake(settings)
    clips = only_speaker(intake.read(), intake.wanted)
    if options.alignments:
        logging.getLogger(__name__).warning(
            "The alignments in %s are not read. Build first, to count their tokens.",
            options.alignments,
        )
    text = text_settings(clips, intake.with_language(settings), intake.pronunciations.entries)
    numbering = Numbering(text, options, None)
    with local_workers(None) as workers, computing_on(workers):  # They start only for many new texts.
        clips = numbering.checked(spelling(text).run(clips))
    if not clips:
        first = "".join(f" Line {fault.line}: {fault.detail}." for fault in clips.rejected[:1])
        raise CorpusError(f"{' or '.join(map(str, settings.sources))} has no usable line.{first}")
    clips, _, vocabularies, _ = numbering.number(clips, ClipTable.of([]))
    symbols, rejected = vocabularies.get(text.tokens or "", []), clips.rejected
    seconds = np.array([stated or np.nan for stated in clips.values("stated_seconds")])
    if audio and (found := with_audio(clips)):
        heard = with_stored_audio(found)
        seconds[np.isin(clips.rows, heard.rows)], rejected = list(heard.values("seconds")), heard.rejected
    described = [*(column for column in named(*_DESCRIBED) if clips.has(column.name)), *intake.kept]
    counts = np.zeros(len(symbols), np.int64)
    for batch in clips.batches(["token_ids"]) if clips.has("token_ids") else ():
        counts += np.bincount(arrow.numbers(batch[0].combine_chunks().flatten()), minlength=len(symbols))
    return Census(
        seconds=seconds.tolist(),
        frames=[
            recipe.num_frames(round(s * recipe.sample_rate)) if s > 0 else np.nan for s in seconds.tolist()
        ],
        tokens=[length or np.nan for length in clips.values("num_tokens")],
        speakers=list(filter(None, clips.values("speaker"))),
        symbols=symbols,
        counts=counts.tolist(),
        recipe=recipe.name,
        splits=splits if len(splits := Counter(clips.values("split"))) > 1 else {},
        columns={
            column.name: describe_column(column, clips.values(column.in_clip_table)) for column in described
        },
        rejected=Counter(fault.reason for fault in rejected if audio or not fault.reason.endswith("_audio")),
    )


def describe_column(column: Column, cells: Iterable[Any]) -> dict[str, Any]:
    """The clips with no value, then the range of numbers, or the clips of each of the commonest labels."""
    if column.axis:
        return {"type": f"list of {column.dtype}", "missing": sum(cell is None for cell in cells)}
    counts = Counter[Any](
        None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in cells
    )
    found = {"type": column.dtype, "missing": counts.pop(None, 0)}
    if column.dtype in ("string", "bool") or not counts:
        clips = {str(label): number for label, number in counts.most_common(_MOST_LABELS)}
        return found | {"distinct": len(counts), "clips": clips}
    mean = sum(value * number for value, number in counts.items()) / counts.total()
    return found | {"min": min(counts), "mean": mean, "max": max(counts)}


def _summarise(census: Census, *, max_frames: int | None, max_tokens: int | None, rare: int) -> CorpusFigures:
    timed = known(census.seconds)
    used = [(count, symbol) for symbol, count in zip(census.symbols, census.counts, strict=True) if count]
    figures: CorpusFigures = {
        "clips": len(census.tokens),
        "timed_clips": len(timed),
        "hours": float(timed.sum()) / 3600 if len(timed) else None,
        "splits": dict(census.splits),
        "speakers": len(set(census.speakers)),
        "clips_by_speaker": dict(Counter(census.speakers).most_common()),
        "recipe": census.recipe,
        "frames": _spread(census.frames),
        "tokens": _spread(census.tokens),
        "symbols": len(census.symbols),
        "used_symbols": len(used),
        "rare_symbols": {symbol: count for count, symbol in sorted(used) if count < rare},
        "lost": _lost(census, max_frames, max_tokens),
        "rejected": dict(census.rejected),
        "columns": dict(census.columns),
    }
    if census.trimmed_seconds is not None:
        figures["trimmed_hours"] = census.trimmed_seconds / 3600
    if census.codecs:
        figures["codecs"] = dict(census.codecs)
    return figures


def known(values: Sequence[float]) -> Any:
    array = np.asarray(values, float)
    return array[~np.isnan(array)]


def bin_edges(lengths: Any, bins: int) -> Any:
    """At most ``bins`` ranges that each hold equally many whole numbers."""
    least, most = int(lengths.min()), int(lengths.max())
    step = -(-(most - least + 1) // bins)
    return np.arange(least, most + step + 1, step)


def _spread(values: Sequence[float]) -> Lengths | None:
    lengths = known(values)
    if not len(lengths):
        return None
    edges = bin_edges(lengths, _BINS).tolist()
    clips = np.histogram(lengths, edges)[0].tolist()
    # Each is a real clip's length, so that it serves as a limit which keeps at least that share.
    p50, p90, p95, p99 = map(int, np.percentile(lengths, (50, 90, 95, 99), method="inverted_cdf"))
    return {
        "min": int(lengths.min()),
        "mean": float(lengths.mean()),
        "p50": p50,
        "p90": p90,
        "p95": p95,
        "p99": p99,
        "max": int(lengths.max()),
        "histogram": [
            {"from": low, "to": high - 1, "clips": count}
            for low, high, count in zip(edges, edges[1:], clips, strict=False)
        ],
    }


def _lost(census: Census, max_frames: int | None, max_tokens: int | None) -> dict[str, int | None]:
    """Clips over each limit, and over either; None for a limit on lengths that are all unknown."""
    lost: dict[str, int | None] = {}
    either = np.zeros(len(census.tokens), bool)
    for name, lengths, limit in (
        ("max_frames", census.frames, max_frames),
        ("max_tokens", census.tokens, max_tokens),
    ):
        if limit is not None:
            over = np.asarray(lengths, float) > limit
            lost[name] = int(over.sum()) if len(known(lengths)) else None
            either |= over
    return {**lost, "clips": int(either.sum())} if lost else {}


def _plot_lengths(census: Census, suffix: str, *, max_frames: int | None, max_tokens: int | None) -> bytes:
    """The picture, in the format that one of SUFFIXES names."""
    # A figure made without pyplot never looks for a display.
    figure = require("matplotlib.figure", "report").Figure(figsize=(10, 4))
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.13, top=0.96)  # Automatic layout draws twice.
    panels = (("Frames", census.frames, max_frames), ("Tokens", census.tokens, max_tokens))
    for axes, (unit, values, limit) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.set(xlabel=f"{unit} per clip", ylabel="Clips")
        if not len(lengths := known(values)):
            axes.text(0.5, 0.5, "Not known", ha="center", transform=axes.transAxes)
            continue
        axes.stairs(*np.histogram(lengths, bin_edges(lengths, 40) - 0.5), fill=True, color="#3b6ea5")
        axes.locator_params(integer=True)
        if limit is not None:
            axes.axvline(limit + 0.5, color="#b23a2f", label=f"{(lengths > limit).sum():,} over {limit:,}")
            axes.legend(loc="upper right")
    with require("matplotlib", "report").rc_context({"svg.hashsalt": "tts-corpus"}):
        figure.savefig(picture := io.BytesIO(), format=suffix[1:], dpi=120, metadata=_UNDATED.get(suffix))
    return picture.getvalue()
