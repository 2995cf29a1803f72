"""Streaming a recipe's rows joined with their audio.

``concatenate_datasets`` would join them row by row, as one shard, and needs torchcodec to do it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import DatasetInfo, Features, IterableDataset
from datasets.iterable_dataset import ArrowExamplesIterable
from datasets.table import table_cast
from datasets.utils.file_utils import xopen

from tts_corpus.errors import CorpusError

_BATCH_ROWS = 16


def joined_stream(pairs: Sequence[tuple[str, str]], features: Features, split: str) -> Any:
    """``pairs`` holds the URLs of each recipe shard and of its audio shard."""
    source = ArrowExamplesIterable(_joined_tables, {"pairs": list(pairs), "features": features})
    return IterableDataset(source, info=DatasetInfo(features=features), split=split)


def _joined_tables(pairs: list[tuple[str, str]], features: Features) -> Iterator[tuple[str, pa.Table]]:
    for left_url, right_url in pairs:
        with xopen(left_url, "rb") as left_file, xopen(right_url, "rb") as right_file:
            batches = (pq.ParquetFile(file).iter_batches(_BATCH_ROWS) for file in (left_file, right_file))
            for number, (left, right) in enumerate(zip(*batches, strict=True)):
                if not left["id"].equals(right["id"]):
                    raise CorpusError(
                        f"{left_url} and {right_url} hold different clips. Run tts-corpus verify."
                    )
                columns = {name: (left if name in left.schema.names else right)[name] for name in features}
                yield f"{left_url}:{number}", table_cast(pa.table(columns), features.arrow_schema)
