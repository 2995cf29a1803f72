"""Giving clips the times of their tokens, from alignment files or from the source's own durations."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from tts_corpus.alignment.labels import read_frame_counts, read_intervals, split_syllables
from tts_corpus.alignment.record import AlignedInputs
from tts_corpus.alignment.timing import Timing
from tts_corpus.audio.recipe import Recipe
from tts_corpus.building.clips.sidecars import Sidecars
from tts_corpus.building.clips.spelling import SYMBOLS
from tts_corpus.building.clips.stage import Stage, each
from tts_corpus.building.clips.table import ClipTable
from tts_corpus.errors import ClipError, CorpusError
from tts_corpus.format.arrow import Row
from tts_corpus.options.settings import Settings
from tts_corpus.text.front_end import TextSettings
from tts_corpus.workers import Workers

_TIMES = pa.list_(pa.float64())


@dataclass(frozen=True)
class TimingRules:
    """Frame counts are frames of ``recipe``, unless ``hop_seconds`` says otherwise."""

    recipe: Recipe
    hop_seconds: float | None = None
    eos: bool = False
    trim_pauses: bool = False
    drop_empty_tokens: bool = False

    def timing(self, given: Path | Sequence[int], symbols: Sequence[str] | None, seconds: float) -> Timing:
        """The times of ``symbols``, which lack the end token, in a clip so long. Raises ClipError."""
        if isinstance(given, Path) and given.suffix.lower() != ".npy":
            labels = read_intervals(given)
            timing = Timing.from_intervals(
                labels, None if split_syllables(labels, symbols or ()) else symbols
            )
        else:
            counts = read_frame_counts(given) if isinstance(given, Path) else list(given)
            if self.eos and symbols and len(counts) == len(symbols) + 1:
                counts[-2:] = [sum(counts[-2:])]
            hop = self.hop_seconds or self.recipe.hop_length / self.recipe.sample_rate
            timing = Timing.from_frames(symbols or (), counts, hop)
        timing.check_end(seconds, self.recipe)
        if self.trim_pauses:
            timing = timing.without_edge_pauses()
        return timing.without_empty_tokens() if self.drop_empty_tokens else timing

    def of_clip(self, clip: Row) -> Row:
        """``written_durations`` are the source's own, where they still describe the tokens."""
        path, counts = clip["alignment_path"], clip["frame_counts"]
        if not path and (counts is None or not len(counts)):
            raise ClipError("missing_alignment", "this line has no durations, and others do")
        timing = self.timing(
            Path(path) if path else counts.tolist(), clip["symbols"] or None, clip["seconds"]
        )
        outdated = path or timing.span or len(timing.tokens) + self.eos < len(counts)
        return {
            "symbols": timing.tokens,
            "phones": timing.tokens,
            "token_ends": timing.ends,
            "span": timing.span,
            "written_durations": None if outdated else counts,
        }


def with_timings(
    clips: ClipTable, files: Sidecars | None, text: TextSettings, settings: Settings, workers: Workers
) -> ClipTable:
    """Each clip's ``symbols`` become the timed ones, with pauses. A clip with none takes the labels."""
    options = settings.options
    listed = clips.has("frame_counts")
    if listed and not files and clips.has("phones") and (options.g2p or text.tokens == "letters"):
        logging.getLogger(__name__).warning(
            "No durations are stored: the transcript's belong to its own phones, not these tokens."
        )
        listed = False
    if not (files or listed):
        if clips and (options.trim_pauses or options.drop_empty_tokens):
            raise CorpusError("--trim-pauses and --drop-empty-tokens need durations. Give --alignments.")
        return clips
    aligned = AlignedInputs()
    if files:
        clips = _finding_alignments(files, aligned, labels_are_tokens=not text.marks).run(clips)
    rules = TimingRules(
        settings.recipes[0], options.duration_hop, text.eos, options.trim_pauses, options.drop_empty_tokens
    )
    reads = ["alignment_path", "frame_counts", "symbols", "seconds"]
    writes = {
        "symbols": SYMBOLS,
        "token_ends": _TIMES,
        "span": _TIMES,
        "written_durations": pa.list_(pa.int32()),
    }
    writes |= {"phones": SYMBOLS} if text.tokens == "phones" else {}
    stage = Stage("Reading durations", reads, each(rules.of_clip), writes, slow=True, parallel=True)
    clips = stage.run(clips, workers)
    aligned.check_unchanged()
    return clips


def _finding_alignments(files: Sidecars, aligned: AlignedInputs, *, labels_are_tokens: bool) -> Stage:
    def find(clip: Row) -> Row:
        path = files.find(clip["id"], clip["name"])
        aligned.check(path, clip["text"], clip["audio_digest"], labels_are_tokens=labels_are_tokens)
        return {"alignment_path": str(path)}

    reads = ["id", "name", "text", "audio_digest"]
    return Stage("Finding alignments", reads, each(find), {"alignment_path": pa.string()})
