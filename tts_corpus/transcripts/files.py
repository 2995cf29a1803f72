"""Reads one transcript file."""

from pathlib import Path

from tts_corpus.errors import CorpusError, Rejection
from tts_corpus.transcripts.columns import extra_columns, names_clips
from tts_corpus.transcripts.kaldi import kaldi_table, read_kaldi
from tts_corpus.transcripts.lines import iter_lines
from tts_corpus.transcripts.recognize import recognize
from tts_corpus.transcripts.records import Reading, Transcript
from tts_corpus.transcripts.rows import read_rows
from tts_corpus.transcripts.sheets import is_workbook, read_sheet
from tts_corpus.transcripts.table import Table, read_table


def read_file(path: Path, reading: Reading) -> Transcript:
    """Read a transcript whose lines name clips. Its ids are not yet unique."""
    if clips := kaldi_table(path):
        return read_kaldi(clips, reading)
    if is_workbook(path):
        return to_transcript(read_sheet(path, reading.hold), reading)
    return to_transcript(
        read_table(path, iter_lines(path, reading.encoding), reading.columns, reading.hold), reading
    )


def to_transcript(table: Table, reading: Reading) -> Transcript:
    layout, named = recognize(table, reading.columns)
    columns, extras = extra_columns(named, table.headings, given=reading.columns is not None)
    if not names_clips(columns):
        raise CorpusError(f"{table.path} has no column of ids or audio paths, only {', '.join(columns)}.")
    if not table.lines:
        raise CorpusError(f"{table.path} has a header and no lines of data.")
    kept = {name: index for name, index in extras.items() if reading.keep == "all" or name in reading.keep}
    rejected: list[Rejection] = []
    utterances = reading.hold(read_rows(table, columns, rejected, kept))
    if table.headings and table.late_keys and not reading.columns:
        table.headings += table.late_keys
        table.late_keys.clear()
        return to_transcript(table, reading)
    return Transcript(table.path, layout, columns, utterances, rejected, tuple(extras))
