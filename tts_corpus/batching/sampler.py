"""The batch sampler that torch and tf.data share."""

import logging
from collections.abc import Iterator
from typing import Literal

from numpy.typing import ArrayLike

from tts_corpus.batching.epochs import EpochBatch, ResumableBatches
from tts_corpus.batching.plan import BatchOptions, BatchPlan
from tts_corpus.hashing import digest_bytes, digest_values


class BucketSampler(ResumableBatches):
    """Yields lists of row indices: batches of clips with similar lengths, in random order.

    Each pass is the next epoch, and ``set_epoch`` chooses one. The order depends only on the seed and the
    epoch. Every clip comes exactly once an epoch, and ``len()`` is the same in all epochs.

    Args:
        lengths: One number for each clip: frames, tokens, seconds or any other measure.
        batch_size: The most clips in a batch, or "all".
        max_frames: The most that a batch's size times its longest length may be, in the unit of ``lengths``.
        shuffle: If False, every epoch runs from the shortest clip to the longest.
        drop_last: Leave out clips, others in each epoch, so that every batch has ``batch_size``. Under
            ``max_frames`` no batch counts as incomplete, and only those that ranks cannot share are left out.
        seed: Must be the same on all ranks.
        rank, world_size: Ranks get disjoint batches in equal number. A few batches are split to that end.

    Raises:
        OptionError: An option or a length is out of range, or one clip alone is over ``max_frames``.

    >>> sorted(sorted(batch) for batch in BucketSampler([90, 10, 95, 12], batch_size=2))
    [[0, 2], [1, 3]]
    """

    def __init__(
        self,
        lengths: ArrayLike,
        *,
        batch_size: int | Literal["all"] | None = None,
        max_frames: float | None = None,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        options = BatchOptions(
            batch_size=batch_size,
            max_frames=max_frames,
            shuffle=shuffle,
            drop_last=drop_last,
            seed=seed,
            rank=rank,
            world_size=world_size,
        )
        self._plan = BatchPlan(lengths, options)
        self._rank = rank
        super().__init__(digest_values(options.shared(), digest_bytes(self._plan.lengths.data)))
        if len(self._plan.lengths) and not len(self):
            logging.getLogger(__name__).warning(
                "drop_last leaves no batch: there are only %d clips.", len(self._plan.lengths)
            )

    def __len__(self) -> int:
        return self._plan.num_steps

    def _batches(self, epoch: int, skip: int) -> Iterator[EpochBatch]:
        for step in self._plan.steps(epoch, skip=skip):
            yield EpochBatch(step[self._rank].tolist(), epoch)
