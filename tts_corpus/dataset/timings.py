"""Giving clips their token times, from alignment files or from the transcript's durations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tts_corpus import progress
from tts_corpus.alignment.labels import read_frame_counts, read_intervals
from tts_corpus.alignment.timing import Timing
from tts_corpus.audio.recipe import Recipe
from tts_corpus.dataset.clip import Clip, sift
from tts_corpus.dataset.probing import chunks
from tts_corpus.dataset.sidecars import Sidecars
from tts_corpus.errors import ClipError, Rejection
from tts_corpus.workers import Workers

Given = Path | Sequence[int] | None


@dataclass(frozen=True)
class TimingRules:
    """Frame counts are frames of ``recipe``, unless ``hop_seconds`` says otherwise."""

    recipe: Recipe
    hop_seconds: float | None = None
    eos: bool = False
    trim_pauses: bool = False
    drop_empty_tokens: bool = False

    def timing(self, given: Given, symbols: Sequence[str] | None, seconds: float) -> Timing:
        """The times of ``symbols``, which lack the end token, in a clip so long. Raises ClipError."""
        if given is None:
            raise ClipError("missing_alignment", "this line has no durations, and others do")
        if isinstance(given, Path) and given.suffix.lower() != ".npy":
            timing = Timing.from_intervals(read_intervals(given), symbols)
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

    def timings(self, jobs: Sequence[tuple[Given, Sequence[str] | None, float]]) -> list[Timing | ClipError]:
        results: list[Timing | ClipError] = []
        for job in jobs:
            try:
                results.append(self.timing(*job))
            except ClipError as error:
                results.append(error)
        return results


def attach_timings(
    clips: list[Clip], files: Sidecars | None, rules: TimingRules, workers: Workers, rejected: list[Rejection]
) -> list[Clip]:
    """Set each clip's timing, and its symbols to the timed ones. A clip with none takes the file's labels."""
    given: dict[str, Given] = {}

    def find(clip: Clip) -> None:
        given[clip.id] = files.find(clip.id, clip.name) if files else clip.frame_counts or None

    clips = sift(clips, find, rejected)
    jobs = ([(given[clip.id], clip.symbols or None, clip.seconds) for clip in part] for part in chunks(clips))
    kept = []
    with progress.task("Reading durations", len(clips)) as advance:
        for part, results in zip(chunks(clips), workers.map(rules.timings, jobs), strict=True):
            for clip, result in zip(part, results, strict=True):
                if isinstance(result, ClipError):
                    rejected.append(clip.rejection(result.reason, result.detail))
                else:
                    clip.timing, clip.symbols = result, result.tokens
                    if files or len(result.tokens) + rules.eos < len(clip.frame_counts or ()) or result.span:
                        clip.frame_counts = None  # They no longer describe these tokens.
                    kept.append(clip)
            advance(len(part))
    return kept
