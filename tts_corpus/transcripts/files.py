"""Reads one transcript file, with the files that go with it in a Kaldi data folder."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tts_corpus.errors import CorpusError, Rejection
from tts_corpus.transcripts.columns import names_clips
from tts_corpus.transcripts.lines import read_lines
from tts_corpus.transcripts.names import publishable
from tts_corpus.transcripts.recognize import KALDI, recognize
from tts_corpus.transcripts.records import Transcript, Utterance
from tts_corpus.transcripts.rows import read_rows
from tts_corpus.transcripts.table import read_table


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and looking for some among a million of them takes over a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def read_file(path: Path, columns: tuple[str, ...] | None, encoding: str | None) -> Transcript:
    """Read a transcript whose lines name clips. Its ids are not yet unique."""
    if path.name == "wav.scp" and path.with_name("text").is_file():
        path = path.with_name("text")
    if path.name == "text" and path.with_name("wav.scp").is_file():
        return _read_kaldi(path, encoding)
    table = read_table(path, read_lines(path, encoding), width=len(columns) if columns else None)
    layout, columns = recognize(table, columns)
    if not names_clips(columns):
        raise CorpusError(f"{path} has no column of ids or audio paths, only {', '.join(columns)}.")
    if not table.lines:
        raise CorpusError(f"{path} has a header and no lines of data.")
    return Transcript(path, layout, columns, *read_rows(table, columns))


def _read_kaldi(path: Path, encoding: str | None) -> Transcript:
    if path.with_name("segments").is_file():
        raise CorpusError(
            f"{path.with_name('segments')} makes the clips parts of longer recordings. "
            "Cut them into a file each first, as Kaldi's extract-segments does."
        )
    texts, audio = _entries(path, encoding), _entries(path.with_name("wav.scp"), encoding)
    has_speakers = path.with_name("utt2spk").is_file()
    speakers = _entries(path.with_name("utt2spk"), encoding) if has_speakers else {}
    columns = ("id", "audio", "text", "speaker")[: 3 + has_speakers]
    transcript = Transcript(path, KALDI, columns, [], [])
    for name, entries in texts.items():
        files = audio.get(name, [(0, "")])
        for line, text in entries:
            if len({file for _, file in files}) > 1:
                detail = (
                    f"wav.scp gives this id different files on line {files[0][0]} and line {files[-1][0]}"
                )
                transcript.rejected.append(Rejection(line, name, "ambiguous_audio", detail))
            else:
                speaker = speakers.get(name, [(0, "")])[0][1]
                transcript.utterances.append(
                    Utterance(name, line, files[0][1] or None, text, speaker=speaker or None)
                )
    for name, [(line, _), *_] in audio.items():
        if name not in texts:
            detail = f"wav.scp line {line} has no line in text"
            transcript.rejected.append(Rejection(line, publishable(name), "missing_text", detail))
    transcript.utterances.sort(key=lambda utterance: utterance.line)
    return transcript


def _entries(path: Path, encoding: str | None) -> dict[str, list[tuple[int, str]]]:
    """For each id of a Kaldi table, its lines and what follows it there."""
    entries: dict[str, list[tuple[int, str]]] = {}
    for number, line in enumerate(read_lines(path, encoding), 1):
        if fields := line.strip().split(maxsplit=1):
            entries.setdefault(fields[0], []).append((number, "".join(fields[1:])))
    return entries
