"""Leaving out the clips that the user does not want."""

import logging
from collections.abc import Container
from pathlib import Path

from tts_corpus.audio.recipe import Recipe
from tts_corpus.building.clips.lineage import EarlierClips
from tts_corpus.building.clips.renames import bearers
from tts_corpus.building.clips.stage import Stage, each
from tts_corpus.building.clips.table import ClipTable
from tts_corpus.errors import ClipError, OptionError
from tts_corpus.format.arrow import Row
from tts_corpus.options.settings import Settings
from tts_corpus.transcripts.corrections import COLUMNS
from tts_corpus.transcripts.lines import read_lines

# Rejections that are a choice and no fault. --strict lets them pass.
FILTERS = frozenset(
    {"excluded", "limit", "max_frames", "max_seconds", "max_tokens", "min_seconds", "second_microphone"}
)


def without_excluded(
    clips: ClipTable, path: Path | None, earlier: EarlierClips, kept: Container[str]
) -> ClipTable:
    """Each line of ``path`` is an id, then optionally a tab or | and the reason. # starts a comment line.

    The clips ``kept`` stay, even if they are listed.
    """
    if path is None:
        return clips
    lines = {line: line.partition("\t" if "\t" in line else "|") for line in map(str.strip, read_lines(path))}
    if "\t".join(COLUMNS) in lines:
        raise OptionError(f"{path} holds corrected texts as well as exclusions. Give it to --corrections.")
    listed = {*lines, *(name.strip() for name, _, _ in lines.values())}
    known = listed.intersection(clips.values("id")) | {rejection.id for rejection in clips.rejected}
    reasons: dict[str, str] = {}
    for line in filter(None, lines):
        name, _, why = (line, "", "") if line in known else lines[line]
        if name.strip() in known or not line.startswith("#"):
            reasons[name.strip()] = why.strip()
    renamed = bearers(reasons.keys() - known, clips, earlier)
    known.update(renamed.values(), renamed)
    reasons = {clip_id: reasons[name] for clip_id, name in renamed.items()} | reasons
    if strangers := [name for name in reasons if name not in known]:
        logging.getLogger(__name__).warning(
            "%s names %d ids that the transcript lacks, such as %r.", path.name, len(strangers), strangers[0]
        )

    def check(clip: Row) -> None:
        if clip["id"] in reasons and clip["id"] not in kept:
            raise ClipError("excluded", reasons[clip["id"]] or f"listed in {path.name}")

    return Stage("Excluding", ["id"], each(check)).run(clips)


def within_limits(clips: ClipTable, settings: Settings, eos: bool) -> ClipTable:
    """Without the clips that are too long or too short, as far as their headers show."""
    options, first = settings.options, settings.recipes[0]

    def check(clip: Row) -> None:
        seconds, tokens = clip["seconds"], len(clip["symbols"] or ()) + eos
        if options.min_seconds and seconds < options.min_seconds:
            raise ClipError("min_seconds", f"it lasts {seconds:.2f} s, less than {options.min_seconds:g}")
        if options.max_tokens and tokens > options.max_tokens:
            raise ClipError("max_tokens", f"it has {tokens} tokens, more than {options.max_tokens}")
        if first.trim_db is None and clip["span"] is None:
            check_frames(first.num_frames(round(seconds * first.sample_rate)), options.max_frames, first)

    if not (options.min_seconds or options.max_tokens or options.max_frames):
        return clips
    return Stage("Applying limits", ["seconds", "symbols", "span"], each(check)).run(clips)


def check_frames(frames: int, limit: int | None, recipe: Recipe) -> None:
    if limit and frames > limit:
        raise ClipError("max_frames", f"it has {frames} frames of {recipe.name}, more than {limit}")
