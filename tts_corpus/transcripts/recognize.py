"""Decides what each column of a table means, or asks."""

import logging
from collections import Counter
from collections.abc import Sequence

from tts_corpus.errors import CorpusError
from tts_corpus.transcripts.columns import has_words, heading_columns, misspelt, names_clips
from tts_corpus.transcripts.evidence import Column
from tts_corpus.transcripts.layouts import LAYOUTS, could_be_text
from tts_corpus.transcripts.records import NoIdsError
from tts_corpus.transcripts.separators import SPACE, most
from tts_corpus.transcripts.table import FESTIVAL, JSON_LINES, Row, Table

Columns = tuple[str, ...]

KALDI = "Kaldi"
_FEW_ROWS = 3
_MOST_HEADINGS = 1000
# Far more than any layout has, and few enough to show in a message.
_MOST_UNNAMED_COLUMNS = 24
_log = logging.getLogger(__name__)


def recognize(table: Table, given: Columns | None) -> tuple[str, Columns]:
    """Return the layout's name and its columns. Raises CorpusError unless exactly one reading fits."""
    rows = table.sample()
    if given is not None:
        _check_width(table, rows, given)
        name, columns = "As given", given
    elif table.separator == FESTIVAL:
        name, columns = FESTIVAL, ("id", "text")
    elif named := _from_headings(table, rows):
        name, columns = named
    elif not rows:
        raise NoIdsError(f"{table.path} has no lines of data.")
    else:
        name, columns = _from_evidence(table, rows)
    cells = dict(zip(columns, _cells(rows, len(columns)), strict=True))
    if "text" in cells and cells["text"].all_numeric:
        _log.warning(
            "%s: the text column holds only numbers. If it is not the text, see --columns.", table.path
        )
    if "phones" in cells and cells["phones"].ipa_words and not cells["phones"].surely_phones:
        _log.warning(
            "%s: the phones look like whole words in IPA, and each word will be one token. "
            "For a token a letter, name that column text in --columns.",
            table.path,
        )
    return name, columns


def _width(fields: Sequence[str]) -> int:
    """The number of fields, not counting empty ones at the end."""
    return max((index for index, field in enumerate(fields, 1) if field), default=0)


def _usual_width(rows: Sequence[Row]) -> int:
    """The commonest width, and the smaller of two. A bare id may stand in any layout, so it has no vote."""
    counts = Counter(width for _, fields in rows if (width := _width(fields)) > 1)
    return min(counts, key=lambda width: (-counts[width], width), default=1)


def _cells(rows: Sequence[Row], width: int) -> list[Column]:
    return [Column([row[i] if i < len(row) else "" for _, row in rows]) for i in range(width)]


def _check_width(table: Table, rows: Sequence[Row], columns: Columns) -> None:
    usual = _usual_width(rows)
    if rows and not usual <= len(columns) <= max(len(fields) for _, fields in rows):
        number, fields = next((row for row in rows if _width(row[1]) == usual), rows[0])
        raise CorpusError(
            f"{table.path}, line {number}: found {_width(fields)} fields, but --columns {','.join(columns)} "
            f"names {len(columns)}. Name every field, with ignore for those that are not wanted."
        )


def _from_headings(table: Table, rows: Sequence[Row]) -> tuple[str, Columns] | None:
    if table.headings is None:
        return None
    is_json = table.separator == JSON_LINES
    headings = table.headings if is_json else table.headings[: _width(table.headings)]
    if len(headings) > _MOST_HEADINGS:
        raise CorpusError(f"{table.path} has {len(headings):,} columns, and the limit is {_MOST_HEADINGS:,}.")
    columns = list(heading_columns(headings))
    cells = _cells(rows, len(columns))
    unknown = [cell for name, cell in zip(columns, cells, strict=True) if name == "ignore"]
    for index, cell in enumerate(cells):
        if columns[index] == "seconds" and cell.number_lists and not cell.numeric:
            columns[index] = "ignore" if "durations" in columns else "durations"
        elif columns[index] == "phones" and cell.ipa_words and not cell.surely_phones:
            columns[index] = "ignore" if "text" in columns else "text"
        elif columns[index] in ("ignore", "id") and cell.audio and "audio" not in columns:
            columns[index] = "audio"
    if {"start", "id"} <= set(columns) and "audio" not in columns and cells[columns.index("id")].repeated:
        columns[columns.index("id")] = "audio"
    # A heading that we do not know may stand over the text or the ids, and then the values must decide.
    lost_text = not has_words(columns) and any(cell.wordiness and could_be_text(cell) for cell in unknown)
    if lost_text or (not names_clips(columns) and unknown):
        return None
    for heading, column in zip(headings, columns, strict=True):
        if column == "ignore" and (meant := misspelt(heading)) and meant not in columns:
            logging.getLogger(__name__).warning(
                "%s: the column %r is ignored. Is it %s?", table.path, heading, meant
            )
    if is_json:
        return "NeMo" if "audio_filepath" in headings else JSON_LINES, tuple(columns)
    known = {"client_id": "Common Voice", "audio_file": "Coqui or XTTS"}
    return known.get(headings[0], "Named by its header"), tuple(columns)


def _from_evidence(table: Table, rows: Sequence[Row]) -> tuple[str, Columns]:
    usual = _usual_width(rows)
    if usual > _MOST_UNNAMED_COLUMNS:
        number = next(number for number, fields in rows if _width(fields) == usual)
        raise CorpusError(
            f"{table.path}, line {number}: found {usual:,} fields, far more than a transcript has. "
            "Put each clip on a line of its own, or name the columns in a header."
        )
    if usual > 1:
        rows = [row for row in rows if _width(row[1]) > 1]
    if table.separator == SPACE:
        return KALDI, ("id", "audio" if _cells(rows, 2)[1].commands else "text")
    # Wider rows are either a fuller layout whose last columns are often empty, or broken lines.
    widths = {_width(fields) for _, fields in rows}
    for width in sorted({usual, *(one for one in widths if usual < one <= _MOST_UNNAMED_COLUMNS)})[::-1]:
        narrow = [row for row in rows if _width(row[1]) <= width]
        cells = _cells(narrow, width)
        readings = _readings(narrow, cells, sparse=width > usual)
        if len(readings) == 1:
            return readings[0]
        if readings:
            raise _question(
                table, narrow, [columns for _, columns in readings], "can be read in several ways"
            )
    if usual == 1:
        raise NoIdsError(
            f"{table.path}, line {rows[0][0]}: found no id or audio path in {_cut(rows[0][1][0])!r}. "
            "A transcript has a line for each clip, such as clip1|Some text. "
            "If these lines do hold ids, say so with --columns id or --columns id,text."
        )
    if usual == 3 and len(narrow) <= _FEW_ROWS and all(map(_is_prose, cells[1:])) and not cells[0].sentences:
        _log.warning("%s: reading the third column as the text, though it is unlike the second.", table.path)
        layout = next(layout for layout in LAYOUTS if layout.is_ophelia and len(layout.slots) == 3)
        return layout.name, layout.columns(cells)
    raise _question(table, narrow, _guesses(cells), "is in no layout that its values make certain")


def _is_prose(cell: Column) -> bool:
    return cell.wordiness >= 2 and could_be_text(cell)


def _readings(rows: Sequence[Row], cells: Sequence[Column], *, sparse: bool) -> list[tuple[str, Columns]]:
    """The layouts that fit, less any that would give the same rows as an earlier one."""
    padded = most([len(fields) >= len(cells) for _, fields in rows])
    found: dict[frozenset[tuple[str, tuple[str, ...]]], tuple[str, Columns]] = {}
    for layout in LAYOUTS:
        if sparse and not (layout.is_ophelia or (padded and layout.slots[-1] in ("text", "speaker"))):
            continue
        if layout.fits(cells):
            columns = layout.columns(cells)
            outcome = frozenset((name, tuple(cell.cells)) for name, cell in zip(columns, cells, strict=True))
            found.setdefault(outcome, (layout.name, columns))
    return list(found.values())


def _guesses(cells: Sequence[Column]) -> list[Columns]:
    """Values of --columns to offer when no layout fits: one for each column that may be the text."""
    clip = next((i for i, cell in enumerate(cells) if cell.audio), None)
    if clip is None:
        clip = next((i for i, cell in enumerate(cells) if not (cell.sentences or cell.repeated)), 0)
    others = [i for i, cell in enumerate(cells) if i != clip and not cell.empty]
    texts = [i for i in others if could_be_text(cells[i])] or others
    wordiest = max((cells[i].wordiness for i in texts), default=0)
    guesses = []
    for text in [i for i in texts if cells[i].wordiness >= min(wordiest, 2) or wordiest < 2][:3]:
        columns = ["ignore"] * len(cells)
        columns[clip], columns[text] = "audio" if cells[clip].paths else "id", "text"
        for index in others:
            name = _likely_column(cells[index], before_text=index < text)
            if columns[index] == "ignore" and name not in columns:
                columns[index] = name
        guesses.append(tuple(columns))
    return guesses


def _likely_column(cell: Column, *, before_text: bool) -> str:
    if cell.surely_phones:
        return "phones"
    if cell.fractional:
        return "seconds"
    if cell.languages:
        return "language"
    if _is_prose(cell):
        return "raw_text" if before_text else "ignore"
    is_label = not (cell.styles or cell.paths or cell.feature_files or cell.sentences or cell.varied)
    return "speaker" if is_label else "ignore"


def _cut(value: str) -> str:
    return value if len(value) <= 70 else value[:67] + "..."


def _question(table: Table, rows: Sequence[Row], readings: Sequence[Columns], problem: str) -> CorpusError:
    number, fields = max(rows, key=lambda row: sum(map(bool, row[1])))
    message = [f"{table.path} {problem}. Say what its columns are with --columns. Line {number} reads:"]
    for columns in readings:
        message.append(f"\n  with --columns {','.join(columns)}")
        message += [
            f"    {name + ':':10}{_cut(field)!r}" for name, field in zip(columns, fields, strict=False)
        ]
    return CorpusError("\n".join(message))
