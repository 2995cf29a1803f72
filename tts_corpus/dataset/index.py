"""The index: one small table with all that is known of each clip, short of its audio and features.

Rebuilds, ``diff``, ``stats`` and ``vocab`` read it in place of the shards. Its rows are in shard order.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tts_corpus.dataset import columns
from tts_corpus.dataset.columns import sequence, value
from tts_corpus.dataset.configs import TEXT_FEATURES, plain_row
from tts_corpus.dataset.manifest import StoredFile
from tts_corpus.dataset.parquet import ParquetOutput
from tts_corpus.dataset.probing import chunks
from tts_corpus.dataset.shard_plan import Part
from tts_corpus.hashing import digest_values

_FEATURES = {
    "id": value("string"),
    "split": value("string"),
    "shard": value("int32"),
    **TEXT_FEATURES,
    "seconds": value("float64"),
    "sample_rate": value("int32"),
    "channels": value("int32"),
    "audio_digest": value("string"),
    "arrays_digest": value("string"),
    "token_ids": sequence("int32"),
    "token_ends": sequence("float64"),
    "span": sequence("float64"),
}
_NONE = np.zeros(0)


def frames_column(recipe: str) -> str:
    return f"num_frames:{recipe}"


def write_index(folder: Path, parts: Sequence[Part], frames: Mapping[str, Sequence[int]]) -> StoredFile:
    """``frames`` holds, for each recipe, the frame count of every clip of ``parts`` in order."""
    features = _FEATURES | {frames_column(recipe): value("int32") for recipe in frames}
    placed = [(part.number, clip) for part in parts for clip in part.clips]
    with ParquetOutput(folder, columns.schema(features), compress=True) as output:
        for places in chunks(range(len(placed)), 20_000):
            rows = []
            for place in places:
                number, clip = placed[place]
                row = plain_row(clip)
                row.update(
                    split=clip.split,
                    shard=number,
                    sample_rate=clip.sample_rate,
                    channels=clip.channels,
                    audio_digest=clip.digest,
                    arrays_digest=digest_values({k: v[1] for k, v in clip.arrays.items()})
                    if clip.arrays
                    else None,
                    token_ends=clip.timing.ends if clip.timing else _NONE,
                    span=np.array(clip.span) if clip.span else _NONE,
                )
                for recipe, lengths in frames.items():
                    row[frames_column(recipe)] = lengths[place]
                rows.append(row)
            output.write(columns.table(rows, features))
        return output.finish("index")
