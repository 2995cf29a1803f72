"""Samples that one step of a build has decoded, held in its scratch space for the steps that follow.

Levelling, the aligner, the shards, the audit and the export all read every clip, and decoding FLAC or MP3
takes longer than most of them do.
"""

import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.splice import Data
from tts_corpus.runtime.hashing import digest_bytes
from tts_corpus.runtime.scratch import scratch_space

_LONGEST_SAMPLES = 1 << 22  # ``load`` must never have the whole of a long sound in memory.
_RATE_BYTES = 4


def has_room_for(num_samples: int) -> bool:
    space = scratch_space()
    return space is not None and space.room > 0 and num_samples <= _LONGEST_SAMPLES


def hold(data: Data, samples: NDArray[np.float32], sample_rate: int) -> None:
    """``samples`` must be exactly those that ``decode`` gives for the file ``data``."""
    if (space := scratch_space()) and has_room_for(len(samples)) and (name := _name_of(data)):
        space.put(name, sample_rate.to_bytes(_RATE_BYTES), samples.data)


def recall(data: Data) -> tuple[NDArray[np.float32], int] | None:
    """The mono samples of that file and their rate, if they are held."""
    if (space := scratch_space()) and (name := _name_of(data)) and (path := space.find(name)):
        stored = np.fromfile(path, np.uint8)
        return stored[_RATE_BYTES:].view(np.float32), int.from_bytes(stored[:_RATE_BYTES].tobytes())
    return None


def _name_of(data: Data) -> str | None:
    """None for a file that is too long to be in memory, and for WAV, which is as quick to decode."""
    return digest_bytes(data) if isinstance(data, bytes) and not data.startswith(b"RIFF") else None
