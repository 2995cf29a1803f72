"""Means and deviations of pitch and energy, from the training split alone."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tts_corpus.format import arrow

_COLUMNS = ("pitch", "energy", "token_pitch", "token_energy")


class _Moments:
    def __init__(self) -> None:
        self.count, self.total, self.squares, self.least, self.most = 0, 0.0, 0.0, np.inf, -np.inf

    def add(self, values: NDArray[np.float64], typical: NDArray[np.float64]) -> None:
        self.count += len(typical)
        self.total += float(typical.sum())
        self.squares += float(np.square(typical).sum())
        self.least, self.most = min(self.least, float(values.min())), max(self.most, float(values.max()))

    def summary(self) -> dict[str, Any]:
        mean = self.total / self.count
        deviation = max(self.squares / self.count - mean * mean, 0.0) ** 0.5
        figures = {"mean": mean, "std": deviation, "min": self.least, "max": self.most}
        return {name: float(f"{figure:.7g}") for name, figure in figures.items()}


def recipe_statistics(paths: Iterable[Path], features: Collection[str]) -> dict[str, Any]:
    """Zeros, which stand for no voice or no frames, never count.

    As in FastSpeech 2, a value beyond 1.5 interquartile ranges of its own clip counts only for min and max.
    """
    names = [name for name in _COLUMNS if name in features]
    moments: dict[str, dict[int | None, _Moments]] = {name: defaultdict(_Moments) for name in names}
    for path in paths if names else ():
        with pq.ParquetFile(path) as file:
            table = file.read(
                [name for name in ("speaker_id", *names) if name in features], use_threads=False
            )
        speakers = table["speaker_id"].to_pylist() if "speaker_id" in features else [0] * len(table)
        for name in names:
            for speaker, stored in zip(speakers, arrow.cells(table[name]), strict=True):
                values = np.sort(stored[stored > 0]).astype(np.float64)
                if len(values):
                    typical = _typical(values)
                    moments[name][None].add(values, typical)
                    moments[name][speaker].add(values, typical)
    return {
        name: found.pop(None).summary()
        | {"speakers": {str(key): found[key].summary() for key in sorted(found, key=str)}}
        for name, found in moments.items()
        if found
    }


def _typical(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
    last = len(ordered) - 1
    low, high = np.interp([last / 4, 3 * last / 4], np.arange(last + 1), ordered)
    inside: NDArray[np.float64] = ordered[
        (ordered > low - 1.5 * (high - low)) & (ordered < high + 1.5 * (high - low))
    ]
    return inside if len(inside) else ordered
