"""Leaving out the clips that the user does not want."""

import logging
from pathlib import Path

from tts_corpus.audio.recipe import Recipe
from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.settings import Settings
from tts_corpus.errors import ClipError, Rejection
from tts_corpus.transcripts.lines import read_lines


def without_excluded(clips: list[Clip], path: Path | None, rejected: list[Rejection]) -> list[Clip]:
    """Each line of ``path`` is an id, then optionally a tab or | and the reason. # starts a comment line."""
    if path is None:
        return clips
    ids = {clip.id for clip in clips}
    known = ids | {rejection.id for rejection in rejected}
    reasons: dict[str, str] = {}
    for line in filter(None, map(str.strip, read_lines(path))):
        name, _, why = (line, "", "") if line in known else line.partition("\t" if "\t" in line else "|")
        if name.strip() in known or not line.startswith("#"):
            reasons[name.strip()] = why.strip()
    if strangers := [name for name in reasons if name not in known]:
        logging.getLogger(__name__).warning(
            "%s names %d ids that the transcript lacks, such as %r.", path.name, len(strangers), strangers[0]
        )
    rejected += [
        clip.rejection("excluded", reasons[clip.id] or f"listed in {path.name}")
        for clip in clips
        if clip.id in reasons
    ]
    return [clip for clip in clips if clip.id not in reasons]


def check_size(clip: Clip, settings: Settings, eos: bool) -> None:
    """Raise ClipError for a clip that is too long or too short, as far as its header shows."""
    options, tokens = settings.options, len(clip.symbols) + eos
    if options.min_seconds and clip.seconds < options.min_seconds:
        raise ClipError("min_seconds", f"it lasts {clip.seconds:.2f} s, less than {options.min_seconds:g}")
    if options.max_tokens and tokens > options.max_tokens:
        raise ClipError("max_tokens", f"it has {tokens} tokens, more than {options.max_tokens}")
    first = settings.recipes[0]
    if options.max_frames and first.trim_db is None and clip.span is None:
        frames = first.num_frames(round(clip.seconds * first.sample_rate))
        if frames > options.max_frames:
            raise ClipError("max_frames", too_many_frames(frames, options.max_frames, first))


def too_many_frames(frames: int, limit: int, recipe: Recipe) -> str:
    return f"it has {frames} frames of {recipe.name}, more than {limit}"
