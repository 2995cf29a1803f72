"""Clip: all that a build knows of one recording, short of its samples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tts_corpus.errors import ClipError, Rejection

if TYPE_CHECKING:
    from tts_corpus.alignment.timing import Timing

# Rejections that are a choice and no fault. --strict lets them pass.
FILTERS = frozenset(
    {"excluded", "limit", "max_frames", "max_seconds", "max_tokens", "min_seconds", "second_microphone"}
)


@dataclass(slots=True)
class Clip:
    """Each stage of a build fills in more. A prompt is a clip without audio."""

    id: str
    line: int
    split: str
    text: str | None
    raw_text: str | None = None
    phones: tuple[str, ...] | None = None
    speaker: str | None = None
    language: str | None = None
    frame_counts: Sequence[int] | None = None
    path: str = ""
    name: str = ""

    digest: str = ""
    size: int = 0
    sample_rate: int = 1
    channels: int = 0
    num_samples: int = 0

    letters: str = ""
    symbols: Sequence[str] = ()
    timing: "Timing | None" = None
    # The path and the digest of each of the user's arrays.
    arrays: dict[str, tuple[str, str]] = field(default_factory=dict)

    # Packed little-endian int32: a list of Python ints takes eight times the memory.
    token_ids: bytes = b""
    char_ids: bytes = b""
    speaker_id: int = 0

    @property
    def seconds(self) -> float:
        return self.num_samples / self.sample_rate

    @property
    def span(self) -> tuple[float, float] | None:
        return self.timing.span if self.timing else None

    @property
    def sound_key(self) -> str:
        """With a recipe, all that the clip's features depend on."""
        return sound_key(self.digest, self.span)

    def rejection(self, reason: str, detail: str) -> Rejection:
        return Rejection(self.line, self.id, reason, detail)


def sound_key(digest: str, span: Sequence[float] | None) -> str:
    return digest if span is None else f"{digest}:{span[0]!r}:{span[1]!r}"


def sift(clips: Iterable[Clip], check: Callable[[Clip], object], rejected: list[Rejection]) -> list[Clip]:
    """The clips for which ``check`` raises no ClipError. The others go to ``rejected``."""
    kept = []
    for clip in clips:
        try:
            check(clip)
        except ClipError as error:
            rejected.append(clip.rejection(error.reason, error.detail))
        else:
            kept.append(clip)
    return kept
