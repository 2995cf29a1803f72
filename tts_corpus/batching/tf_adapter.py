"""Batches for tf.data."""

from collections.abc import Iterator
from typing import Any, Literal

from tts_corpus.batching.checked_row import Array
from tts_corpus.batching.collator import Collator
from tts_corpus.batching.feed import BatchFeed, DatasetRows, StreamSampler, open_feed
from tts_corpus.batching.fields import padded_axes
from tts_corpus.batching.plan import BatchOptions
from tts_corpus.batching.tf_source import from_passes
from tts_corpus.errors import CorpusError
from tts_corpus.extras import require

_PREFETCHED_BATCHES = 2


def to_tf_dataset(
    dataset: Any,
    collator: Collator,
    *,
    batch_size: int | Literal["all"] | None = None,
    max_frames: float | None = None,
    by: str | None = None,
    shuffle: bool = True,
    drop_last: bool = False,
    seed: int = 0,
    initial_epoch: int = 0,
    rank: int = 0,
    world_size: int = 1,
    buffer_size: int = 1024,
) -> Any:
    """A prefetched tf.data.Dataset of the batches that ``to_torch`` gives, which describes the options.

    Each pass is the next epoch. The cardinality is known, except for a stream. An axis has a static size
    where the collator fixes it, and the batch axis where ``drop_last`` does.

    Raises OptionError as ``to_torch`` does, and CorpusError if the first row is missing or faulty.
    The fault of a later row arrives as a TensorFlow error with our message in it.

    >>> train = tc.Corpus("out").load("train", recipe="hifigan")
    >>> to_tf_dataset(train, tc.Collator("hifigan"), batch_size=8).element_spec["mel"].shape
    TensorShape([None, None, 80])
    """
    tf = require("tensorflow", "tf")
    options = BatchOptions(batch_size, max_frames, shuffle, drop_last, seed, rank, world_size)
    feed = open_feed(dataset, collator, options, by=by, buffer_size=buffer_size, initial_epoch=initial_epoch)
    clips = batch_size if drop_last and max_frames is None and batch_size != "all" else None

    # One real row tells the keys and the widths of users' arrays. Padded axes are never guessed from it.
    signature = {}
    for key, array in collator(_first_rows(feed)).items():
        padded = [collator._settings.fixed_size(axis) for axis in padded_axes(key)]
        shape = [clips, *padded, *array.shape[1 + len(padded) :]]
        signature[key] = tf.TensorSpec(shape, tf.string if key == "id" else array.dtype)

    def one_epoch() -> Iterator[dict[str, Array]]:
        for members in feed.sampler:
            yield collator(feed.rows.__getitems__(members), epoch=members.epoch)

    batches = from_passes(tf, one_epoch, signature)
    if not isinstance(feed.sampler, StreamSampler):
        batches = batches.apply(tf.data.experimental.assert_cardinality(len(feed.sampler)))
    # Keras makes iterators that it never reads. Started early, each of them would use up an epoch.
    lazy = tf.data.Options()
    lazy.experimental_warm_start = False
    return batches.prefetch(_PREFETCHED_BATCHES).with_options(lazy)


def _first_rows(feed: BatchFeed) -> Any:
    if isinstance(feed.sampler, StreamSampler):
        rows = feed.sampler.first_rows()
    else:
        rows = [feed.rows[0]] if isinstance(feed.rows, DatasetRows) and len(feed.rows) else []
    if not rows:
        raise CorpusError("The dataset has no rows.")
    return rows
