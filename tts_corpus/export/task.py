"""ExportTask: what every format's writer is given, and the rows that it reads a row group at a time."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.decode import Samples, load
from tts_corpus.audio.recipe import Recipe
from tts_corpus.audio.waveform import Cut
from tts_corpus.corpus.reader import INDEX, Reader
from tts_corpus.export.names import renamed_ids
from tts_corpus.export.options import ExportOptions
from tts_corpus.format.columns import TEXT_COLUMNS, Feature
from tts_corpus.format.manifest import DEFAULT
from tts_corpus.progress import Advance

Row = dict[str, Any]

CUT = ("start_sample", "end_sample", "gain")


@dataclass
class ExportTask:
    """Export ``splits`` into ``folder``. ``renamed`` is None until a writer names a file after a clip."""

    corpus: Reader
    recipe: Recipe
    splits: list[str]
    options: ExportOptions
    folder: Path
    advance: Advance
    renamed: dict[str, str] | None = None

    @cached_property
    def features(self) -> dict[str, Feature]:
        return self.corpus.manifest.features[self.recipe.name]

    @property
    def tokens(self) -> str | None:
        return self.corpus.manifest.settings.tokens

    def rows(self, split: str, columns: Sequence[str] = (), *, audio: bool = False) -> Iterator[Row]:
        """Each clip's text columns, those of the recipe's ``columns`` that it has, and perhaps its audio."""
        wanted = [name for name in [*columns, *(CUT if audio else ())] if name in self.features]
        parts = {INDEX: [column.name for column in TEXT_COLUMNS]}
        parts |= {self.recipe.name: wanted} if wanted else {}
        parts |= {DEFAULT: ["audio"]} if audio else {}
        for row in self.corpus.rows(split, parts):
            yield row
            self.advance(1)

    def index_rows(self, split: str, columns: Sequence[str]) -> Iterator[Row]:
        return self.corpus.rows(split, {INDEX: columns})

    def recipe_rows(self, split: str, columns: Sequence[str]) -> Iterator[Row]:
        return self.corpus.rows(split, {self.recipe.name: columns})

    def waveform(self, row: Row, sample_rate: int | None = None) -> Samples:
        """The samples that the row's mel was made from, or the same stretch at another rate."""
        rate = sample_rate or self.recipe.sample_rate
        samples = load(row["audio"]["bytes"], rate)
        if "gain" not in row:
            return samples
        start, end = (round(row[edge] * rate / self.recipe.sample_rate) for edge in CUT[:2])
        return Cut(start, end, row["gain"]).apply(samples)

    def linear(self, row: Row, samples: Samples) -> NDArray[np.float32]:
        """As many frames as the row's mel has."""
        return self.recipe.linear(samples)[: row["num_frames"]]

    def stem(self, row: Row) -> str:
        """The name of a clip's files, which is the same whichever splits are exported."""
        if self.renamed is None:
            self.renamed = renamed_ids(self.corpus.index(["id"])["id"].to_pylist())
            if self.renamed:
                logging.getLogger(__name__).warning(
                    "Some ids are not safe as file names, such as %r, now %s. export.json lists all %d.",
                    *next(iter(self.renamed.items())),
                    len(self.renamed),
                )
        return self.renamed.get(row["id"], str(row["id"]))


def pcm16(samples: Samples) -> NDArray[np.int16]:
    """The reverse of decoding. Full scale, and what resampling lifts above it, stops at the limit."""
    scaled: NDArray[np.int16] = np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
    return scaled
