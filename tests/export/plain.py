"""Reading exports, and writing records, without any of the export code."""

import numpy as np
import soundfile

import tts_corpus as tc
from tests.support import cli


def export(corpus, folder, *flags):
    done = cli("export", corpus, "-o", folder, "--format", *flags)
    assert done.status == 0, done.err
    return folder


def rows(corpus, recipe, split="train"):
    return list(tc.Corpus(corpus).load(split, recipe=recipe, audio=True).remove_columns("audio"))


def source_wav(corpus, clip):
    (path,) = (corpus.parent / "source" / "wavs").glob(f"{clip}.*")
    return soundfile.read(path, dtype="float32")[0]


def lines(path):
    return path.read_text("utf-8").split("\n")[:-1]


def magnitudes(samples, window, eps=0.0):
    """The VITS framing, written out."""
    padded = np.pad(samples.astype(float), 384, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 1024)[::256]
    return np.sqrt(np.abs(np.fft.rfft(frames * window)) ** 2 + eps)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
