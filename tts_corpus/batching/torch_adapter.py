"""Batches for torch."""

from typing import TYPE_CHECKING, Any, Literal

from tts_corpus.batching.collator import Collator
from tts_corpus.batching.feed import open_feed
from tts_corpus.batching.plan import BatchOptions
from tts_corpus.errors import OptionError
from tts_corpus.extras import require

if TYPE_CHECKING:
    from tts_corpus.batching.torch_loader import Loader


def to_torch(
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
    rank: int | None = None,
    world_size: int | None = None,
    buffer_size: int = 1024,
    **loader_options: Any,
) -> "Loader":
    """A DataLoader of bucketed batches: dictionaries of tensors, with ``id`` as a list of strings.

    Each pass is the next epoch. The loader also has ``set_epoch``, ``state_dict`` and ``load_state_dict``.

    Args:
        dataset: A datasets.Dataset, memory-mapped or in memory, or a streaming datasets.IterableDataset.
        batch_size, max_frames, shuffle, drop_last, seed: As for BucketSampler. ``max_frames`` counts frames
            before reduction, with the collator's padding; under ``by`` it counts that column's unit.
        by: The column to bucket by: a number, list or text. By default frames, or else tokens.
        initial_epoch: The epoch of the first pass.
        rank, world_size: By default those of torch.distributed, if it is initialised.
        buffer_size: How many clips of a stream are bucketed together. About twice as many are in memory.
        loader_options: For DataLoader, such as ``num_workers``, ``persistent_workers`` and ``pin_memory``.

    Raises:
        OptionError: An option is out of range, or the dataset has no such column.

    >>> train = tc.Corpus("out").load("train", recipe="hifigan")
    >>> loader = to_torch(train, tc.Collator("hifigan"), batch_size=8)
    >>> sorted(len(batch["mel"]) for batch in loader)
    [4, 8, 8]
    """
    distributed = require("torch", "torch").distributed
    from tts_corpus.batching.torch_loader import Loader, ToTensors

    joined = distributed.is_available() and distributed.is_initialized()
    if world_size is None:
        world_size = distributed.get_world_size() if joined else 1
    if rank is None and world_size != 1 and not joined:
        raise OptionError("world_size needs a rank, since torch.distributed is not initialised.")
    if rank is None:
        rank = distributed.get_rank() if joined and world_size > 1 else 0
    options = BatchOptions(batch_size, max_frames, shuffle, drop_last, seed, rank, world_size)
    feed = open_feed(dataset, collator, options, by=by, buffer_size=buffer_size, initial_epoch=initial_epoch)
    rows: Any = feed.rows
    return Loader(rows, batch_sampler=feed.sampler, collate_fn=ToTensors(collator), **loader_options)  # type: ignore[arg-type]
