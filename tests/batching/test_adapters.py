import json
import pickle
import time
from itertools import chain, islice

import datasets
import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import torch
from accelerate import Accelerator, skip_first_batches
from datasets.distributed import split_dataset_by_node

from tests.batching import made
from tts_corpus import BucketSampler, Collator, CorpusError, order_by_bucket, to_tf_dataset, to_torch
from tts_corpus.runtime.errors import OptionError

COUNT = 50
NAMES = sorted(f"clip{number}" for number in range(COUNT))
FIELDS = ["id", "token_ids", "mel", "durations", "attention_guide", "frame_places"]
COLLATOR = Collator("hifigan", fields=FIELDS, reduction=3, offset="random")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    made.dataset(COUNT).save_to_disk(folder, num_shards=3)
    return folder


@pytest.fixture
def data(folder):
    return datasets.load_from_disk(folder)


@pytest.fixture(params=["dataset", "stream"])
def source(request, data):
    return data if request.param == "dataset" else data.to_iterable_dataset(num_shards=4)


def by_hand(rows, epoch, **options):
    sampler = BucketSampler([row["num_frames"] for row in rows], **options)
    sampler.set_epoch(epoch)
    return [COLLATOR([rows[index] for index in batch], epoch=epoch) for batch in sampler]


@pytest.mark.slow
@pytest.mark.parametrize("adapter", [to_torch, to_tf_dataset])
@pytest.mark.parametrize("in_memory", [False, True])
def test_each_pass_is_the_next_epoch_of_sampler_and_collator(folder, adapter, in_memory):
    data = datasets.load_from_disk(folder, keep_in_memory=in_memory)
    batches = adapter(data, COLLATOR, batch_size=8, seed=5, initial_epoch=2)
    assert len(batches) == 7
    for epoch in (2, 3):
        made.assert_same_batches(batches, by_hand(made.rows(COUNT), epoch, batch_size=8, seed=5))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"batch_size": 6, "drop_last": True}, {"max_frames": 200}])
def test_both_adapters_give_the_same_batches(source, options):
    pair = [
        adapter(source, COLLATOR, seed=1, buffer_size=16, **options) for adapter in (to_torch, to_tf_dataset)
    ]
    for _ in range(2):
        made.assert_same_batches(*pair)


def test_selected_shuffled_filtered_and_joined_rows(data):
    joined = datasets.concatenate_datasets([data.select([9, 4, 30]), data.select(range(10, 30))])
    joined = joined.shuffle(seed=0).filter(lambda frames: frames > 8, input_columns="num_frames")
    sides = [joined.select_columns(["id", "mel"]), joined.remove_columns(["id", "mel"])]
    rows = [made.rows(COUNT)[int(name[4:])] for name in joined[:]["id"]]
    for view in (joined, joined.with_format("torch"), datasets.concatenate_datasets(sides, axis=1)):
        made.assert_same_batches(to_torch(view, COLLATOR, batch_size=4), by_hand(rows, 0, batch_size=4))


def test_a_users_transform_runs(data):
    renamed = data.with_transform(lambda columns: {**columns, "id": [name.upper() for name in columns["id"]]})
    assert sorted(chain(*made.ids(to_torch(renamed, COLLATOR, batch_size=25)))) == [n.upper() for n in NAMES]


@pytest.mark.parametrize("by", ["num_tokens", "token_ids", "mel", "id"])
def test_bucketing_by_any_column(source, by):
    lengths = {row["id"]: row[by] if by == "num_tokens" else len(row[by]) for row in made.rows(COUNT)}
    found = chain(*made.ids(to_torch(source, COLLATOR, batch_size=8, by=by, shuffle=False)))
    assert [lengths[name] for name in found] == sorted(lengths.values())


def test_a_budget_pays_for_the_collators_padding(source):
    collator = Collator("hifigan", reduction=2, frame_multiple=8)
    cells = [2 * batch["mel_mask"].numel() for batch in to_torch(source, collator, max_frames=150)]
    assert 100 < max(cells) <= 150


@pytest.mark.parametrize("columns", [["id", "audio", "seconds"], ["id", "audio"]])
def test_audio_alone_is_bucketed_by_its_frames(columns):
    seconds = [0.5, 0.1, 0.52, 0.12]
    rows = [made.spoken(number, length)[0] | {"seconds": length} for number, length in enumerate(seconds)]
    data = datasets.Dataset.from_list(rows).cast_column("audio", datasets.Audio(decode=False))
    batches = list(to_torch(data.select_columns(columns), Collator("hifigan"), max_frames=90, shuffle=False))
    assert [batch["mel_lengths"].tolist() for batch in batches] == [[8, 10], [43, 44]]


def test_text_alone_is_bucketed_by_its_tokens(data):
    prompts = data.select_columns(["id", "token_ids", "num_tokens"])
    (batch,) = to_torch(prompts, Collator("hifigan"), batch_size="all", shuffle=False)
    assert batch["token_lengths"].tolist() == sorted(row["num_tokens"] for row in made.rows(COUNT))


@pytest.mark.slow
@pytest.mark.parametrize(("context", "persistent"), [("fork", False), ("fork", True), ("spawn", True)])
def test_workers_change_nothing(source, context, persistent):
    workers = {"multiprocessing_context": context, "persistent_workers": persistent}
    options = {"batch_size": 8, "buffer_size": 20}
    alone = to_torch(source, COLLATOR, **options)
    loader = to_torch(source, COLLATOR, num_workers=1 if context == "spawn" else 2, **options, **workers)
    assert isinstance(loader, torch.utils.data.DataLoader)
    for _ in range(2):
        made.assert_same_batches(loader, alone)


def test_workers_receive_file_names_and_not_data(data):
    loader = to_torch(data, COLLATOR, batch_size=8)
    list(loader)
    assert len(pickle.dumps(loader.dataset)) < data.data.nbytes / 10


@pytest.mark.slow
def test_a_loader_resumes_after_the_last_batch_received_however_far_workers_have_read(source):
    whole, saver, resumed = (
        to_torch(source, COLLATOR, batch_size=4, buffer_size=20, num_workers=workers) for workers in (0, 2, 0)
    )
    for loader in (whole, saver):
        loader.set_epoch(3)
    list(islice(saver, 5))
    resumed.load_state_dict(json.loads(json.dumps(saver.state_dict())))
    made.assert_same_batches(resumed, list(whole)[5:])
    assert resumed.state_dict() == whole.state_dict()
    made.assert_same_batches(resumed, whole)


@pytest.mark.slow
@pytest.mark.parametrize("buffer_size", [1, 7, 25, 49, 50, 1000])
@pytest.mark.parametrize("options", [{"batch_size": 4}, {"max_frames": 160}])
def test_ranks_share_a_stream_equally(data, buffer_size, options):
    stream = data.to_iterable_dataset(num_shards=5)
    shares = [
        made.ids(to_torch(stream, COLLATOR, rank=rank, world_size=3, buffer_size=buffer_size, **options))
        for rank in range(3)
    ]
    assert len({len(share) for share in shares}) == 1
    assert sorted(chain(*chain(*shares))) == NAMES


@pytest.mark.parametrize(("count", "options"), [(50, {"batch_size": 1}), (2, {"batch_size": 4})])
def test_a_stream_whose_end_ranks_cannot_share_is_padded(data, count, options, caplog):
    stream = data.select(range(count)).to_iterable_dataset()
    shares = [
        made.ids(to_torch(stream, COLLATOR, rank=rank, world_size=3, buffer_size=7, **options))
        for rank in range(3)
    ]
    assert [len(share) for share in shares] == [(count + 1) // 3] * 3
    assert set(chain(*chain(*shares))) == {f"clip{number}" for number in range(count)}
    assert "1 clips come twice" in caplog.text


def test_one_accelerated_process_keeps_its_epochs_and_can_go_back(data, caplog):
    plain = to_torch(data, COLLATOR, batch_size=8)
    expected = [made.ids(plain) for _ in range(4)]
    loader = to_torch(data, COLLATOR, batch_size=8, initial_epoch=2)
    prepared = Accelerator(cpu=True).prepare(pickle.loads(pickle.dumps(loader)))
    assert [made.ids(prepared) for _ in range(2)] == expected[2:]
    prepared.set_epoch(1)
    assert made.ids(skip_first_batches(prepared, 3)) == expected[1][3:]
    assert made.ids(prepared) == expected[2]
    next(iter(Accelerator(cpu=True).prepare(loader)))
    loader.state_dict()
    assert "reads ahead" in caplog.text


def test_an_endless_stream_is_bucketed_within_its_buffer():
    read = []

    def endless():
        while True:
            read.append(None)
            yield {"id": str(len(read)), "token_ids": [1] * (1 + len(read) * 37 % 100)}

    stream = datasets.IterableDataset.from_generator(endless)
    batches = list(islice(to_torch(stream, Collator("hifigan"), batch_size=8, buffer_size=128), 100))
    assert 800 < len(read) <= 800 + 3 * 128
    assert torch.cat([batch["token_mask"].ravel() for batch in batches]).float().mean() > 0.88


def test_a_stream_keeps_little_more_than_one_buffer_in_memory():
    mel, held = np.zeros((40, 80), np.float32), []
    features = datasets.Features({name: made.FEATURES[name] for name in ("mel", "num_frames")})
    table = datasets.Dataset.from_dict({"mel": [mel] * 64, "num_frames": [40] * 64}, features).data.table
    rows = datasets.Dataset(pa.concat_tables([table] * 32)).to_iterable_dataset().with_format("arrow")
    read, used = [], 0

    def counted(batch):
        read.append(len(batch))
        return batch

    stream = rows.map(counted, batched=True, batch_size=64, features=features)
    for batch in to_torch(stream, list, batch_size=32, buffer_size=512):
        used += len(batch)
        held.append(sum(read) - used)
    assert used == 2048
    assert max(held) <= 512 * 1.25 + 64 + 32  # With one read, and the batch that waits for the next buffer.


def test_a_stream_reshuffles_and_may_be_mapped(data):
    stream = data.to_iterable_dataset(num_shards=5).map(lambda row: {"token_ids": row["token_ids"][::-1]})
    loader = to_torch(stream.shuffle(seed=0, buffer_size=4), COLLATOR, batch_size=8, buffer_size=16)
    first, second = made.ids(loader), made.ids(loader)
    assert first != second
    assert sorted(chain(*first)) == sorted(chain(*second)) == NAMES
    assert sorted(map(len, first)) == [2] + [8] * 6


def test_the_signature_is_static_only_where_options_fix_it(data):
    def shapes(collator, **options):
        spec = to_tf_dataset(data.select([0, 0]), collator, batch_size=2, **options).element_spec
        return [spec[key].shape.as_list() for key in ("mel", "attention_guide", "token_mask", "frame_places")]

    assert shapes(COLLATOR) == [[None, None, 80], [None] * 3, [None] * 2, [None, None, 2]]
    fixed = Collator("hifigan", fields=FIELDS, fixed_tokens=16, fixed_frames=64)
    assert shapes(fixed, drop_last=True) == [[2, 64, 80], [2, 16, 64], [2, 16], [2, 64, 2]]


def test_tensorflow_gets_any_id_unchanged():
    names = ["a", "größe 7", "声"]
    data = datasets.Dataset.from_dict({"id": names, "token_ids": [[1]] * 3})
    (batch,) = to_tf_dataset(data, Collator("hifigan"), batch_size="all", shuffle=False)
    assert [name.decode() for name in batch["id"].numpy()] == names


@pytest.mark.slow
def test_tf_passes_may_be_abandoned_interleaved_and_repeated(data):
    batches = to_tf_dataset(data, COLLATOR, batch_size=8)
    first = iter(batches)
    seen = [next(first)]
    for _ in range(6):
        next(iter(batches))
        seen.append(next(first))
    expected = [by_hand(made.rows(COUNT), epoch, batch_size=8) for epoch in (0, 7, 8)]
    made.assert_same_batches(seen, expected[0])
    made.assert_same_batches(batches.repeat(2), expected[1] + expected[2])


@pytest.mark.slow
def test_batches_that_tensorflow_collates_at_once_keep_their_order_and_values():
    rows = [made.spoken(number, 0.3 + number % 7 / 3)[0] | {"seconds": 1.0} for number in range(40)]
    collator = Collator("hifigan", fields=["id", "mel", "waveform"])
    data = datasets.Dataset.from_list(rows)
    batches = to_tf_dataset(data, collator, batch_size=1, by="seconds", shuffle=False)
    made.assert_same_batches(batches, [collator([row]) for row in rows])


@pytest.mark.parametrize("as_transform", [False, True])
def test_tensorflow_calls_a_users_code_from_one_thread_at_a_time(data, as_transform):
    running, most = [], []

    def slowly(rows):
        running.append(rows)
        time.sleep(0.01)
        most.append(len(running))
        running.pop()
        return rows

    if as_transform:
        batches = to_tf_dataset(data.with_transform(slowly), COLLATOR, batch_size=8)
    else:
        batches = to_tf_dataset(data, lambda rows: COLLATOR(slowly(rows)), batch_size=8)
    assert (len(list(batches)), max(most)) == (7, 1)


def test_a_later_faulty_row_stops_tensorflow_with_our_message():
    data = datasets.Dataset.from_dict({"id": ["a", "b"], "token_ids": [[1], [1, 2, 3]]})
    with pytest.raises(tf.errors.OpError, match="Clip 'b' needs room for 3 tokens"):
        list(to_tf_dataset(data, Collator("hifigan", fixed_tokens=2), batch_size=1))


class MeanFrame(keras.Model):
    def __init__(self, seen):
        super().__init__()
        self.frame = self.add_weight(shape=[80])
        self.record = lambda ids: seen.append([name.decode() for name in ids])

    def call(self, batch):
        tf.numpy_function(self.record, [batch["id"]], [])
        self.add_loss(tf.reduce_mean((batch["mel"] - self.frame) ** 2))
        return self.frame


@pytest.mark.slow
def test_keras_fit_sees_one_epoch_after_another(source):
    seen = []
    model = MeanFrame(seen)
    model.compile(optimizer="sgd", jit_compile=False)
    model.fit(to_tf_dataset(source, COLLATOR, batch_size=8), epochs=3, verbose=0, shuffle=False)
    loader = to_torch(source, COLLATOR, batch_size=8)
    assert seen == made.ids(chain(loader, loader, loader))


@pytest.mark.slow
def test_fixed_shapes_feed_a_stock_model_under_xla(data):
    collator = Collator("hifigan", fields=["token_ids", "durations"], fixed_tokens=16)
    batches = to_tf_dataset(data, collator, batch_size=8, drop_last=True)
    pairs = batches.map(lambda batch: (batch["token_ids"], batch["durations"][..., None]))
    model = keras.Sequential([keras.Input([16], dtype="int64"), keras.layers.Embedding(50, 1)])
    model.compile(optimizer=keras.optimizers.SGD(1.0), loss="mse", jit_compile=True)
    first, last = model.fit(pairs, epochs=2, verbose=0, shuffle=False).history["loss"]
    assert last < first


@pytest.mark.slow
def test_to_tf_dataset_of_datasets_is_bucketed_after_ordering(data):
    ordered = order_by_bucket(data.shuffle(seed=0), batch_size=8, seed=1, epoch=2)
    found = list(ordered.to_tf_dataset(batch_size=8, collate_fn=COLLATOR, collate_fn_args={"epoch": 2}))
    rows = [made.rows(COUNT)[int(name[4:])] for name in data.shuffle(seed=0)[:]["id"]]
    expected = sorted(by_hand(rows, 2, batch_size=8, seed=1), key=lambda batch: -len(batch["id"]))
    assert made.ids(found) == made.ids(expected)
    assert [batch["mel"].numpy().tolist() for batch in found] == [batch["mel"].tolist() for batch in expected]


def test_sampler_and_collator_serve_a_plain_data_loader(data):
    sampler = BucketSampler(data["num_frames"], batch_size=8)
    loader = torch.utils.data.DataLoader(data, batch_sampler=sampler, collate_fn=COLLATOR)
    made.assert_same_batches(loader, by_hand(made.rows(COUNT), 0, batch_size=8))


@pytest.mark.parametrize("adapter", [to_torch, to_tf_dataset])
def test_wrong_usage(data, adapter):
    split_stream = split_dataset_by_node(data.to_iterable_dataset(num_shards=2), rank=0, world_size=2)
    for arguments, options, message in [
        ((datasets.DatasetDict(train=data), COLLATOR), {}, "one split"),
        ((data, "hifigan"), {}, "must be a tts_corpus.Collator"),
        ((data, COLLATOR), {"by": "frames"}, "no column 'frames'"),
        ((data.select_columns("id"), COLLATOR), {}, "No column tells the length"),
        ((data.to_iterable_dataset(), COLLATOR), {"batch_size": "all"}, "whole stream"),
        ((split_stream, COLLATOR), {"rank": 0, "world_size": 2}, "already split"),
    ]:
        with pytest.raises(OptionError, match=message):
            adapter(*arguments, **{"batch_size": 2, **options})


def test_a_wrong_recipe_fails_before_tensorflow_starts(data):
    with pytest.raises(CorpusError, match="recipe vocos has 100"):
        to_tf_dataset(data, Collator("vocos"), batch_size=2)


def test_rows_without_a_length_matter_only_until_they_are_filtered_out():
    data = datasets.Dataset.from_dict({"token_ids": [[1], None, [1, 2]]})
    with pytest.raises(CorpusError, match="Some rows have no token_ids"):
        to_torch(data, Collator("hifigan"), batch_size=2)
    (batch,) = to_torch(data.select([2, 0]), Collator("hifigan"), batch_size=2, shuffle=False)
    assert batch["token_ids"].tolist() == [[1, 0], [1, 2]]
