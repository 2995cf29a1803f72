"""From a transcript and its audio to a folder of TextGrids, with the model that made them."""

import json
import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tts_corpus import progress
from tts_corpus.aligning.folder import FAILED, MODEL, Draft, claim_folder, worst_first
from tts_corpus.aligning.jobs import (
    VOICE_CLIPS,
    SpokenClip,
    align_clips,
    by_speaker,
    read_example,
    read_voice,
    training_order,
)
from tts_corpus.aligning.text import aligner_settings, differing_settings, record_of, spoken_clips
from tts_corpus.alignment.aligner import TRAINING_SECONDS, AcousticModel, train
from tts_corpus.alignment.aligner.cepstra import Floats, same_voice
from tts_corpus.alignment.aligner.script import UNKNOWN_SPEECH
from tts_corpus.alignment.aligner.textgrid import file_name
from tts_corpus.alignment.record import RECORD
from tts_corpus.building.clips.intake import Intake, with_audio
from tts_corpus.building.clips.probing import audio_at_hand
from tts_corpus.building.clips.seeking import with_quick_seeks
from tts_corpus.building.clips.stored_tokens import with_stored_lexicon
from tts_corpus.errors import ClipError, CorpusError, OptionError, Rejection
from tts_corpus.options.groups import ReadingOptions, SplitOptions, TextOptions, TokenOptions, WorkerOptions
from tts_corpus.options.settings import Settings, load_settings
from tts_corpus.sources.cells import Scratch
from tts_corpus.text.marks import is_mark
from tts_corpus.workers import Workers, chunks, local_workers

_ENOUGH_SECONDS = 120
_CLIPS_WORTH_A_POOL = 200
_CLIPS_A_JOB = 16
_SHOWN = 5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignSummary:
    """``tokens`` is "phones" or "letters". ``worst`` and ``failures`` are the first few of their files."""

    clips: int
    failed: int
    seconds: float
    tokens: str
    trained: bool
    worst: list[dict[str, Any]]
    failures: list[Rejection]


def align_source(
    source: Any,
    target: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    retrain: bool = False,
    **given: Any,
) -> AlignSummary:
    """Write a TextGrid for each clip into ``target``, or a line of failed.jsonl that says why not.

    The model is ``model`` (a file, or a folder that holds one), else the one that ``target`` has, else a
    new one. ``given`` are the build's options for reading text and audio, and win over corpus.toml.
    Raises CorpusError if no clip could be aligned. ``target`` changes only once the whole run has succeeded.
    """
    folder = Path(target).expanduser()
    if model is not None and retrain:
        raise OptionError("--model reuses a model, and --retrain makes a new one. Keep one.")
    settings = load_settings(
        source, given, (ReadingOptions, TextOptions, TokenOptions, SplitOptions, WorkerOptions)
    )
    with claim_folder(folder) as draft:
        return _align(settings, folder, draft, model, retrain)


def _align(
    settings: Settings, folder: Path, draft: Draft, model: str | os.PathLike[str] | None, retrain: bool
) -> AlignSummary:
    intake, scratch = Intake(settings), Scratch()
    options, table = intake.settings.options, with_quick_seeks(with_audio(intake.read()), scratch)
    text = with_stored_lexicon(aligner_settings(table, options), intake.built, options)
    record = record_of(text)
    saved = None if retrain else _saved_model(model, folder, record)

    jobs = options.jobs or (1 if len(table) < _CLIPS_WORTH_A_POOL else None)
    # One thread here as in the workers, so that sums are made in the same order whatever --jobs is.
    with threadpool_limits(1), local_workers(jobs) as workers, audio_at_hand(table, workers) as table:
        clips, failures = spoken_clips(table, text)
        speakers = by_speaker(clips)
        ready = _reuse(*saved, speakers, workers) if saved else _train(speakers, workers)
        scores = []
        if ready:
            _check_sounds(ready, clips, reused=saved is not None)
            scores = _write_textgrids(ready, clips, draft, workers, failures)
        else:
            for clip in clips:
                try:
                    clip.example()
                except ClipError as error:
                    failures.append(_failure(clip, error))

    scores.sort(key=worst_first)
    failures = intake.in_order(failures)
    if not (ready and scores):
        draft.report_failure(failures)
        first = "".join(f" Line {one.line} ({one.id}): {one.detail}" for one in failures[:1])
        raise CorpusError(f"No clip could be aligned; {folder / FAILED} has the reasons.{first}")
    draft.publish(ready, record, scores, failures)
    seconds = round(sum(row["seconds"] for row in scores), 3)
    return AlignSummary(
        len(scores), len(failures), seconds, record["tokens"], not saved, scores[:_SHOWN], failures[:_SHOWN]
    )


def _saved_model(
    given: str | os.PathLike[str] | None, folder: Path, record: dict[str, Any]
) -> tuple[AcousticModel, bool] | None:
    """The model to reuse, and whether it has been used in this folder before."""
    path = folder / MODEL if given is None else Path(given).expanduser()
    path = path / MODEL if path.is_dir() else path
    if not path.exists():
        if given is None:
            return None
        raise CorpusError(f"There is no model at {path}. Give the {MODEL} that tts-corpus align wrote.")
    model = AcousticModel.load(path)
    if path.name == MODEL and (path.parent / RECORD).exists():
        _check_same_text(path, record)
    if given is None:
        return model, True
    # The folder's copy of the same model also has the speakers that earlier runs added.
    with suppress(CorpusError, FileNotFoundError):
        own = AcousticModel.load(folder / MODEL)
        if np.array_equal(own.means, model.means):
            return own, True
    return model, False


def _check_same_text(model: Path, record: dict[str, Any]) -> None:
    path = model.parent / RECORD
    try:
        earlier = json.loads(path.read_bytes())
        differing = differing_settings(earlier, record)
    except (ValueError, LookupError, TypeError) as error:
        raise CorpusError(f"{path} is damaged. Align again with --retrain.") from error
    if differing:
        was, now = (
            ", ".join(f"{key} {own[key] or 'unset'}" for key in differing) for own in (earlier, record)
        )
        raise OptionError(
            f"{model} was trained with {was}, and this run has {now}. "
            "Give the same options as before, or train a new model with --retrain."
        )
    for key in ("normalizer", "g2p_version"):
        if earlier.get(key) != record[key]:
            _log.warning(
                "%s was %s and is now %s, so old clips may change.", key, earlier.get(key), record[key]
            )


def _voices(speakers: dict[str, list[SpokenClip]], workers: Workers) -> dict[str, Floats]:
    voices = zip(speakers, workers.map(read_voice, speakers.values()), strict=True)
    return {name: voice for name, voice in voices if voice is not None}


def _train(speakers: dict[str, list[SpokenClip]], workers: Workers) -> AcousticModel | None:
    """None if no clip can be aligned."""
    examples, seconds = [], 0.0
    with progress.task("Reading a sample", None) as advance:
        for example in filter(None, workers.map(read_example, training_order(speakers))):
            examples.append(example)
            advance(1)
            if (seconds := seconds + example.features.seconds) >= TRAINING_SECONDS:
                break
    sampled = Counter(example.speaker for example in examples)
    scarce = {name: own for name, own in speakers.items() if sampled[name] < min(len(own), VOICE_CLIPS)}
    return train(examples, speakers=_voices(scarce, workers)) if examples else None


def _reuse(
    model: AcousticModel, used_here: bool, speakers: dict[str, list[SpokenClip]], workers: Workers
) -> AcousticModel:
    """Known speakers keep their statistics, so that their old clips keep their times."""
    unsure = {name: own for name, own in speakers.items() if not (used_here and name in model.speakers)}
    # In another corpus the same name, or the lack of one, may stand for somebody else.
    new = {
        name: voice
        for name, voice in _voices(unsure, workers).items()
        if name not in model.speakers or not same_voice(model.speakers[name], voice)
    }
    return replace(model, speakers={**model.speakers, **new})


def _check_sounds(model: AcousticModel, clips: Sequence[SpokenClip], *, reused: bool) -> None:
    if model.training_seconds < _ENOUGH_SECONDS:
        _log.warning(
            "The model was trained on only %.0f s of audio, so boundaries may be rough. "
            "Train on a few minutes at least%s.",
            model.training_seconds,
            ", with --retrain" if reused else "",
        )
    counts: Counter[str] = Counter()
    for clip in clips:
        counts.update(map(str.lower, clip.symbols) if isinstance(clip.symbols, str) else clip.symbols)
    sounds = [sound for sound, _ in counts.most_common() if not is_mark(sound) and sound != UNKNOWN_SPEECH]
    unknown = [sound for sound in sounds if not model.knows(sound)]
    listed = " ".join(unknown[:20]) + (" ..." if len(unknown) > 20 else "")
    if reused and sum(counts[sound] for sound in unknown) > 0.75 * sum(counts[sound] for sound in sounds):
        raise CorpusError(
            f"The model knows few of this transcript's sounds; it lacks {listed}. "
            "Train a new one, with --retrain and without --model."
        )
    if unknown:
        advice = " --retrain would learn them, and move the times of old clips." if reused else ""
        _log.warning("The model has not learned %s, and aligns them as any speech.%s", listed, advice)


def _write_textgrids(
    model: AcousticModel,
    clips: Sequence[SpokenClip],
    draft: Draft,
    workers: Workers,
    failures: list[Rejection],
) -> list[dict[str, Any]]:
    """Gives the rows of scores.jsonl."""
    scores = []
    jobs = ((model, part) for part in chunks(clips, _CLIPS_A_JOB))
    with progress.task("Aligning", len(clips)) as advance:
        for clip, result in zip(clips, chain.from_iterable(workers.map(align_clips, jobs)), strict=True):
            advance(1)
            name = file_name(clip.id, clip.name)
            try:
                if isinstance(result, ClipError):
                    raise result
                draft.add_textgrid(name, result.textgrid)
            except ClipError as error:
                failures.append(_failure(clip, error))
                continue
            worst = {f"worst_{key}": round(value, 3) for key, value in result.worst._asdict().items()}
            row = {"id": clip.id, "score": round(result.score, 3), **worst}
            row |= {"seconds": round(result.seconds, 3), "file": name}
            scores.append(row | {"text": clip.text, "audio_digest": result.audio_digest})
    return scores


def _failure(clip: SpokenClip, error: ClipError) -> Rejection:
    return Rejection(clip.line, clip.id, error.reason, error.detail)
