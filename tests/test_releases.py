"""Corpora stored by releases must open, whole, for ever. Add tests; never change what they expect."""

import io
import json
import shutil

import librosa
import numpy as np
import pytest
import soundfile
from datasets import load_dataset

import tts_corpus as tc
from tests.support import ROOT, cli

FORMAT_1 = ROOT / "tests/releases/format-1"


def test_format_1_opens_whole():
    assert cli("verify", FORMAT_1).status == 0
    corpus = tc.Corpus(FORMAT_1)
    assert (corpus.splits, corpus.speakers) == ({"train": 2, "validation": 1}, ["ann", "bob"])
    assert corpus.vocab.symbols == tuple("<pad> <eos> <.> <_END_> <_START_> ah n ow t uw w".split())  # noqa: SIM905
    assert corpus.encode("<_START_> t uw") == [4, 8, 9]
    assert corpus.recipes["hifigan"] == tc.Recipe.named("hifigan")
    assert corpus.statistics["fastspeech2"]["pitch"]["speakers"]["1"]["mean"] == pytest.approx(220, rel=0.03)

    row = corpus.load("train", recipe="hifigan", audio=True)[1]
    samples, _ = soundfile.read(io.BytesIO(row.pop("audio")["bytes"]))
    np.testing.assert_allclose(samples, np.sin(np.arange(4352) * 2 * np.pi * 220 / 22050) / 2, atol=1e-4)
    spectra = librosa.stft(np.pad(samples, 384, "reflect"), n_fft=1024, hop_length=256, center=False)
    mel = librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, fmax=8000) @ np.sqrt(
        np.abs(spectra) ** 2 + 1e-9
    )
    np.testing.assert_allclose(row.pop("mel"), np.log(np.maximum(mel.T, 1e-5)), atol=0.05)
    assert corpus.char_vocab.decode(row.pop("char_ids")) == [*"Number two.", "<eos>"]
    assert row == {
        "id": "two",
        "text": "Number two.",
        "raw_text": "No. 2",
        "phones": ["<_START_>", "t", "uw", "<.>", "<_END_>"],
        "speaker": "bob",
        "seconds": 4352 / 22050,
        "speaker_id": 1,
        "token_ids": [4, 8, 9, 2, 3],
        "num_tokens": 5,
        "num_frames": 17,
        "durations": [1, 5, 8, 3, 0],
        "token_place": [[0], [1], [2], [3], [4]],
    }
    held = corpus.load("validation", recipe="fastspeech2")[0]
    assert (np.shape(held["mel"]), held["durations"], len(held["pitch"])) == ((18, 8), [4, 9, 5, 0], 18)
    assert held["gain"] == pytest.approx(1.8, rel=1e-3)
    assert corpus.load("test", recipe="prompts")[0]["token_ids"] == [4, 8, 9, 2, 3]
    assert list(load_dataset(str(FORMAT_1), "hifigan")["train"]["id"]) == ["one", "two"]
    assert json.loads((FORMAT_1 / "rejected.jsonl").read_text())["reason"] == "missing_audio"


def test_format_1_can_be_built_on(tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "out")
    for row in tc.Corpus(out).load():
        (tmp_path / f"{row['id']}.wav").write_bytes(row["audio"]["bytes"])
    (tmp_path / "metadata.csv").write_text("two|bob|{t uw}|Two.\none|abe|{aa n}|On.\n")
    tc.build(tmp_path / "metadata.csv", out)
    rows = tc.Corpus(out).load(recipe="hifigan")
    assert [(row["token_ids"], row["speaker_id"]) for row in rows] == [([11, 6], 2), ([8, 9], 1)]
