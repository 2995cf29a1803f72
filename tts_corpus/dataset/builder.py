"""TtsCorpusBuilder: a raw transcript folder as a ``datasets`` builder."""

import logging
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from tts_corpus.dataset import columns
from tts_corpus.dataset.catalogue import Catalogue, open_source
from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.configs import default_config, plain_row
from tts_corpus.dataset.manifest import SPLITS
from tts_corpus.dataset.options import Options
from tts_corpus.dataset.probing import read_unchanged
from tts_corpus.dataset.settings import load_settings
from tts_corpus.dataset.shard_job import row_groups
from tts_corpus.dataset.summary import check_publishable, count_reasons
from tts_corpus.errors import OptionError
from tts_corpus.hashing import digest_values
from tts_corpus.workers import Workers


class TtsCorpusBuilder(datasets.ArrowBasedBuilder):  # type: ignore[misc]
    """The rows of a corpus's default config, straight from ``data_dir``: a transcript or its folder.

    It takes the options of ``build`` as keywords, and lists the lines that it leaves out in ``rejected``.
    A transcript's durations come as written, for ``add_durations``.

    >>> builder = TtsCorpusBuilder(data_dir="sample")
    >>> builder.download_and_prepare()
    >>> len(builder.as_dataset(split="train"))
    20
    """

    VERSION = datasets.Version("1.0.0")

    def __init__(self, *, data_dir: Any = None, **keywords: Any) -> None:
        if data_dir is None:
            raise OptionError("Give data_dir: a transcript, or the folder that holds it.")
        options = {
            field.name: keywords.pop(field.name) for field in fields(Options) if field.name in keywords
        }
        settings = load_settings(data_dir, options)
        selection = Catalogue(settings, open_source(settings), None, Workers()).select({})
        check_publishable(selection.clips, selection.rejected, settings, None)
        self.rejected = selection.rejected
        if self.rejected:
            logging.getLogger(__name__).warning(
                "Lines left out of %s: %s", data_dir, count_reasons(self.rejected)
            )
        self._clips = clips = selection.clips
        config = default_config(clips)
        self._columns = dict(config.features)
        if all(clip.frame_counts and clip.timing for clip in clips):
            self._columns["durations"] = columns.sequence("int32")
        # The cache is found by this hash, so it must change with every byte of the source.
        content = digest_values(config.key("", 0, clips), [(clip.split, clip.frame_counts) for clip in clips])
        super().__init__(**{**keywords, "hash": content})

    def _info(self) -> Any:
        return datasets.DatasetInfo(features=datasets.Features.from_dict(self._columns))

    def _split_generators(self, dl_manager: Any) -> list[Any]:
        groups = {split: list(row_groups([c for c in self._clips if c.split == split])) for split in SPLITS}
        return [datasets.SplitGenerator(split, {"groups": own}) for split, own in groups.items() if own]

    def _generate_tables(self, groups: list[list[Clip]]) -> Iterator[tuple[str, pa.Table]]:
        for group in groups:
            rows = [
                plain_row(clip, read_unchanged(clip.path, clip.digest))
                | {"durations": np.array(clip.frame_counts or (), np.int32)}
                for clip in group
            ]
            yield group[0].id, columns.table(rows, self._columns)
