"""Noticing that a loader of the user's own does not bucket."""

import logging
from collections.abc import Mapping

import numpy as np

from tts_corpus.batching.checked_row import Array

_FEWEST_BATCHES, _FEWEST_CLIPS, _MOST_BATCHES = 4, 16, 50
_WASTEFUL_PADDING = 0.15
# The share of all variance in length that lies within batches. It is about 1 at random, and near 0 bucketed.
_MIXED = 0.6


class PaddingWatch:
    """Looks at the first batches, and warns at most once."""

    def __init__(self) -> None:
        # A set, since a corpus that fills one batch gives it again in each epoch, and cannot be bucketed.
        self._seen: set[tuple[int, ...]] = set()
        self._done = False

    def observe(self, batch: Mapping[str, Array]) -> None:
        lengths = next(
            (
                batch[k]
                for k in ("mel_lengths", "codes_lengths", "waveform_lengths", "token_lengths")
                if k in batch
            ),
            (),
        )
        if self._done or len(lengths) < 2 or (ordered := tuple(sorted(map(int, lengths)))) in self._seen:
            return
        self._seen.add(ordered)
        batches = list(self._seen)
        every = np.concatenate(batches)
        self._done = len(batches) >= _MOST_BATCHES
        if len(batches) < _FEWEST_BATCHES or len(every) < _FEWEST_CLIPS:
            return
        padding = 1 - every.sum() / sum(len(one) * one[-1] for one in batches)
        within = sum(np.var(one) * len(one) for one in batches) / (len(every) - len(batches))
        if padding > _WASTEFUL_PADDING and within > _MIXED * every.var(ddof=1):
            self._done = True
            logging.getLogger(__name__).warning(
                "These batches are not bucketed by length, so %.0f%% of them is padding. Use tc.to_torch or "
                "tc.to_tf_dataset. With Dataset.to_tf_dataset, call tc.order_by_bucket first and leave out "
                "shuffle=True. With a DataLoader of your own, give it a tc.BucketSampler.",
                100 * padding,
            )
