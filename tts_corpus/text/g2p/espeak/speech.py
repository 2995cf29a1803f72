"""Synthetic speech from espeak-ng, from which an aligner learns roughly how each phone sounds."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tts_corpus.text.g2p.espeak.voice import library, resolve_language
from tts_corpus.text.g2p.isolation import isolated

SAMPLE_RATE = 22_050
# espeak's variants of a language's voice, with their speeds in words a minute.
_VOICES = (("m3", 170), ("f3", 160), ("klatt", 180), ("f2", 175), ("m1", 155), ("f4", 185))
_RATE, _BY_CHARACTER, _UTF8 = 1, 1, 1  # Constants of speak_lib.h.
_Listener = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


class SyntheticSpeech(NamedTuple):
    samples: NDArray[np.float32]
    voice: str


def synthesize(texts: Sequence[str], language: str) -> list[SyntheticSpeech | None]:
    """Each text at ``SAMPLE_RATE``, in several voices by turns, or None where espeak crashed on it."""
    return isolated(partial(_say, language=resolve_language(language)), texts, alone=True)


def _say(texts: Sequence[str], language: str) -> Iterator[SyntheticSpeech]:
    library().set_voice(language)
    identifier, espeak = library().voice.identifier, library()._espeak._library
    blocks: list[bytes] = []

    def keep(samples: int | None, count: int, events: int) -> int:
        if samples:
            blocks.append(ctypes.string_at(samples, 2 * count))
        return 0

    espeak.espeak_SetSynthCallback(listener := _Listener(keep))
    for text, (variant, speed) in zip(texts, cycle(_VOICES)):
        espeak.espeak_SetVoiceByName(f"{identifier}+{variant}".encode())
        espeak.espeak_SetParameter(_RATE, speed, 0)
        espeak.espeak_ng_SetRandSeed(ctypes.c_long(1))  # Its hiss is seeded by the clock.
        blocks.clear()
        data = text.encode()
        espeak.espeak_Synth(data, ctypes.c_size_t(len(data) + 1), 0, _BY_CHARACTER, 0, _UTF8, None, None)
        samples = np.frombuffer(b"".join(blocks), np.int16) / 32768
        yield SyntheticSpeech(samples.astype(np.float32), variant)
    del listener  # It must outlive the calls that use it.
