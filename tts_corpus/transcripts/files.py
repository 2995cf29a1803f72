"""Reads one transcript file, with the files that go with it in a Kaldi data folder."""

import sys
from collections.abc import Iterator
from pathlib import Path

from tts_corpus.errors import CorpusError, Rejection
from tts_corpus.transcripts.columns import names_clips
from tts_corpus.transcripts.lines import iter_lines
from tts_corpus.transcripts.names import publishable
from tts_corpus.transcripts.recognize import KALDI, recognize
from tts_corpus.transcripts.records import Reading, Transcript, Utterance
from tts_corpus.transcripts.rows import read_rows
from tts_corpus.transcripts.table import read_table


def read_file(path: Path, reading: Reading) -> Transcript:
    """Read a transcript whose lines name clips. Its ids are not yet unique."""
    if path.name == "wav.scp" and path.with_name("text").is_file():
        path = path.with_name("text")
    if path.name == "text" and path.with_name("wav.scp").is_file():
        return _read_kaldi(path, reading)
    table = read_table(path, iter_lines(path, reading.encoding), reading.columns, reading.hold)
    layout, columns = recognize(table, reading.columns)
    if not names_clips(columns):
        raise CorpusError(f"{path} has no column of ids or audio paths, only {', '.join(columns)}.")
    if not table.lines:
        raise CorpusError(f"{path} has a header and no lines of data.")
    rejected: list[Rejection] = []
    return Transcript(path, layout, columns, reading.hold(read_rows(table, columns, rejected)), rejected)


def _read_kaldi(path: Path, reading: Reading) -> Transcript:
    if path.with_name("segments").is_file():
        raise CorpusError(
            f"{path.with_name('segments')} makes the clips parts of longer recordings. "
            "Cut them into a file each first, as Kaldi's extract-segments does."
        )
    columns = ("id", "audio", "text", "speaker")[: 3 + path.with_name("utt2spk").is_file()]
    rejected: list[Rejection] = []
    return Transcript(path, KALDI, columns, reading.hold(_join(path, reading.encoding, rejected)), rejected)


def _join(path: Path, encoding: str | None, rejected: list[Rejection]) -> Iterator[Utterance]:
    def entries(name: str) -> Iterator[tuple[int, str, str]]:
        """The line, the id and the rest, for each entry of a Kaldi table."""
        lines = iter_lines(path.with_name(name), encoding) if path.with_name(name).is_file() else ()
        for number, line in enumerate(lines, 1):
            if fields := line.strip().split(maxsplit=1):
                yield number, fields[0], "".join(fields[1:])

    audio: dict[str, str] = {}
    speakers: dict[str, str] = {}
    torn = {name: line for line, name, file in entries("wav.scp") if audio.setdefault(name, file) != file}
    for _, name, speaker in entries("utt2spk"):
        speakers.setdefault(name, sys.intern(speaker))
    first = dict([(name, line) for line, name, _ in entries("wav.scp") if name in torn][::-1]) if torn else {}
    unused = set(audio)
    for line, name, text in entries("text"):
        unused.discard(name)
        if name in torn:
            detail = f"wav.scp gives this id different files on line {first[name]} and line {torn[name]}"
            rejected.append(Rejection(line, name, "ambiguous_audio", detail))
        else:
            yield Utterance(name, line, audio.get(name) or None, text, speaker=speakers.get(name) or None)
    for line, name, _ in entries("wav.scp") if unused else ():
        if name in unused:
            unused.remove(name)
            detail = f"wav.scp line {line} has no line in text"
            rejected.append(Rejection(line, publishable(name), "missing_text", detail))
