"""The collator and the adapters on what ``build`` really writes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tts_corpus as tc
from tests.batching import made
from tts_corpus.sample import write_sample

TRIMMED = tc.Recipe.named("vits", name="trimmed", peak=0.5, trim_db=30)
RECIPES = ["hifigan", "dctts", "fastspeech2", "kaldi", "whisper"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"))


@pytest.fixture(scope="module")
def corpus(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "corpus"
    tc.build(source, folder, recipes=RECIPES, jobs=1)
    return tc.Corpus(folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_collates_consistently_and_alike_when_streamed(corpus, name):
    fields = ["id", "speaker_id", "token_ids", "char_ids", "mel", "durations", "linear", "waveform", "energy"]
    collator = tc.Collator(corpus.recipes[name], fields=fields, reduction=2, offset="random", blank_id=0)
    loaded, streamed = (
        list(tc.to_torch(rows, collator, batch_size=5, shuffle=False))
        for rows in (corpus.load("train", recipe=name, audio=True, streaming=way) for way in (False, True))
    )
    made.assert_same_batches(streamed, loaded)
    assert sum(len(batch["id"]) for batch in loaded) == corpus.splits["train"]
    for batch in loaded:
        assert_array_equal(batch["durations"].sum(1), batch["mel_lengths"])
        assert batch["linear"].shape[1] == 2 * batch["mel"].shape[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_mels_on_the_fly_equal_the_stored_ones_and_keep_to_a_budget(corpus, name):
    collator = tc.Collator(corpus.recipes[name], fields=["id", "mel"])
    stored = corpus.load("train", recipe=name)
    mels = {str(row["id"]): row["mel"] for row in stored.with_format("numpy")}
    for batch in tc.to_torch(corpus.load("train"), collator, max_frames=1000):
        assert batch["mel_mask"].numel() <= 1000
        for clip, mel, mask in zip(batch["id"], batch["mel"], batch["mel_mask"], strict=True):
            assert_allclose(mel[mask], mels.pop(clip), atol=1e-5)
    assert not mels


def test_the_waveform_of_a_trimmed_and_scaled_clip_gives_its_stored_mel(source, tmp_path):
    lines = (source / "metadata.csv").read_text("utf-8").splitlines()
    (tmp_path / "text.csv").write_text(
        "".join("|".join(line.split("|")[:3]) + "\n" for line in lines), "utf-8"
    )
    tc.build(tmp_path / "text.csv", tmp_path / "corpus", recipes=[TRIMMED], audio_dir=source / "wavs", jobs=1)
    rows = tc.Corpus(tmp_path / "corpus").load("train", recipe="trimmed", audio=True)
    assert min(rows[:3]["start_sample"]) > 0
    batch = tc.Collator(TRIMMED, fields=["mel", "waveform"])(rows[:3])
    for samples, count, mel, mask in zip(
        batch["waveform"], batch["waveform_lengths"], batch["mel"], batch["mel_mask"], strict=True
    ):
        assert_allclose(TRIMMED.mel(samples[:count]), mel[mask], atol=1e-5)


@pytest.mark.slow
def test_stored_statistics_centre_each_speakers_pitch(corpus):
    collator = tc.Collator(
        corpus.recipes["fastspeech2"],
        fields=["speaker_id", "pitch", "voiced", "energy", "token_pitch", "token_energy"],
        statistics=corpus.statistics["fastspeech2"],
        per_speaker=True,
    )
    batch = collator(corpus.load("train", recipe="fastspeech2").with_format("arrow")[:])
    for speaker in range(len(corpus.speakers)):
        pitch = batch["pitch"][batch["voiced"] & (batch["speaker_id"] == speaker)[:, None]]
        low, middle, high = np.percentile(pitch, [16, 50, 84])
        assert abs(middle) < 0.5
        assert 1 < high - low < 3


@pytest.mark.slow
def test_the_librarys_to_tf_dataset_takes_rows_with_audio(corpus):
    rows = tc.order_by_bucket(corpus.load("train", recipe="hifigan", audio=True), batch_size=4)
    collator = tc.Collator("hifigan", fields=["id", "mel", "waveform"], segment_frames=8)
    (batch,) = rows.to_tf_dataset(batch_size=4, collate_fn=collator).take(1)
    assert_array_equal(batch["waveform"], collator(rows[:4])["waveform"])


def test_users_arrays_stored_guides_and_prompts(source, corpus, tmp_path):
    rows = corpus.load("train", recipe="hifigan").select_columns(["id", "num_tokens", "num_frames"])
    rng = np.random.default_rng(0)
    arrays = {"token_labels": {}, "frame_places": {}, "attention_guide": {}}
    for name, tokens, frames in (row.values() for row in rows):
        arrays["token_labels"][name] = rng.random((tokens, 5), np.float32)
        arrays["frame_places"][name] = rng.random((frames, 9), np.float32)
        if not arrays["attention_guide"]:
            arrays["attention_guide"][name] = rng.integers(
                256, size=(tokens, -(-frames // 4)), dtype=np.uint8
            )
    for column, files in arrays.items():
        (tmp_path / column).mkdir()
        for name, array in files.items():
            np.save(tmp_path / column / name, array)
    prompts = tmp_path / "prompts.csv"
    prompts.write_text("a||Hi.|<_START_> dh ax <.> <_END_>\n")
    options = {"arrays": [f"{column}={tmp_path / column}" for column in arrays], "prompts": prompts}
    tc.build(source, tmp_path / "corpus", jobs=1, **options)
    built = tc.Corpus(tmp_path / "corpus")

    collator = tc.Collator("hifigan", fields=["id", *arrays], reduction=4, offset=1)
    for batch in map(
        made.as_numpy, tc.to_tf_dataset(built.load("train", recipe="hifigan"), collator, batch_size=1)
    ):
        name = batch["id"][0]
        assert_array_equal(batch["token_labels"][0], arrays["token_labels"][name])
        assert_array_equal(batch["frame_places"][batch["mel_mask"]], arrays["frame_places"][name][1::4])
        if name in arrays["attention_guide"]:
            assert_allclose(batch["attention_guide"][0], arrays["attention_guide"].pop(name) / 255, atol=1e-6)
        else:
            assert batch["attention_guide"][0, 0, [0, -1]].round(2).tolist() == [0, 1]
    assert not arrays["attention_guide"]
    (batch,) = tc.to_torch(built.load("test", recipe="prompts"), tc.Collator("hifigan"), batch_size="all")
    assert (batch["id"], batch["token_lengths"].tolist()) == (["a"], [5])
