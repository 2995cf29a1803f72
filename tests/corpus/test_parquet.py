"""Shards, as pyarrow and DuckDB read them."""

import os

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tts_corpus.corpus import arrow
from tts_corpus.corpus.columns import Column
from tts_corpus.corpus.parquet import ParquetOutput
from tts_corpus.runtime.hashing import digest_file


def written(folder, columns, groups):
    with ParquetOutput(folder, arrow.schema(columns)) as output:
        for group in groups:
            output.write(group)
        stored = output.finish("shard")
    path = folder / stored.path
    assert (path.stat().st_size, digest_file(path)) == (stored.bytes, stored.xxh3)
    return path


@pytest.mark.parametrize("width", [1, 80])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int16", "bool"])
def test_matrices_of_any_length_are_read_back(tmp_path, dtype, width):
    random, columns = np.random.default_rng(0), [Column("m", dtype, axis="frames", width=width)]
    cells = [(random.random((width, frames)) * 3 // 1).astype(dtype).T for frames in (1, 0, 7, 300)]
    table = arrow.table([{"m": cell} for cell in cells], columns)
    path = written(tmp_path, columns, [table[:3], table[3:]])
    assert duckdb.read_parquet(str(path)).fetchall() == [(cell.tolist(),) for cell in cells]
    found = arrow.cells(pq.read_table(path)["m"])
    assert [(cell.tolist(), cell.dtype) for cell in found] == [(cell.tolist(), dtype) for cell in cells]


def test_audio_is_stored_plain_in_the_row_groups_given_with_a_page_index(tmp_path):
    random, columns = np.random.default_rng(0), [Column("audio", "audio")]
    cells = [{"bytes": random.bytes(size), "path": f"{size}.wav"} for size in [*range(5), 3_000_000]]
    table = arrow.table([{"audio": cell} for cell in cells], columns)
    path = written(tmp_path, columns, [table[:2], table[2:]])
    assert duckdb.read_parquet(str(path)).fetchall() == [(cell,) for cell in cells]
    assert cells[-1]["bytes"] in path.read_bytes()
    groups = [pq.read_metadata(path).row_group(number) for number in range(2)]
    assert [(group.num_rows, group.column(0).has_offset_index) for group in groups] == [(2, True), (4, True)]
    assert b"huggingface" in pq.read_schema(path).metadata


def test_audio_that_is_not_copied_gives_the_same_file(tmp_path):
    random, columns = np.random.default_rng(0), [Column("audio", "audio")]
    cells = [{"bytes": random.bytes(size), "path": f"{size}ü.wav"} for size in (0, 5, 3_000_000)]
    shared = pa.Table.from_arrays([arrow.audio_array(cells)], schema=arrow.schema(columns))
    copied = pa.Table.from_pylist([{"audio": cell} for cell in cells], arrow.schema(columns))
    assert written(tmp_path, columns, [shared]) == written(tmp_path, columns, [copied])


def test_a_large_shard_is_whole_even_if_the_system_takes_no_advice_on_its_cache(tmp_path, monkeypatch):
    advised = []

    def refuse(descriptor, start, size, advice):
        advised.append(size)
        raise OSError("not supported")

    monkeypatch.setattr(os, "posix_fadvise", refuse, raising=False)
    monkeypatch.setattr(os, "POSIX_FADV_DONTNEED", 4, raising=False)
    columns, cell = [Column("audio", "audio")], {"bytes": os.urandom(3_000_000), "path": "a.wav"}
    path = written(tmp_path, columns, [arrow.table([{"audio": cell}] * 2, columns)] * 2)
    assert duckdb.read_parquet(str(path)).fetchall() == [(cell,)] * 4
    assert path.stat().st_size / 2 < max(advised) <= path.stat().st_size


def test_the_same_rows_give_the_same_bytes_however_they_are_chunked(tmp_path):
    columns = [Column("text", "string")]
    table = arrow.table([{"text": letter * 700_000} for letter in "abcde"], columns)
    chunked = pa.Table.from_batches(table.to_batches(2))
    assert written(tmp_path, columns, [table]) == written(tmp_path, columns, [chunked])


def test_an_abandoned_file_is_closed_and_then_removed(tmp_path, monkeypatch):
    """Windows removes no file that is open."""
    unlink, closed = type(tmp_path).unlink, []
    output = ParquetOutput(tmp_path, arrow.schema([Column("id", "int32")]))

    def watched(path, **options):
        closed.append(output._file.closed)
        unlink(path, **options)

    monkeypatch.setattr(type(tmp_path), "unlink", watched)
    with pytest.raises(KeyboardInterrupt), output:
        raise KeyboardInterrupt
    assert (closed, list(tmp_path.iterdir())) == ([True], [])
