"""Census: the lengths, speakers and symbols of a built corpus or of a bare transcript."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tts_corpus.dataset.corpus import Corpus
from tts_corpus.dataset.index import frames_column
from tts_corpus.dataset.manifest import MANIFEST
from tts_corpus.errors import CorpusError, OptionError, Rejection
from tts_corpus.text.normalize import normalize_all

_TRANSCRIPT_SUFFIXES = (".csv", ".tsv", ".txt", ".list", ".json", ".jsonl", ".toml", ".data")


@dataclass(frozen=True, kw_only=True)
class Census:
    """``seconds``, ``frames`` and ``tokens`` have an entry for each clip, which is NaN where it is unknown.

    ``symbols`` is the vocabulary in the order of its ids, and ``counts`` says how often each is used.
    ``speakers`` has a name for each clip that has one. ``rejected`` counts a transcript's faults by reason.
    """

    seconds: Sequence[float]
    frames: Sequence[float]
    tokens: Sequence[float]
    speakers: Sequence[str]
    symbols: Sequence[str]
    counts: Sequence[int]
    recipe: str | None = None
    splits: Mapping[str, int] = field(default_factory=dict)
    rejected: Mapping[str, int] = field(default_factory=dict)


def take_census(source: str, *, audio: bool, split: str | None = None, **options: Any) -> Census:
    """``options`` are those of a build. Without ``audio``, a transcript's audio files are not opened."""
    options = {name: value for name, value in options.items() if value is not None}
    path = Path(source).expanduser()
    if path.suffix.startswith(".tfrecord") or (path.is_dir() and any(path.glob("*.tfrecord"))):
        raise OptionError(f"{source} holds TFRecords. Name their --schema: vits, sequence, las or t2t.")
    if (path / MANIFEST).is_file() or not (path.exists() or path.suffix in _TRANSCRIPT_SUFFIXES):
        if other := [name for name in options if name not in ("recipe", "tokens")]:
            flag = other[0].replace("_", "-")
            raise OptionError(f"--{flag} says how to read a transcript, and {source} is already built.")
        return _of_corpus(Corpus(source), split, **options)
    if split:
        raise OptionError("Only a built corpus has splits for --split to choose from.")
    return _of_transcript(source, audio, options)


def _of_corpus(
    corpus: Corpus, split: str | None, recipe: str | None = None, tokens: str | None = None
) -> Census:
    """From the index alone: no shard is opened, or downloaded."""
    recipe, own = recipe or next(iter(corpus.recipes)), corpus._manifest.settings.tokens
    if recipe not in corpus.recipes:
        raise OptionError(f"The corpus has no recipe {recipe!r}. It has: {', '.join(corpus.recipes)}.")
    corpus._shards(recipe, split)  # Raises OptionError that lists the splits.
    if tokens not in (None, own, "letters"):
        raise OptionError(f"The corpus has no {tokens} to count; its tokens are {own or 'absent'}.")
    spelled = tokens not in (None, own)
    frames = frames_column(recipe)
    index = corpus._index(["split", "seconds", "speaker", frames, "text" if spelled else "token_ids"])
    if split:
        index = index.filter(pa.array([name == split for name in index["split"].to_pylist()]))
    symbols: Sequence[str]
    flat: Any
    if spelled:
        vocab = corpus.char_vocab
        texts = normalize_all([text or "" for text in index["text"].to_pylist()], vocab.normalizer)
        symbols, ids = vocab.symbols, [vocab._ids(text) if text else [] for text in texts]
        lengths, flat = list(map(len, ids)), np.array([number for one in ids for number in one], np.int32)
    else:
        column = index["token_ids"].combine_chunks()
        symbols = corpus.vocab.symbols if own else ()
        lengths, flat = np.diff(np.from_dlpack(column.offsets)).tolist(), np.from_dlpack(column.flatten())
    return Census(
        seconds=index["seconds"].to_pylist(),
        frames=index[frames].to_pylist(),
        tokens=[length or np.nan for length in lengths],
        speakers=list(filter(None, index["speaker"].to_pylist())),
        symbols=symbols,
        counts=np.bincount(flat, minlength=len(symbols)).tolist(),
        recipe=recipe,
        splits=Counter(index["split"].to_pylist()),
    )


def _of_transcript(path: str, audio: bool, given: dict[str, Any]) -> Census:
    """By the steps of a build, except that a line without usable audio still counts for its text."""
    from tts_corpus.dataset.catalogue import _clip, open_source
    from tts_corpus.dataset.clip import sift
    from tts_corpus.dataset.numbering import Numbering
    from tts_corpus.dataset.probing import probe_clips
    from tts_corpus.dataset.settings import load_settings
    from tts_corpus.dataset.symbols import spell, text_settings
    from tts_corpus.workers import Workers

    settings = load_settings(path, given)
    options, recipe, source = settings.options, settings.recipes[0], open_source(settings)
    if options.alignments:
        logging.getLogger(__name__).warning(
            "The alignments in %s are not read. Build first, to count their tokens.",
            os.path.relpath(options.alignments),
        )
    found = {each.utterance.id: (each.path, each.name) for each in source.recordings}
    lines = [(split, line) for split, each in source.transcripts.items() for line in each.utterances]
    clips = [_clip(line, split, options.language, *found.get(line.id, ())) for split, line in lines]
    rejected: list[Rejection] = list(source.rejected)
    text = text_settings(clips, options, has_labels=False)
    numbering = Numbering(text, options, None)
    clips = sift(spell(clips, text, rejected), numbering.check, rejected)
    if not clips:
        first = f" Line {rejected[0].line}: {rejected[0].detail}." if rejected else ""
        raise CorpusError(f"{path} has no usable line.{first}")
    symbols = numbering.number(clips, [])[0].get(text.tokens or "", [])
    seconds = {line.id: line.seconds for _, line in lines if line.seconds}
    if audio and found:
        heard = probe_clips([clip for clip in clips if clip.path], None, Workers(), rejected)
        seconds |= {clip.id: clip.seconds for clip in heard}
    frames = {clip: recipe.num_frames(round(length * recipe.sample_rate)) for clip, length in seconds.items()}
    ids = np.frombuffer(b"".join(clip.token_ids for clip in clips), "<i4")
    return Census(
        seconds=[seconds.get(clip.id, np.nan) for clip in clips],
        frames=[frames.get(clip.id, np.nan) for clip in clips],
        tokens=[len(clip.token_ids) // 4 or np.nan for clip in clips],
        speakers=[clip.speaker for clip in clips if clip.speaker],
        symbols=symbols,
        counts=np.bincount(ids, minlength=len(symbols)).tolist(),
        recipe=recipe.name,
        rejected=Counter(one.reason for one in rejected if audio or not one.reason.endswith("_audio")),
    )
