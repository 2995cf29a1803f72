"""Reads an Excel workbook as a table, with each cell as the sheet shows it."""

import datetime
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tts_corpus.errors import CorpusError
from tts_corpus.transcripts.records import Holder, NoIdsError
from tts_corpus.transcripts.table import Table, set_head_aside

_BREAKS = re.compile(r"(?:[\t\r\n]|_x000D_)+")
# Excel shows these two in the form of the reader's country, which the file does not record.
_LOCAL_DATES = ("mm-dd-yy", "m/d/yy h:mm")
_DATE_PARTS = {
    "yyyy": "%Y",
    "yy": "%y",
    "mmmm": "%B",
    "mmm": "%b",
    "mm": "%m",
    "dddd": "%A",
    "ddd": "%a",
    "dd": "%d",
}


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path)


def read_sheet(path: Path, columns: Sequence[str] | None, hold: Holder) -> Table:
    """The first visible sheet that holds anything. Line numbers are its row numbers."""
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of each feature that it skips.
            rows = hold(_rows(path))
    except CorpusError:
        raise
    except Exception as error:  # A damaged workbook raises whatever its zip and XML readers do.
        raise CorpusError(f"{path} is not a whole Excel workbook. Save it again, as .xlsx or CSV.") from error
    filled = (line for line in enumerate((shown for shown, _ in rows), 1) if line[1].strip())
    if not (lines := hold(filled)):
        raise NoIdsError(
            f"{path} is empty. A transcript has a row for each clip, with its name and its text."
        )
    # The table may start in any column, and empty cells at the end of a row are not stored.
    margin = min(len(line) - len(line.lstrip("\t")) for _, line in lines)
    tabs = max(line.rstrip().count("\t") for _, line in lines)
    lines = hold(
        (number, line[margin:].rstrip() + "\t" * (tabs - line.rstrip().count("\t"))) for number, line in lines
    )
    table = Table(path, "\t", lines, lambda line: line.split("\t"))
    table.values = lambda number, _: rows[number - 1][1][margin:]
    return set_head_aside(table, columns, hold)


def _rows(path: Path) -> Iterator[tuple[str, list[object]]]:
    import openpyxl

    with path.open("rb") as file:
        book: Any = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the sheet short.
        sheets = [one for one in sheets if any(set(row) - {None} for row in one.iter_rows(values_only=True))]
        if len(sheets) > 1:
            others = ", ".join(repr(sheet.title) for sheet in sheets[1:])
            logging.getLogger(__name__).warning(
                "%s: reading the sheet %r and not %s.", path, sheets[0].title, others
            )
        for row in sheets[0].iter_rows() if sheets else ():
            shown = [_BREAKS.sub(" ", _shown(cell.value, cell.number_format or "")).strip() for cell in row]
            values = [_plain(cell.value, text) for cell, text in zip(row, shown, strict=True)]
            yield "\t".join(shown), values


def _plain(value: object, shown: str) -> object:
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    # A number with zeros in front is a code.
    return value if isinstance(value, int | float) and not re.match(r"0\d", shown) else shown or None


def _shown(value: object, form: str) -> str:
    form = re.sub(r'\[\$-\w+\]|[\\"]', "", form.partition(";")[0])
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, form)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if isinstance(value, datetime.time):
        return value.isoformat("milliseconds").removesuffix(".000")
    if isinstance(value, datetime.date):
        if form in _LOCAL_DATES or re.search("[hs]", form, re.IGNORECASE):
            return str(value).removesuffix(" 00:00:00")
        short = {"d": str(value.day), "m": str(value.month)}
        return re.sub(
            r"y+|m+|d+",
            lambda part: short.get(part[0]) or value.strftime(_DATE_PARTS.get(part[0], "")),
            form.lower(),
        )
    return "" if value is None else str(value)


def _number(value: float, form: str) -> str:
    """Zeros are added as the format says, but no digit is rounded away, for the number may be a time."""
    match = re.fullmatch(r"([$€£]?)(#,##)?(0+)(?:\.(0+))?(%?)", form)
    currency, grouped, zeros, decimals, percent = match.groups("") if match else [""] * 5
    whole, _, fraction = f"{value * 100 if percent else value:{',' if grouped else ''}.15g}".partition(".")
    fraction = fraction.ljust(len(decimals), "0")
    return f"{currency}{whole.zfill(len(zeros))}{'.' * bool(fraction)}{fraction}{percent}"
