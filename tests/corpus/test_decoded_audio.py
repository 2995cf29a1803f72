"""``row["audio"]["array"]``: through soundfile, and through torchcodec after ``build --decode-audio``."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import datasets
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import tts_corpus as tc
from tests.support import OLD_PYTHON, ROOT, cli, needs_old_datasets, tone, write_source

TORCHCODEC = ROOT / ".venv/torchcodec"
needs_torchcodec = pytest.mark.skipif(not TORCHCODEC.exists(), reason="`make test` installs torchcodec")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    (folder / "wavs").mkdir()
    soundfile.write(folder / "wavs/a.wav", tone(0.5, 440), 22050)
    soundfile.write(folder / "wavs/b.wav", np.stack([tone(1, 200, 16000), tone(1, 300, 16000)], 1), 16000)
    return write_source(folder, ["a|One.", "b|Two."])


@pytest.fixture(scope="module", params=[False, True], ids=["default", "marked"])
def out(source, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("built") / "out"
    tc.build(source, folder, decode_audio=request.param)
    return folder


def samples_of(source, name):
    return soundfile.read(source / f"wavs/{name}.wav", dtype="float32", always_2d=True)[0].mean(1)


def test_these_tests_run_without_torchcodec():
    assert importlib.util.find_spec("torchcodec") is None


@pytest.mark.slow
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("recipe", [None, "hifigan"])
def test_rows_hold_bytes_or_samples_as_asked(source, out, recipe, streaming):
    def cells(**options):
        return [row["audio"] for row in tc.Corpus(out).load(recipe=recipe, streaming=streaming, **options)]

    assert cells(audio=True)[0]["bytes"] == (source / "wavs/a.wav").read_bytes()
    for cell, name, rate in zip(cells(decode=True), "ab", (22050, 16000), strict=True):
        assert (cell.keys(), cell["sampling_rate"]) == ({"array", "sampling_rate"}, rate)
        assert_array_equal(cell["array"], samples_of(source, name), strict=True)
    first, second = cells(decode=True, sampling_rate=8000)
    assert (len(first["array"]), len(second["array"]), first["sampling_rate"]) == (4000, 8000, 8000)
    sine = 0.4 * np.sin(2 * np.pi * 440 * np.arange(4000) / 8000)
    assert_allclose(first["array"][50:-50], sine[50:-50], atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("out", [False], indirect=True)
@pytest.mark.parametrize("streaming", [False, True])
def test_decoding_lasts_through_the_usual_calls(source, out, streaming):
    rows = tc.Corpus(out).load(decode=True, streaming=streaming)
    views = [
        rows.with_format("numpy"),
        rows.filter(lambda row: row["audio"]["sampling_rate"] > 20000),
        *(rows.map(lambda row: {"peak": row["audio"]["array"].max()}) for _ in ("computed", "cached")),
        rows.map(lambda row: {"size": len(row["text"])}, **({} if streaming else {"num_proc": 2})),
        rows.map(lambda batch: {"audio": batch["audio"]}, batched=True),
        tc.add_mels(rows, "hifigan"),
        datasets.concatenate_datasets([rows, rows]),
    ]
    for view in views:
        assert_array_equal(next(iter(view))["audio"]["array"], samples_of(source, "a"))


def test_other_audio_columns_stay_as_they_were(out):
    tc.Corpus(out).load(decode=True)
    assert datasets.Features.from_dict({"audio": {"_type": "Audio"}}) == {"audio": datasets.Audio()}


@pytest.mark.parametrize("rate", [0, 16, 22.05, "16000", True])
def test_a_rate_that_is_not_in_hertz(out, rate):
    with pytest.raises(tc.OptionError, match="such as 16000"):
        tc.Corpus(out).load(decode=True, sampling_rate=rate)


def test_the_mark_rewrites_no_shard_and_our_tools_work_on(source, tmp_path):
    def shards():
        return json.loads((tmp_path / "out/corpus.json").read_text())["shards"]

    tc.build(source, tmp_path / "out")
    before = shards()
    assert cli("build", source, "-o", tmp_path / "out", "--decode-audio", "--json").json["computed"] == 0
    assert shards() == before
    assert datasets.load_dataset(str(tmp_path / "out"))["train"].features["audio"].decode
    for command in (["verify"], ["stats"], ["export", "-o", tmp_path / "lj", "--format", "ljspeech"]):
        assert cli(command[0], tmp_path / "out", *command[1:]).status == 0
    for streaming in (False, True):
        rows = datasets.load_dataset(str(tmp_path / "out"), split="train", streaming=streaming)
        (batch,) = tc.to_torch(rows, tc.Collator("hifigan"), batch_size=2, shuffle=False)
        assert batch["mel_lengths"].tolist() == [43, 86]


@pytest.mark.slow
@pytest.mark.parametrize(
    "python",
    [
        pytest.param(sys.executable, marks=needs_torchcodec, id="torchcodec"),
        pytest.param(OLD_PYTHON, marks=needs_old_datasets, id="3.6"),
    ],
)
def test_plain_load_dataset_decodes_as_the_card_says(source, tmp_path, python):
    tc.build(source, tmp_path / "path/to/corpus", decode_audio=True)
    tc.build(source, tmp_path / "unmarked")
    tc.Corpus(tmp_path / "unmarked").load(decode=True).to_parquet(tmp_path / "copy.parquet")
    card = (tmp_path / "path/to/corpus/README.md").read_text("utf-8")
    (example,) = (code for code in re.findall("```python\n(.*?)```", card, re.DOTALL) if '"array"' in code)
    script = f"""{example}
import datasets, numpy, tts_corpus as tc
stream = load_dataset("path/to/corpus", split="train", streaming=True)
cast = load_dataset("unmarked", split="train").cast_column("audio", datasets.Audio())
copy = load_dataset("parquet", data_files="copy.parquet", split="train")
ours = (tc.Corpus("path/to/corpus").load(decode=True, streaming=way) for way in (False, True))
numpy.save("found", [samples, *(next(iter(rows))["audio"]["array"] for rows in (stream, cast, copy, *ours))])
print(sample_rate, tc.Collator("hifigan")([clip])["mel_lengths"])
"""
    env = os.environ | ({} if python == OLD_PYTHON else {"PYTHONPATH": str(TORCHCODEC)})
    done = subprocess.run([python, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout == "22050 [43]\n", done.stderr
    assert_allclose(np.load(tmp_path / "found.npy"), [samples_of(source, "a")] * 6, atol=1e-6)
