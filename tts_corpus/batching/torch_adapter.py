"""Batches for torch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from tts_corpus.batching.feed import open_feed
from tts_corpus.batching.plan import BatchOptions
from tts_corpus.runtime.errors import OptionError
from tts_corpus.runtime.extras import require

if TYPE_CHECKING:
    from tts_corpus.batching.torch_loader import Loader


def to_torch(
    dataset: Any,
    collator: Callable[..., Any],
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
    balance: str | None = None,
    temperature: float | None = None,
    weights: str | None = None,
    reference: bool = False,
    **loader_options: Any,
) -> "Loader":
    """A DataLoader of bucketed batches: dictionaries of tensors, with text as lists of strings.

    Each pass is the next epoch. The loader also has ``set_epoch``, ``state_dict`` and ``load_state_dict``.
    It needs no option to go through ``accelerator.prepare`` or to a Lightning Trainer.

    Args:
        dataset: A datasets.Dataset, memory-mapped or in memory, or a streaming datasets.IterableDataset.
        collator: A Collator, or any callable that takes a list of rows. Its NumPy arrays become tensors.
        batch_size, max_frames, shuffle, drop_last, seed: As for BucketSampler. ``max_frames`` counts frames
            before reduction, with the collator's padding; under ``by`` it counts that column's unit.
        by: The column to bucket by: a number, list or text. By default frames, or else tokens.
        initial_epoch: The epoch of the first pass.
        rank, world_size: By default those of torch.distributed, if it is initialised.
        buffer_size: How many clips of a stream are bucketed together. A quarter more are in memory.
        balance, temperature, weights: As for BucketSampler, but ``balance`` and ``weights`` name columns.
        reference: Give each clip another clip of its speaker from ``dataset``, chosen by seed and epoch. This
            adds ``reference_id``, and ``reference_KEY`` for each key of the batch. A clip whose speaker has
            no other gets an empty reference, with the id "" and lengths of 0.
        loader_options: For DataLoader, such as ``num_workers``, ``persistent_workers`` and ``pin_memory``.

    Raises:
        OptionError: An option is out of range, or the dataset has no such column.

    >>> train = tc.Corpus("out").load("train", recipe="hifigan")
    >>> loader = to_torch(train, tc.Collator("hifigan"), batch_size=8)
    >>> sorted(len(batch["mel"]) for batch in loader)
    [4, 8, 8]
    """
    require("torch", "torch")
    from tts_corpus.batching.torch_loader import Loader, LoaderState, group_ranks

    joined = group_ranks()
    undecided = rank is None and world_size is None and not joined
    if world_size is None:
        world_size = joined[1] if joined else 1
    if rank is None and world_size != 1 and not joined:
        raise OptionError("world_size needs a rank, since torch.distributed is not initialised.")
    if rank is None:
        rank = joined[0] if joined and world_size > 1 else 0
    options = BatchOptions(batch_size, max_frames, shuffle, drop_last, seed, rank, world_size)
    feed = open_feed(
        dataset,
        collator,
        options,
        by=by,
        buffer_size=buffer_size,
        balance=balance,
        temperature=temperature,
        weights=weights,
        reference=reference,
    )
    sampler = feed.sampler(options)
    sampler.set_epoch(initial_epoch)
    state = LoaderState(sampler, options, feed.sampler if undecided else None)
    return Loader.of(feed.rows, state, collator, **loader_options)
