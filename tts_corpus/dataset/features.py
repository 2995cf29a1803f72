"""The columns that audio and timing give a row. The map steps and ``build`` both make them here."""

from typing import Any

import numpy as np

from tts_corpus.alignment.timing import Timing, durations, frame_boundaries
from tts_corpus.audio.decode import Samples
from tts_corpus.audio.recipe import Recipe
from tts_corpus.audio.waveform import choose_cut
from tts_corpus.dataset.columns import Feature, matrix, sequence, value
from tts_corpus.hashing import digest_values

Row = dict[str, Any]


def recipe_key(recipe: Recipe) -> str:
    """All that, beside the audio, decides the sound columns."""
    tracker = None
    if recipe.store_pitch:
        from tts_corpus.audio.pitch import tracker_version

        tracker = tracker_version()
    return digest_values(recipe._key(), tracker)


def sound_features(recipe: Recipe, spans: bool = False) -> dict[str, Feature]:
    """``spans`` says that clips are cut at times of their own."""
    features = {"mel": matrix(recipe.n_mels, recipe.dtype), "num_frames": value("int32")}
    if recipe.store_pitch:
        features["pitch"] = sequence("float32")
    if recipe.store_energy:
        features["energy"] = sequence("float32")
    if spans or recipe.peak is not None or recipe.trim_db is not None:
        features |= {"start_sample": value("int32"), "end_sample": value("int32"), "gain": value("float32")}
    return features


def sound_row(samples: Samples, recipe: Recipe, span: tuple[float, float] | None = None) -> Row:
    """From a whole file's samples at the recipe's rate. Raises ClipError if they are too few."""
    cut = choose_cut(samples, recipe, span)
    samples = cut.apply(samples)
    mel, energy = recipe._mel_and_energy(samples)
    frames = len(mel)
    if span is not None and recipe.frame_multiple == 1:
        # FastSpeech 2 keeps only as many frames as the durations add up to.
        frames = min(frames, max(1, int(frame_boundaries(np.array(span[1:]), span[0], recipe)[0])))
    row = {
        "mel": mel[:frames].astype(recipe.dtype, copy=False),
        "num_frames": frames,
        "energy": energy[:frames],
        "start_sample": cut.start_sample,
        "end_sample": cut.end_sample,
        "gain": cut.gain,
    }
    if recipe.store_pitch:
        from tts_corpus.audio.pitch import pitch

        row["pitch"] = pitch(
            samples, recipe.sample_rate, recipe._first_centre + recipe.hop_length * np.arange(frames)
        )
    return row


def timed_features(sound: dict[str, Feature]) -> dict[str, Feature]:
    means = {f"token_{name}": sequence("float32") for name in ("pitch", "energy") if name in sound}
    return {"durations": sequence("int32"), **means}


def timed_row(timing: Timing, num_tokens: int, sound: Row, recipe: Recipe) -> Row:
    """Frames for each of ``num_tokens``; an end token, which ``timing`` lacks, lasts none."""
    start = timing.span[0] if timing.span else sound.get("start_sample", 0) / recipe.sample_rate
    lengths = np.zeros(num_tokens, np.int32)
    lengths[: len(timing.ends)] = durations(frame_boundaries(timing.ends, start, recipe), sound["num_frames"])
    row: Row = {"durations": lengths}
    for name, stored in (("pitch", recipe.store_pitch), ("energy", recipe.store_energy)):
        if stored and name in sound:
            from tts_corpus.audio.pitch import token_means

            row[f"token_{name}"] = token_means(
                np.asarray(sound[name]), lengths, fill_unvoiced=name == "pitch"
            )
    return row
