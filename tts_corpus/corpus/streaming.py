"""Streaming a recipe's rows joined with their audio.

``concatenate_datasets`` would join them row by row, as one shard, and needs torchcodec to do it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Features

from tts_corpus.datasets_internals import open_url, table_stream
from tts_corpus.errors import CorpusError

_BATCH_ROWS = 16


def joined_stream(pairs: Sequence[tuple[str, str]], features: Features, split: str) -> Any:
    """``pairs`` holds the URLs of each recipe shard and of its audio shard."""
    return table_stream(_joined_tables, {"pairs": list(pairs), "features": features}, features, split)


def _joined_tables(pairs: list[tuple[str, str]], features: Features) -> Iterator[tuple[str, pa.Table]]:
    for left_url, right_url in pairs:
        with open_url(left_url) as left_file, open_url(right_url) as right_file:
            batches = (pq.ParquetFile(file).iter_batches(_BATCH_ROWS) for file in (left_file, right_file))
            for number, (left, right) in enumerate(zip(*batches, strict=True)):
                if not left["id"].equals(right["id"]):
                    raise CorpusError(
                        f"{left_url} and {right_url} hold different clips. Run tts-corpus verify."
                    )
                columns = {name: (left if name in left.schema.names else right)[name] for name in features}
                yield f"{left_url}:{number}", pa.table(columns).cast(features.arrow_schema)
