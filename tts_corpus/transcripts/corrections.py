"""Reads a file of corrections: lines of an id, a text, a decision and a note."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tts_corpus.errors import CorpusError
from tts_corpus.transcripts.columns import heading_columns, heading_key, is_header
from tts_corpus.transcripts.lines import read_lines
from tts_corpus.transcripts.names import looks_like_id
from tts_corpus.transcripts.paperwork import FINDING
from tts_corpus.transcripts.separators import HEAD_LINES, Line, Quoting, make_splitter, most
from tts_corpus.transcripts.sheets import is_workbook, read_sheet

EXCLUDE, FINE, KEEP = "exclude", "fine", "keep"
COLUMNS = ("id", "text", "decision", "note")

_DECISION = re.compile(rf"({EXCLUDE}|{KEEP}|{FINE})(?:(?<={FINE})\s+([0-9a-f]{{16}}))?|")
# The report puts an apostrophe before a cell that could be taken for a formula or a comment.
_GUARD = re.compile(r"^'(?='*[=+\-@#`])")
_SHEET_ERROR = re.compile(r"#(NAME\?|VALUE!|REF!|ERROR!|DIV/0!|N/A)|Err:\d{3}")
_NEW_TEXT = ("correction", "corrected", "correctedtext", "newtext")


@dataclass(frozen=True)
class Correction:
    """What a person decided about one clip. An empty ``text`` leaves the clip's own.

    ``mark`` stands for the sound and the text that were found fine. ``quoted`` is the text with the quotes
    around it, where those may be the writer's as well as a spreadsheet's.
    """

    line: int
    text: str = ""
    decision: str = ""
    mark: str = ""
    note: str = ""
    quoted: str = ""


def read_corrections(path: Path) -> dict[str, Correction]:
    """By the id as it is written. Raises CorpusError, with the line, for a file that could be misread."""
    rows = [row for row in _rows(path) if any(row[2])]
    head = next((place for place, row in enumerate(rows[:HEAD_LINES]) if _columns(row[2])), None)
    headings = [] if head is None else rows[head][2]
    titles = [row for row in rows[: head or 0] if not looks_like_id(next(filter(None, row[2])))]
    rows = [row for row in rows if row[2] != headings and row not in titles]
    if not headings and most([FINDING.match(line) for _, line, _ in rows]):
        raise CorpusError(f"{path} lists clips with their faults, not with texts. Give it to --exclude.")
    found: dict[str, Correction] = {}
    columns = _columns(headings) or COLUMNS
    for number, line, cells in rows:
        name, correction = _correction(number, cells, columns, f"{path}, line {number}")
        if not headings and line.rstrip().endswith(quoted := f'"{correction.text}"'):
            correction = replace(correction, quoted=quoted)
        found[name] = merged(found[name], correction, path) if name in found else correction
    return found


def merged(first: Correction, second: Correction, path: Path) -> Correction:
    """Two lines about one clip. Raises CorpusError if they disagree."""
    for name in ("text", "decision"):
        one, other = getattr(first, name), getattr(second, name)
        if one and other and one != other:
            raise CorpusError(
                f"{path}, lines {first.line} and {second.line} give one clip both {one[:80]!r} and "
                f"{other[:80]!r}. Delete one of them."
            )
    return replace(first, **{name: own for name, own in vars(second).items() if own})


def _correction(number: int, cells: list[str], columns: Sequence[str], where: str) -> tuple[str, Correction]:
    said = {name: _GUARD.sub("", cell) for name, cell in zip(columns, cells, strict=False)}
    name, text, decision, note = (said.get(name, "") for name in COLUMNS)
    known = _DECISION.fullmatch(decision.lower())
    if stray := next(filter(None, cells[len(columns) :]), "" if known else decision):
        raise CorpusError(
            f"{where}: found {stray[:80]!r} after the text, where only {EXCLUDE}, {FINE} or {KEEP} may "
            "stand. A line is an id, a tab and the whole text, with no tab in it."
        )
    if not name:
        raise CorpusError(f"{where} has no id. A line is an id, a tab and the text.")
    if _SHEET_ERROR.fullmatch(text):
        raise CorpusError(f"{where}: a spreadsheet took the text for a formula, and saved {text}. Retype it.")
    decision, mark = known.groups("") if known else ("", "")
    return name, Correction(number, text, decision, mark, note)


def _columns(cells: list[str]) -> list[str]:
    """What each cell names, if they are a header."""
    keys = [heading_key(cell) for cell in cells]
    if new := next((key for key in keys if key in _NEW_TEXT), None):
        cells = ["normalized_text" if key == new else cell for key, cell in zip(keys, cells, strict=True)]
    known = zip(keys, heading_columns(cells), strict=True)
    columns = [key if key in COLUMNS[2:] else name for key, name in known]
    if "id" not in columns:
        columns = ["id" if name == "audio" else name for name in columns]
    if "text" not in columns:
        columns = ["text" if name == "raw_text" else name for name in columns]
    return columns if "id" in columns and (is_header(cells) or "decision" in columns) else []


def _rows(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each line's number, the line and its cells."""
    if is_workbook(path):
        sheet = read_sheet(path, None, list)
        yield 0, "", sheet.headings or []
        yield from ((number, "", sheet.split(line)) for number, line in sheet.lines)
        return
    lines = _lines(path)
    if not lines:
        return
    separator = _separator([line for _, line in lines])
    quoting = Quoting(separator)
    joined = quoting.join_cells(lines, list)
    texts = [line for _, line in joined]
    is_ours = any(_columns(line.split(separator))[2:3] == ["decision"] for line in texts[:HEAD_LINES])
    quoted = is_ours or joined is not lines or quoting.is_used(joined, texts)
    split = make_splitter(quoting, texts, quoted=quoted)
    # A table may start in a spreadsheet's second column.
    margin = min(len(line) - len(line.lstrip(separator)) for line in texts)
    for number, line in joined:
        # Many editors type spaces for the tab key.
        yield number, line, split(line[margin:]) if separator in line else line.strip().split(maxsplit=1)


def _lines(path: Path) -> list[Line]:
    try:
        lines = read_lines(path)
    except CorpusError as error:  # --encoding describes the transcript, so it would not help here.
        raise CorpusError(str(error).partition(", or name its encoding")[0].rstrip(".") + ".") from error
    return [
        (number, line)
        for number, line in enumerate(lines, 1)
        if line.strip(" \t|,;\xa0\x1a") and not re.match(r"#(?:\s|$)|```|sep=.$", line)
    ]


def _separator(lines: list[str]) -> str:
    """A tab, unless most lines have another mark right after their id."""
    after_id = [found[1] for line in lines if (found := re.match(r"[|;,]*[^\s|;,]+ ?([|;,])", line))]
    if not any("\t" in line.strip() for line in lines):
        if 2 * len(after_id) >= len(lines):
            return max("|;,", key=after_id.count)
        if all("|" in line for line in lines):
            return "|"
    return "\t"
