import json
import shutil
import subprocess
import sys
from contextlib import nullcontext

import datasets
import librosa
import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
from datasets import load_dataset

import tts_corpus as tc
from tests.support import (
    COMMAND,
    OLD_PYTHON,
    SHARED,
    cli,
    needs_old_datasets,
    needs_shared,
    rejections,
    tone,
    write_source,
    write_tone,
)
from tts_corpus.runtime import progress

LINES = ["a|Tea for 2.|Tea for two.", "b|Milk is cold.|Milk is cold.", "c|Owls hunt late.|Owls hunt late."]


@pytest.fixture
def source(tmp_path):
    return write_source(tmp_path / "source", LINES)


@pytest.mark.slow
@needs_shared
def test_real_speech_loads_with_load_dataset(tmp_path):
    data, out = SHARED / "data/ljspeech-32", tmp_path / "out"
    done = subprocess.run(
        [*COMMAND, "build", data, "-o", out, "--recipe", "hifigan", "--recipe", "vits", "--json"],
        capture_output=True,
        check=True,
    )
    summary = json.loads(done.stdout)
    assert [summary[key] for key in ("clips", "rejected", "computed", "reused")] == [32, 0, 32, 0]
    row = load_dataset(str(out))["train"][1]
    assert (row["id"], row["text"]) == ("LJ001-0002", "in being comparatively modern.")
    assert row["audio"]["bytes"] == (data / "wavs/LJ001-0002.wav").read_bytes()
    for name in ("hifigan", "vits"):
        row = load_dataset(str(out), name)["train"].with_format("numpy")[1]
        assert np.abs(row["mel"] - np.load(SHARED / f"reference/{name}/LJ001-0002.npz")["mel"]).max() < 5e-3
        assert len(row["token_ids"]) == row["num_tokens"] == 31


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize(
    ("name", "clips"),
    [
        ("libritts-10-speakers", 10),
        ("aishell3-10-speakers", 10),
        ("css10-spanish", 3),
        ("mailabs-dorothy", 3),
        ("kathleen-48k-stereo", 2),
        ("arctic-slt-hts", 2),
    ],
)
def test_other_real_corpora_need_no_flags(tmp_path, name, clips):
    assert tc.build(SHARED / "data" / name, tmp_path / "out", strict=True).clips == clips


def test_features_of_the_sample(tmp_path):
    cli("sample", tmp_path / "sample")
    tc.build(tmp_path / "sample", tmp_path / "out")
    default = load_dataset(str(tmp_path / "out"))["train"]
    assert " ".join(default.column_names) == "id audio text raw_text phones speaker seconds speaker_id"
    assert default.features["audio"] == datasets.Audio(decode=False)
    assert default.features["phones"] == datasets.Sequence(datasets.Value("string"))
    recipe = load_dataset(str(tmp_path / "out"), "hifigan")["train"]
    assert recipe.features["mel"] == datasets.Array2D((None, 80), "float32")
    lines = (tmp_path / "sample/metadata.csv").read_text().splitlines()
    assert list(recipe["durations"]) == [[int(n) for n in line.split("|")[5].split()] for line in lines]


@pytest.mark.slow
@needs_old_datasets
def test_builds_and_loads_with_datasets_3_and_no_extras(source, tmp_path):
    script = """
import importlib.util, sys, datasets, tts_corpus as tc
assert not any(map(importlib.util.find_spec, ["torch", "torchcodec", "tensorflow"]))
try:
    tc.build(sys.argv[1], "out", recipes=["fastspeech2"])
except tc.CorpusError as error:
    print(error, file=sys.stderr)
tc.build(sys.argv[1], "out", recipes=["fastspeech2"], pitch=False)
rows = tc.Corpus("out").load(recipe="fastspeech2", audio=True)
stream = tc.Corpus("out").load(recipe="fastspeech2", audio=True, streaming=True)
plain = tc.add_mels(datasets.load_dataset("out")["train"].select([2, 0]), "tacotron2")
assert rows[0]["mel"] == next(iter(stream))["mel"] == plain[1]["mel"]
print(datasets.__version__, len(datasets.load_dataset("out", "fastspeech2")["train"][0]["energy"]))
"""
    done = subprocess.run([OLD_PYTHON, "-c", script, source], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["3.6.0", "44"], done.stderr
    assert 'pip install "tts-corpus[pitch]"' in done.stderr


def test_loads_after_a_move_with_the_source_gone(source, tmp_path, monkeypatch):
    monkeypatch.chdir(source.parent)
    tc.build("source", "out")
    original = (source / "wavs/b.wav").read_bytes()
    shutil.rmtree(source)
    moved = (tmp_path / "out").rename(tmp_path / "moved [1]")
    assert tc.Corpus(moved).load(recipe="hifigan", audio=True)[1]["audio"]["bytes"] == original
    files = [path for path in moved.rglob("*") if path.is_file() and path.parent.name != ".tts-corpus"]
    assert len(files) == 8
    assert not [path for path in files if str(tmp_path).encode() in path.read_bytes()]


def test_load_dataset_sees_a_rebuild(source, tmp_path):
    out = str(tmp_path / "out")
    tc.build(source, out)
    assert load_dataset(out)["train"][0]["text"] == "Tea for two."
    assert load_dataset(out, "hifigan")["train"][0]["num_tokens"] == 13
    tc.build(write_source(source, ["a|Tea.|Tea.", *LINES[1:]]), out)
    assert load_dataset(out)["train"][0]["text"] == "Tea."
    assert load_dataset(out, "hifigan")["train"][0]["num_tokens"] == 5


def test_texts_that_look_like_nulls_stay_strings(tmp_path):
    texts = {"001": "null", "002": "None", "003": "NA", "004": "nan", "005": "12"}
    source = write_source(tmp_path / "source", [f"{k}|{v}" for k, v in texts.items()])
    tc.build(source, tmp_path / "out", language="en")
    assert {row["id"]: row["text"] for row in load_dataset(str(tmp_path / "out"))["train"]} == texts


@pytest.mark.parametrize("name", ["notes.txt", "corpus.json", "README.md"])
def test_a_folder_that_is_not_ours_is_left_untouched(source, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("{}")
    done = cli("build", source, "-o", tmp_path / "out")
    assert (done.status, "tts-corpus" in done.err) == (1, True)
    assert [(path.name, path.read_text()) for path in (tmp_path / "out").iterdir()] == [(name, "{}")]


def test_dry_run_shows_the_reading_and_writes_nothing(source, tmp_path):
    (source / "wavs/c.wav").unlink()
    before = set(tmp_path.rglob("*"))
    done = cli("build", source, "-o", tmp_path / "out", "--dry-run")
    for part in ("id,raw_text,text", "Tea for two.", "wavs/a.wav", "not found", "2 of 3 lines"):
        assert part in done.out
    assert cli("build", source, "--dry-run", "--json").json["preview"][0]["raw_text"] == "Tea for 2."
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_a_pool_writes_the_same_files_from_a_script_without_a_main_guard(source, tmp_path):
    tc.build(source, tmp_path / "one", jobs=1, shard_mb=0.03)
    script = tmp_path / "script.py"
    script.write_text("import tts_corpus as tc\ntc.build('source', 'two', jobs=2, shard_mb=0.03)\n")
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    assert (tmp_path / "one/corpus.json").read_text() == (tmp_path / "two/corpus.json").read_text()


def test_peak_trim_and_float16(tmp_path):
    source = write_source(tmp_path / "source", ["a|Quiet."])
    samples = np.pad(tone() / 4, 9000)
    soundfile.write(source / "wavs/a.wav", samples, 22050, subtype="FLOAT")
    assert (
        cli("build", source, "-o", tmp_path / "out", "--peak", 0.95, "--trim-db", 40, "--float16").status == 0
    )
    corpus = tc.Corpus(tmp_path / "out")
    rows = corpus.load(recipe="hifigan")
    trimmed, (start, end) = librosa.effects.trim(librosa.util.normalize(samples) * 0.95, top_db=40)
    assert 7000 < rows[0]["start_sample"] == start < rows[0]["end_sample"] == end < 22000
    assert rows.features["mel"].dtype == corpus.recipes["hifigan"].dtype == "float16"
    np.testing.assert_allclose(rows[0]["mel"], tc.Recipe.named("hifigan").mel(trimmed), atol=0.01)


def test_filters_are_counted_and_listed_and_pass_strict(tmp_path):
    source = tmp_path / "source"
    for name, seconds in {"brief": 0.1, "long": 3, "frames": 1.5}.items():
        write_tone(source / f"wavs/{name}.wav", seconds)
    names = ["brief", "long", "frames", "ticked", "one", "two", "three", "held"]
    write_source(source, ["wordy|" + "la " * 9, *(f"{name}|Say {name}" for name in names)])
    (tmp_path / "skip.txt").write_text("\ufeff# from the audit\r\n\r\nticked\ta cough\r\nstranger\r\n")
    options = "--min-seconds 0.2 --max-seconds 2 --max-frames 100 --max-tokens 20 --limit 2 --strict --json"
    more = ["--exclude", tmp_path / "skip.txt", "--validation-pattern", "held"]
    done = cli("build", source, "-o", tmp_path / "out", *options.split(), *more)
    reasons = ["max_tokens", "min_seconds", "max_seconds", "max_frames", "excluded", "limit"]
    assert done.json["reasons"] == dict.fromkeys(reasons, 1)
    assert done.json["splits"] == {"train": 2, "validation": 1}
    found = rejections(tmp_path / "out")
    assert [row["id"] for row in found] == ["wordy", "brief", "long", "frames", "ticked", "three"]
    assert "ticked\t\texclude\ta cough" in (tmp_path / "out/project/decisions.tsv").read_text()
    assert "'stranger'" in done.err


def test_max_frames_counts_the_trimmed_frames(tmp_path):
    source = write_source(tmp_path / "source", ["padded|One.", "full|Two."], seconds=1.5)
    soundfile.write(source / "wavs/padded.wav", np.pad(tone(), 11025), 22050)
    assert tc.build(source, tmp_path / "out", trim_db=40).clips == 2
    assert tc.build(source, tmp_path / "out", trim_db=40, max_frames=80).clips == 1
    assert [(row["id"], row["reason"]) for row in rejections(tmp_path / "out")] == [("full", "max_frames")]


def test_a_clip_that_fails_late_leaves_no_trace(tmp_path):
    source = write_source(tmp_path / "source", ["bad|aaa", "x|bcd", "y|bcd e", "z|cde"])
    soundfile.write(source / "wavs/bad.wav", [np.nan] * 9000, 22050, subtype="FLOAT")
    for computed in (2, 0):
        summary = tc.build(source, tmp_path / "out", limit=2)
        assert (summary.clips, summary.computed) == (2, computed)
        assert tc.Corpus(tmp_path / "out").vocab.symbols == ("<pad>", "<eos>", *" bcde")


def test_audio_alone_and_mixed_with_text(tmp_path, caplog):
    tc.build(write_source(tmp_path / "bare", ["a", "b"]), tmp_path / "out")
    corpus = tc.Corpus(tmp_path / "out")
    assert corpus.load().column_names == ["id", "audio", "seconds"]
    assert corpus.load(recipe="hifigan").column_names == ["id", "mel", "num_frames"]
    with pytest.raises(tc.CorpusError, match="no vocabulary"):
        corpus.encode("a")

    tc.build(
        write_source(tmp_path / "mixed", ["a|Hi there.|Hi there.", "b", "c|Go on.|Go on."]), tmp_path / "out"
    )
    assert list(tc.Corpus(tmp_path / "out").load(recipe="hifigan")["num_tokens"]) == [10, 0, 7]
    assert "1 of 3 clips have audio but no text" in caplog.text


def test_pitch_energy_and_their_statistics(tmp_path):
    source = tmp_path / "source"
    voices = {"low1": 110, "low2": 130, "high1": 240, "held1": 400}
    for name, hertz in voices.items():
        time = np.arange(22016) / 22050
        (source / "wavs").mkdir(parents=True, exist_ok=True)
        voiced = sum(np.sin(2 * np.pi * hertz * k * time) / k for k in range(1, 6)) / 4
        soundfile.write(source / f"wavs/{name}.wav", voiced, 22050)
    write_source(source, [f"{name}||ah oh|aa ow|{name[:-1]}|40 47" for name in voices])
    tc.build(source, tmp_path / "out", recipes=["fastspeech2"], validation_pattern="held")
    corpus = tc.Corpus(tmp_path / "out")
    for row in corpus.load(recipe="fastspeech2"):
        assert len(row["pitch"]) == len(row["energy"]) == row["num_frames"] == 87
        assert row["token_pitch"] == pytest.approx([voices[row["id"]]] * 2, rel=0.02)
        means = [np.mean(row["energy"][:40]), np.mean(row["energy"][40:])]
        assert row["token_energy"] == pytest.approx(means, rel=1e-5)
    pitch = corpus.statistics["fastspeech2"]["pitch"]
    assert pitch["mean"] == pytest.approx(160, rel=0.06)
    assert pitch["max"] < 300
    low = pitch["speakers"][str(corpus.speakers.index("low"))]
    assert (low["mean"], low["std"]) == (pytest.approx(120, rel=0.02), pytest.approx(10, rel=0.15))


def test_corpus_names_what_it_has(source, tmp_path):
    tc.build(source, tmp_path / "out")
    corpus = tc.Corpus(tmp_path / "out")
    with pytest.raises(tc.CorpusError, match=r"no recipe 'vits'\. It has: hifigan"):
        corpus.load(recipe="vits")
    with pytest.raises(tc.CorpusError, match=r"no split 'test'.*train"):
        corpus.load("test")
    with pytest.raises(tc.CorpusError, match="not a built corpus"):
        tc.Corpus(source)


def test_streams_give_the_same_rows(source, tmp_path):
    tc.build(source, tmp_path / "out", shard_mb=0.03)
    corpus = tc.Corpus(tmp_path / "out")
    for options in ({}, {"recipe": "hifigan"}, {"recipe": "hifigan", "audio": True}):
        stream = corpus.load(streaming=True, **options)
        assert stream.num_shards == 3
        assert list(stream) == list(corpus.load(**options))


def test_a_build_that_overwrites_says_what_it_lost(tmp_path):
    cli("sample", tmp_path / "sample")
    tc.build(tmp_path / "sample", tmp_path / "out", recipes=["hifigan", "vits"])
    done = cli(
        "build",
        tmp_path / "sample/metadata.csv",
        "-o",
        tmp_path / "out",
        "--tokens",
        "letters",
        "--limit",
        2,
        "--overwrite",
    )
    for part in (
        "the config vits",
        "the column durations",
        "18 of its 20 clips",
        "counted phones",
        "toml is not read",
    ):
        assert part in done.err


def test_a_misspelt_heading_is_named(source, tmp_path, caplog):
    (source / "metadata.csv").write_text("id|text|speeker|notes\na|Tea for two.|ann|fine\n")
    tc.build(source, tmp_path / "out")
    assert ("'speeker' is not read as speaker" in caplog.text, "notes" in caplog.text) == (True, False)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_collator_of_other_settings_under_the_same_name_is_refused(source, tmp_path, streaming):
    tc.build(source, tmp_path / "out", recipes=["vits", tc.Recipe.named("hifigan", floor=1e-3)], peak=0.9)
    corpus = tc.Corpus(tmp_path / "out")
    rows = corpus.load(recipe="hifigan", audio=True, streaming=streaming).shuffle(seed=0)
    tc.to_torch(rows, tc.Collator(corpus.recipes["hifigan"]), batch_size=2)
    tc.to_torch(corpus.load(recipe="vits", streaming=streaming), tc.Collator("vits"), batch_size=2)
    tc.to_torch(tc.add_mels(rows, "hifigan"), tc.Collator("hifigan"), batch_size=2)
    with pytest.raises(tc.CorpusError, match="other settings"):
        tc.to_torch(rows, tc.Collator("hifigan"), batch_size=2)


@pytest.mark.slow
def test_a_text_edited_since_it_was_aligned_is_rejected(tmp_path):
    sample, grids = tmp_path / "sample", tmp_path / "grids"
    cli("sample", sample)
    rows = [line.split("|") for line in (sample / "metadata.csv").read_text().splitlines()]
    (sample / "metadata.csv").write_text(text := "".join(f"{row[0]}|{row[2]}\n" for row in rows))
    assert cli("align", sample, "-o", grids).status == 0
    (sample / "metadata.csv").write_text(text.replace("ferry", "barge"))
    assert tc.build(sample, tmp_path / "out", alignments=grids).reasons == {"alignment_mismatch": 1}
    corpus = tc.Corpus(tmp_path / "out")
    assert corpus.vocab.decode(corpus.encode("Go, on")) == ["sil", "g", "o", "sil", "o", "n", "sil"]


@pytest.mark.slow
def test_long_clips_never_come_as_a_run_of_single_rows(tmp_path):
    """datasets would join such a run into one array; benchmarks/long_clips.py goes past 2 GiB for real."""
    source = write_source(tmp_path / "source", [f"c{n}|This is long clip {n}." for n in range(5)], seconds=50)
    for name, shard_mb in {"small": 1, "large": 64}.items():
        tc.build(source, tmp_path / name, shard_mb=shard_mb)
        for config in ("default", "hifigan"):
            files = [pq.read_metadata(path) for path in sorted((tmp_path / name / config).iterdir())]
            assert [f.row_group(n).num_rows for f in files for n in range(f.num_row_groups)] == [2, 2, 1]


@pytest.mark.slow
def test_workers_share_the_pitch_of_one_shard_and_give_the_same_files(tmp_path):
    source = write_source(tmp_path / "source", [f"{name}|Tea for {name}." for name in "abcdef"])
    for number, name in enumerate("abcdef"):
        soundfile.write(source / f"wavs/{name}.wav", np.sin(np.arange(6 * 22050) / (20 + number)) / 4, 22050)
    files, titles = [], []

    def watch(title, total):
        titles.append(title)
        return nullcontext(lambda done: None)

    shown = progress.display.set(watch)
    try:
        for jobs in (1, 2):
            out = tmp_path / f"out{jobs}"
            assert tc.build(source, out, recipes=["fastspeech2"], jobs=jobs).computed == 6
            files.append({path.relative_to(out): path.read_bytes() for path in out.rglob("*.parquet")})
    finally:
        progress.display.reset(shown)
    assert files[0] == files[1]
    assert titles.count("Computing fastspeech2") == 1
