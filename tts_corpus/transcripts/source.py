"""Transcripts joined with their audio files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tts_corpus.errors import Rejection
from tts_corpus.transcripts.reader import read_transcript
from tts_corpus.transcripts.records import Transcript, Utterance


@dataclass(slots=True)
class Recording:
    """An utterance and its audio: ``path`` is absolute, ``name`` is relative and safe to publish."""

    utterance: Utterance
    path: str
    name: str
    split: str


@dataclass(frozen=True, slots=True)
class Source:
    transcripts: dict[str, Transcript]
    recordings: list[Recording]
    rejected: list[Rejection]


def read_source(
    paths: Mapping[str, Path],
    *,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    audio_dir: Path | None = None,
) -> Source:
    source = Source({s: read_transcript(p, columns, encoding=encoding) for s, p in paths.items()}, [], [])
    for split, transcript in source.transcripts.items():
        folder = Path(audio_dir or transcript.path.parent / "wavs").absolute()
        for utterance in transcript.utterances:
            name = f"{utterance.id}.wav"
            if (folder / name).exists():
                source.recordings.append(Recording(utterance, str(folder / name), f"wavs/{name}", split))
            else:
                source.rejected.append(Rejection(utterance.line, utterance.id, "missing_audio", f"no {name}"))
    return source


def read_prompts(
    path: Path, *, columns: str | Sequence[str] | None = None, encoding: str | None = None
) -> Transcript:
    return read_transcript(path, columns, encoding=encoding)
