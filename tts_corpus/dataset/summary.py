"""What a build tells its caller."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tts_corpus.dataset.clip import FILTERS, Clip
from tts_corpus.dataset.folder import report_failure
from tts_corpus.dataset.settings import Settings
from tts_corpus.errors import CorpusError, Rejection
from tts_corpus.transcripts.source import Source

_PREVIEW_ROWS = 5


@dataclass(frozen=True, kw_only=True)
class BuildSummary:
    """``computed`` counts the clips for which any feature was computed, and ``reused`` the rest.

    After a dry run, ``clips`` counts the lines whose audio was found, and ``preview`` holds the first rows.
    """

    clips: int
    rejected: int
    computed: int = 0
    reused: int = 0
    seconds: float = 0.0
    splits: dict[str, int] = field(default_factory=dict)
    configs: list[str] = field(default_factory=list)
    reasons: dict[str, int]
    first_rejections: list[Rejection]
    layout: str
    columns: list[str]
    preview: list[dict[str, Any]] = field(default_factory=list)


def count_reasons(rejected: Iterable[Rejection]) -> dict[str, int]:
    return dict(Counter(rejection.reason for rejection in rejected).most_common())


def first_of_each_reason(rejected: Iterable[Rejection]) -> list[Rejection]:
    firsts: dict[str, Rejection] = {}
    for rejection in rejected:
        firsts.setdefault(rejection.reason, rejection)
    return list(firsts.values())


def describe(rejection: Rejection) -> str:
    return f"line {rejection.line} ({rejection.id}): {rejection.reason}: {rejection.detail}"


def check_publishable(
    clips: Sequence[Clip], rejected: Sequence[Rejection], settings: Settings, target: Path | None
) -> None:
    """Raise CorpusError if no clip is left, or if the build is strict and a line has a fault."""
    faults = [rejection for rejection in rejected if rejection.reason not in FILTERS]
    if not clips:
        message, shown = f"There is no usable clip in {settings.source}.", rejected
    elif settings.options.strict and faults:
        message, shown = f"--strict is set, and {len(faults)} of the lines have faults.", faults
    else:
        return
    message += "".join(f"\n  {describe(rejection)}" for rejection in first_of_each_reason(shown))
    if target and rejected:
        message += f"\nNothing was built. Every rejection is listed in {report_failure(target, rejected)}."
    raise CorpusError(message)


def summarise(source: Source, rejected: list[Rejection], **figures: Any) -> BuildSummary:
    transcript = source.transcripts["train"]
    return BuildSummary(
        rejected=len(rejected),
        reasons=count_reasons(rejected),
        first_rejections=first_of_each_reason(rejected),
        layout=transcript.layout,
        columns=list(transcript.columns),
        **figures,
    )


def preview(source: Source) -> BuildSummary:
    found = {
        (recording.split, recording.utterance.line, recording.utterance.id): recording.name
        for recording in source.recordings
    }
    rows = []
    for line in source.transcripts["train"].utterances[:_PREVIEW_ROWS]:
        names = ("id", "raw_text", "text", "phones", "speaker", "language", "seconds", "durations")
        cells = {name: getattr(line, name) for name in names if getattr(line, name) is not None}
        rows.append({"line": line.line, **cells, "audio": found.get(("train", line.line, line.id))})
    return summarise(source, source.rejected, clips=len(source.recordings), preview=rows)
