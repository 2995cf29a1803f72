"""Samples that are held between the steps of a build are those of the file."""

import io
import tempfile

import numpy as np
import pytest
import soundfile

import tts_corpus as tc
from tts_corpus.audio import held, storing
from tts_corpus.audio.decode import decode, load
from tts_corpus.audio.splice import FileBytes
from tts_corpus.runtime.scratch import scratch_space, sharing_scratch_space
from tts_corpus.runtime.workers import local_workers

RATE = 16000


def noise(channels, seed=0):
    return np.random.default_rng(seed).normal(0, 0.5, (RATE, channels)).astype(np.float32)  # Some clips.


def flac(seed):
    soundfile.write(file := io.BytesIO(), noise(1, seed).clip(-1, 1), RATE, format="FLAC")
    return file.getvalue()


def by_soundfile(data):
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0].mean(axis=1)


@pytest.mark.parametrize("channels", [1, 2])
def test_a_span_is_held_as_it_was_rounded_for_its_file(channels):
    with sharing_scratch_space():
        data = storing.encode(storing.Decoded(noise(channels), RATE, 24))
        samples, rate = held.recall(data)
        resampled = load(data, 22050)
    assert (samples.tobytes(), rate) == (by_soundfile(data).tobytes(), RATE)
    np.testing.assert_array_equal(resampled, load(data, 22050))


@pytest.mark.slow
def test_what_a_worker_decodes_is_held_for_the_others():
    files = [flac(seed) for seed in range(4)]
    with sharing_scratch_space(), local_workers(2) as workers:
        list(workers.map(decode, files))
        for data in files:
            np.testing.assert_array_equal(held.recall(data)[0], by_soundfile(data))


def test_with_no_more_room_a_file_is_decoded_again():
    with sharing_scratch_space():
        scratch_space().room = 6 * RATE
        for data in 2 * [flac(0), flac(1)]:
            np.testing.assert_array_equal(decode(data)[0], by_soundfile(data))
        assert len(list(scratch_space().folder.iterdir())) == 1


def test_a_long_clip_is_still_read_from_its_file(tmp_path):
    (tmp_path / "a.flac").write_bytes(flac(0))
    with sharing_scratch_space(), open(tmp_path / "a.flac", "rb") as file:
        np.testing.assert_array_equal(load(FileBytes(file), RATE), by_soundfile(flac(0)))


def test_a_build_leaves_no_samples_behind(tmp_path, monkeypatch):
    for folder in ("source", "temporary"):
        (tmp_path / folder).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    (tmp_path / "source/a.flac").write_bytes(flac(0))
    (tmp_path / "source/metadata.csv").write_text("a|The cat is here.\n")
    assert tc.build(tmp_path / "source", tmp_path / "out", loudness=-23).clips == 1
    assert not list((tmp_path / "temporary").glob("tts-corpus-audio-*"))
