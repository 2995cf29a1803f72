"""The DataLoader behind to_torch. This module imports torch, so only to_torch imports it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader

from tts_corpus.batching.collator import Collator
from tts_corpus.batching.epochs import EpochBatch


@dataclass(frozen=True)
class ToTensors:
    collator: Collator

    def __call__(self, rows: EpochBatch) -> dict[str, Any]:
        batch = self.collator(rows, epoch=getattr(rows, "epoch", None))
        return {
            key: array.tolist() if key == "id" else torch.from_numpy(array) for key, array in batch.items()
        }


class Loader(DataLoader[Any]):
    """A DataLoader that can save its place."""

    batch_sampler: Any

    # Workers take batches from the sampler ahead of time, so the place to resume from is counted here.
    _delivered: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[dict[str, Any]]:  # type: ignore[override]
        state = self._delivered = self.batch_sampler._upcoming_state()
        for batch in super().__iter__():
            state["batches"] += 1
            yield batch
        self._delivered = None

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. Without it, each pass is the next epoch."""
        self.batch_sampler.set_epoch(epoch)
        self._delivered = None

    def state_dict(self) -> dict[str, Any]:
        """The epoch, and how many of its batches the loop has received."""
        return dict(self._delivered or self.batch_sampler.state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Start the next pass after ``state``. Raises OptionError if data or options have changed."""
        self.batch_sampler.load_state_dict(state)
        self._delivered = None
