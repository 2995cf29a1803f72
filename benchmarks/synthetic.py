"""Synthesised corpora whose phone times are known, made once into the scratch folder.

Each is a folder with wavs/, metadata.csv (``id|text|text|phones|speaker``, Ophelia's layout) and
times.json, which maps each id to ``[phone, start, end]`` in seconds for every speech sound.
"""

import ctypes
import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import espeakng_loader
import numpy as np
import soundfile

from benchmarks.harness import DATA, SCRATCH
from scripts.festival_speech import VOICES, Span, Speech, synthesize


def festival_corpus(voices: Sequence[str] = tuple(VOICES), clips: int = 150, first: int = 1000) -> Path:
    """LJSpeech's sentences from number ``first`` on, shared out among the voices. By default, 17 minutes."""
    lines = _column("ljspeech--full.csv")
    sentences = [text for text in lines if text.isascii()][first : first + clips]
    return _corpus(f"festival-{'-'.join(voices)}-{first}-{clips}", sentences, voices, synthesize)


def spanish_corpus() -> Path:
    """Fifty sentences of CSS10, shared out among three of espeak-ng's Spanish voices."""
    return _corpus("espeak-es", _column("css10--vosyn-spanish.txt"), ("es", "es+f2", "es+m3"), espeak_speech)


def true_times(corpus: Path) -> dict[str, list[Span]]:
    times = json.loads((corpus / "times.json").read_text("utf-8"))
    return {name: [Span(*span) for span in spans] for name, spans in times.items()}


def _column(transcript: str) -> list[str]:
    lines = (DATA / "transcripts" / transcript).read_text("utf-8").splitlines()
    return [line.split("|")[2] for line in lines]


def _corpus(
    name: str,
    sentences: list[str],
    voices: Sequence[str],
    speak: Callable[[list[str], str], Iterable[Speech]],
) -> Path:
    folder = SCRATCH / name
    if (folder / "times.json").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "wavs").mkdir(parents=True)
    lines, times = [], {}
    for turn, voice in enumerate(voices):
        speaker = voice.replace("+", "-")
        for number, speech in enumerate(speak(sentences[turn :: len(voices)], voice)):
            clip = f"{speaker}-{number:04}"
            soundfile.write(folder / "wavs" / f"{clip}.wav", speech.samples.clip(-1, 1), speech.sample_rate)
            tokens = " ".join(token.label for token in speech.tokens)
            lines.append(f"{clip}|{speech.text}|{speech.text}|{tokens}|{speaker}\n")
            times[clip] = [phone for phone in speech.phones if phone.label != "pau"]
    (folder / "metadata.csv").write_text("".join(lines), "utf-8")
    (folder / "times.json").write_text(json.dumps(times), "utf-8")
    return folder


class _Event(ctypes.Structure):
    """espeak_EVENT of speak_lib.h."""

    _fields_ = (
        *(
            (name, ctypes.c_int)
            for name in ("type", "message", "position", "length", "milliseconds", "sample")
        ),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    )


_LAST_EVENT, _WORD_EVENT, _PHONE_EVENT = 0, 1, 7
_SYNCHRONOUS, _IPA_EVENTS, _UTF8 = 2, 3, 1


@cache
def _espeak() -> tuple[ctypes.CDLL, int]:
    """The library and its sample rate. Once it is initialised a second time, it reads freed memory."""
    library, data = ctypes.CDLL(espeakng_loader.get_library_path()), espeakng_loader.get_data_path()
    return library, library.espeak_Initialize(_SYNCHRONOUS, 0, data.encode(), _IPA_EVENTS)


def espeak_speech(sentences: Sequence[str], voice: str) -> Iterable[Speech]:
    """Speak through espeak-ng's library, which reports the sample at which each phone starts."""
    library, rate = _espeak()
    blocks, starts = [], []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event))
    def receive(samples, count, events):
        if count:
            blocks.append(np.ctypeslib.as_array(samples, (count,)) / np.float32(32768))
        for event in events:
            if event.type == _LAST_EVENT:
                return 0
            if event.type in (_WORD_EVENT, _PHONE_EVENT):
                label = event.name.decode() if event.type == _PHONE_EVENT else "<>"
                starts.append((label or "pau", event.sample / rate))

    library.espeak_SetSynthCallback(receive)
    if library.espeak_SetVoiceByName(voice.encode()):
        raise SystemExit(f"espeak-ng has no voice {voice}")
    for text in sentences:
        blocks.clear()
        starts.clear()
        data = text.encode() + b"\0"
        library.espeak_Synth(data, ctypes.c_size_t(len(data)), 0, 1, 0, _UTF8, None, None)
        samples = np.concatenate(blocks)
        sounds = [start for start in starts if start[0] != "<>"]
        ends = [start for _, start in sounds[1:]] + [len(samples) / rate]
        phones = [Span(*sound, end) for sound, end in zip(sounds, ends, strict=True)]
        tokens = [Span(label, start, start) for label, start in starts if label != "pau"]
        yield Speech(text, samples, rate, phones, [], tokens)


if __name__ == "__main__":
    print(festival_corpus(), spanish_corpus(), sep="\n")
