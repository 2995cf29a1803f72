"""Columns that are no field of ours, such as kept ones and those that the user mapped, in their own types."""

from collections.abc import Sequence

import numpy as np

from tts_corpus.batching.checked_row import Array, CheckedRow


def collate_column(name: str, rows: Sequence[CheckedRow]) -> dict[str, Array]:
    """Values are stacked. Lists are padded with zeros or empty strings, and come with their lengths."""
    # Only a float has a value that means "missing". For any other type, an empty cell is an error.
    has_floats = any(row.has(name) and isinstance(row.cell(name), float) for row in rows)
    cells = [np.array(np.nan) if has_floats and not row.has(name) else _cell(row, name) for row in rows]
    filled = [cell for cell in cells if cell.size] or cells  # An empty list shows no type and no width.
    first = filled[0]
    for row, cell in zip(rows, cells, strict=True):
        if _form(cell) != _form(first) and (cell.size or not first.ndim):
            raise row.fault(
                f"has a {name} of {cell.dtype} and shape {cell.shape}, but another clip's is of "
                f"{first.dtype} and shape {first.shape}. Only the first axis can be padded."
            )
    dtype = np.result_type(*{cell.dtype for cell in filled})
    if not first.ndim:
        return {name: np.array(cells, dtype)}
    lengths = np.array([len(cell) for cell in cells], np.int64)
    batch = np.zeros((len(cells), lengths.max(), *first.shape[1:]), dtype)
    for padded, cell in zip(batch, cells, strict=True):
        if cell.size:
            padded[: len(cell)] = cell
    return {name: batch, f"{name}_lengths": lengths}


def _form(cell: Array) -> object:
    return cell.ndim, cell.shape[1:], cell.dtype.kind == "U"


def _cell(row: CheckedRow, name: str) -> Array:
    cell = row.any_array(name)
    if cell.dtype == object and all(isinstance(item, str) for item in cell.flat):
        return cell.astype(str)
    if cell.dtype.kind not in "biufU":
        raise row.fault(
            f"has a {name} of {row.cell(name)!r:.40}, but a batch holds only numbers, truth values, text and "
            "lists of them, with no gaps. Convert the column with map, or wrap the collator in a function."
        )
    return cell
