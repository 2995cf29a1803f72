"""What a plain ``DataLoader`` gets from ``Corpus.load``. The expected rows are those of ``datasets``."""

import copy
import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from torch.utils.data import DataLoader

import tts_corpus as tc
from tests.batching import made
from tests.support import write_source
from tts_corpus.sample import write_sample

pytestmark = pytest.mark.slow

CHANGES = {
    "as loaded": lambda rows: rows,
    "shuffled": lambda rows: rows.shuffle(seed=0),
    "filtered": lambda rows: rows.filter(lambda frames: frames % 2, input_columns="num_frames"),
    "split": lambda rows: rows.train_test_split(0.2, seed=0)["train"],
    "mapped": lambda rows: rows.map(lambda name: {"tags": [name, None]}, input_columns="id"),
    "extended": lambda rows: rows.add_column("gaps", [None, *[[0.5, None]] * (len(rows) - 1)]),
    "our step": tc.add_duration_matrices,
    "lists alone": lambda rows: rows.select_columns(["token_ids", "mel"]),
    "pickled": lambda rows: pickle.loads(pickle.dumps(rows)),
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loaded")
    tc.build(write_sample(folder / "sample"), folder / "out", recipes=["hifigan"], jobs=1)
    return tc.Corpus(folder / "out")


def first_batch(rows, collate=list):
    return next(iter(DataLoader(rows, batch_size=3, collate_fn=collate)))


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_plain_loader_collates_without_an_object_for_each_value(corpus, change):
    rows, collator = change(corpus.load(recipe="hifigan")), tc.Collator("hifigan")
    expected = [rows[place] for place in range(3)]
    assert first_batch(rows) == expected
    made.assert_same_batches([first_batch(rows, collator)], [collator(expected)])
    tracemalloc.start()
    try:
        batch = first_batch(rows, collator)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * batch["mel"].nbytes  # A Python float in a list takes eight times a float32's room.


@pytest.mark.parametrize(
    "read",
    [
        dict,
        copy.copy,
        copy.deepcopy,
        lambda row: row.copy(),
        lambda row: {**row},
        lambda row: row | {},
        lambda row: {} | row,
        lambda row: dict(row.items()),
        lambda row: dict(zip(row, row.values(), strict=True)),
        lambda row: {name: row.get(name) for name in row},
        lambda row: {name: row.pop(name) for name in list(row)},
        lambda row: pickle.loads(pickle.dumps(row)),
        lambda row: json.loads(json.dumps(row)),
    ],
)
def test_a_users_collate_function_reads_dictionaries_of_lists(corpus, read):
    rows = corpus.load(recipe="hifigan")
    row = first_batch(rows)[0]
    assert isinstance(row, dict)
    assert repr(read(row)) == repr(rows[0])


def test_the_collator_sees_what_a_function_has_changed(corpus):
    def reversed_and_shifted(rows):
        for row in rows:
            row["token_ids"].reverse()
            row["mel"] = np.array(row["mel"], np.float32) + 1
        return tc.Collator("hifigan", fields=["token_ids", "mel"])(rows)

    rows = corpus.load(recipe="hifigan")
    expected = reversed_and_shifted([rows[place] for place in range(3)])
    made.assert_same_batches([first_batch(rows, reversed_and_shifted)], [expected])


def test_formats_and_decoding_still_apply(corpus):
    rows = corpus.load(recipe="hifigan", sampling_rate=8000)
    assert first_batch(rows)[0]["audio"]["sampling_rate"] == 8000
    assert isinstance(first_batch(rows.with_format("numpy"))[0]["mel"], np.ndarray)
    assert list(first_batch(rows.with_format(None, columns=["mel"]))[0]) == ["mel"]
    assert first_batch(rows.with_transform(lambda batch: {"name": batch["id"]}))[0] == {"name": rows[0]["id"]}


def test_loads_at_the_same_time_share_one_copy(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path)
    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(lambda _: corpus.load(recipe="hifigan"), range(4)))
    (copied,) = tmp_path.rglob("*.arrow")
    assert all(rows.cache_files == [{"filename": str(copied)}] for rows in loaded)
    assert {len(rows) for rows in loaded} == {corpus.splits["train"]}


def test_many_row_groups_are_loaded_in_order_and_a_damaged_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    source = write_source(tmp_path / "source", [f"{number}|Hello." for number in range(12)], seconds=25)
    tc.build(source, tmp_path / "out", jobs=1)
    (shard,) = tmp_path.glob("out/default/train-*")
    footer = pq.read_metadata(shard)
    assert footer.num_row_groups > 2
    assert tc.Corpus(tmp_path / "out").load().to_list() == pq.read_table(shard).to_pylist()
    with shard.open("r+b") as file:
        file.seek(footer.row_group(2).column(1).data_page_offset)
        file.write(b"\xff" * 64)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "other")
    with pytest.raises(tc.CorpusError, match=f"{shard.name} .* is damaged"):
        tc.Corpus(tmp_path / "out").load()
    assert not list(tmp_path.glob("other/*/*.arrow"))
