"""Samples that one step of a build has decoded, held in its scratch space for the steps that follow.

Levelling, the aligner, the shards, the audit and the export all read every clip, and decoding FLAC or MP3
takes longer than most of them do.
"""

import numpy as np
from numpy.typing import NDArray

from tts_corpus.runtime.hashing import digest_bytes
from tts_corpus.runtime.scratch import ScratchSpace, scratch_space

_LONGEST_SAMPLES = 1 << 22  # ``load`` must never have the whole of a long sound in memory.
_RATE_BYTES = 4


def has_room_for(num_samples: int) -> bool:
    space = scratch_space()
    return space is not None and space.room > 0 and num_samples <= _LONGEST_SAMPLES


def hold(data: bytes, samples: NDArray[np.float32], sample_rate: int) -> None:
    """``samples`` must be exactly those that ``decode`` gives for the file ``data``."""
    if (space := _space_for(data)) and has_room_for(len(samples)):
        space.put(digest_bytes(data), sample_rate.to_bytes(_RATE_BYTES), samples.data)


def recall(data: bytes) -> tuple[NDArray[np.float32], int] | None:
    """The mono samples of that file and their rate, if they are held."""
    if (space := _space_for(data)) and (path := space.find(digest_bytes(data))):
        stored = np.fromfile(path, np.uint8)
        return stored[_RATE_BYTES:].view(np.float32), int.from_bytes(stored[:_RATE_BYTES].tobytes())
    return None


def _space_for(data: bytes) -> ScratchSpace | None:
    """WAV is as quick to decode as to recall."""
    return None if data[:4] == b"RIFF" else scratch_space()
