import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.batching import made
from tests.support import SHARED, needs_shared
from tts_corpus import Collator, CorpusError, Recipe
from tts_corpus.audio.named import NAMED


def reference(recipe):
    wav = SHARED / "reference" / "wav" / "LJ001-0008_22050.wav"
    row = {"id": "LJ001-0008", "audio": {"bytes": None, "path": str(wav)}}
    return row, np.load(SHARED / "reference" / recipe / "LJ001-0008.npz")


@needs_shared
def test_features_on_the_fly_equal_the_upstreams():
    for recipe, fields in [("vits", ["mel", "linear"]), ("fastspeech2", ["mel", "energy"])]:
        row, expected = reference(recipe)
        batch = Collator(recipe, fields=fields)([row])
        for name in fields:
            assert_allclose(batch[name][0], expected[name], atol=3e-3)


@needs_shared
@pytest.mark.parametrize("offset", range(4))
def test_the_linear_spectrogram_shifts_with_the_offset_as_ophelias_does(offset):
    row, expected = reference("dctts")
    batch = Collator("dctts", fields=["mel", "linear"], reduction=4, offset=offset)([row])
    assert_allclose(batch["mel"][0], expected["mel"][offset::4], atol=2e-4)
    assert_allclose(batch["linear"][0], np.pad(expected["linear"][offset:], [(0, offset), (0, 0)]), atol=2e-3)


def test_waveforms_are_whole_and_padded_with_zeros():
    (short, short_samples), (long, long_samples) = made.spoken(0, 0.2), made.spoken(1, 0.3)
    batch = Collator("hifigan", fields=["waveform"])([short, long])
    assert batch.keys() == {"waveform", "waveform_lengths"}
    assert batch["waveform_lengths"].tolist() == [4410, 6615]
    assert_array_equal(batch["waveform"], [np.pad(short_samples, (0, 2205)), long_samples])


@pytest.mark.parametrize("name", NAMED)
def test_a_fixed_shape_holds_the_longest_waveform_with_that_many_frames(name):
    recipe = Recipe.named(name)
    longest = max(count for count in range(8000) if recipe.num_frames(count) <= 20)
    collator = Collator(recipe, fields=["mel", "linear", "waveform"], fixed_frames=10, reduction=2)
    first, second = (
        collator([made.spoken(0, count / recipe.sample_rate, recipe.sample_rate)[0]])
        for count in (longest, 2000)
    )
    assert first["waveform_lengths"].tolist() == [longest]
    assert [array.shape for array in first.values()] == [array.shape for array in second.values()]


@pytest.mark.parametrize("name", ["hifigan", "tacotron2"])
def test_segments_are_random_and_their_samples_lie_under_their_frames(name):
    row, samples = made.spoken(0, 0.15)
    frames = Recipe.named(name).num_frames(len(samples))
    collator = Collator(name, fields=["mel", "waveform"], segment_frames=8)
    starts = set()
    for epoch in range(60):
        batch = collator([row | {"mel": made.row([frames])["mel"]}], epoch=epoch)
        start = int(batch["mel"][0, 0, 0])
        assert batch["mel"][0, :, 0].tolist() == list(range(start, start + 8))
        assert_array_equal(batch["waveform"][0], samples[start * 256 : (start + 8) * 256])
        starts.add(start)
    assert starts == set(range(len(samples) // 256 - 7))


def test_a_clip_shorter_than_a_segment_is_padded():
    batch = Collator("hifigan", fields=["mel", "waveform"], segment_frames=32)([made.spoken(0, 0.1)[0]])
    assert (batch["mel"].shape, batch["waveform"].shape) == ((1, 32, 80), (1, 8192))
    assert (batch["mel_lengths"][0], batch["waveform_lengths"][0]) == (8, 2048)


def test_a_rows_cut_and_gain_apply_and_a_spare_frame_is_cropped():
    row, samples = made.spoken(0, 0.5)
    row |= {"start_sample": 1000, "end_sample": 3560, "gain": 0.5, "num_frames": 10}
    batch = Collator("fastspeech2", fields=["waveform", "mel", "linear"])([row])
    assert_array_equal(batch["waveform"][0], samples[1000:3560] * 0.5)
    assert (batch["mel"].shape, batch["linear"].shape) == ((1, 10, 80), (1, 10, 513))


def test_audio_is_resampled_to_the_recipe():
    batch = Collator("whisper", fields=["waveform", "mel"])([made.spoken(0, 0.5, 48000)[0]])
    assert (batch["waveform_lengths"][0], batch["mel_lengths"][0]) == (8000, 50)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_frames": 18}, "has 18 frames, but its audio gives 17 under hifigan"),
        ({"num_frames": 16}, "has 16 frames, but its audio gives 17"),
        ({"audio": None, "num_frames": 17}, "audio=True"),
        ({"audio": {"bytes": b"no audio", "path": None}}, "cannot be read"),
        ({"audio": {"array": np.zeros(9)}}, "neither bytes nor an array and its sampling_rate"),
        (made.spoken(0, 0.001)[0], "too short"),
    ],
)
def test_faulty_audio_is_named(change, message):
    with pytest.raises(CorpusError, match=f"Clip 'clip0' .*{message}"):
        Collator("hifigan", fields=["linear"])([made.spoken(0, 0.2)[0] | change])
