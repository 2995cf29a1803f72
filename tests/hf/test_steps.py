import os
import subprocess
import sys

import datasets
import numpy as np
import psutil
import pytest
from datasets import Audio, Dataset

import tts_corpus as tc
from tests.support import cli, tone, write_source, write_tone


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Gives the steps' cache files, each with its time of writing."""
    monkeypatch.setenv("TTS_CORPUS_CACHE", str(tmp_path / "cache"))
    return lambda: {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("add_*.arrow")}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    cli("sample", folder / "source")
    tc.build(folder / "source", folder / "out", recipes=["hifigan", "fastspeech2"], limit=6, eos=True)
    return folder


def raw_rows(source, streaming=False, **options):
    builder = tc.TtsCorpusBuilder(data_dir=source, **options)
    if streaming:
        return builder.as_streaming_dataset(split="train")
    builder.download_and_prepare()
    return builder.as_dataset(split="train")


@pytest.mark.slow
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", ["hifigan", "fastspeech2"])
def test_steps_give_the_rows_of_a_build(sample, name, streaming):
    corpus = tc.Corpus(sample / "out")
    rows = tc.add_mels(tc.add_token_ids(raw_rows(sample / "source", streaming, limit=6), corpus.vocab), name)
    rows = tc.add_duration_matrices(tc.add_durations(rows, name, duration_hop=256 / 22050))
    assert isinstance(rows, datasets.IterableDataset) == streaming
    built = corpus.load(recipe=name).remove_columns(["speaker_id", "char_ids"])
    for row, expected in zip(rows, built, strict=True):
        assert {key: row[key] for key in expected} == expected
        assert row["audio"]["bytes"].startswith(b"fLaC")
        matrix = np.reshape(row["duration_matrix"], row["duration_matrix_shape"])
        np.testing.assert_array_equal(matrix, np.repeat(np.eye(row["num_tokens"]), row["durations"], axis=0))


SCRIPT = """
import sys, datasets, tts_corpus as tc
rows = datasets.Dataset.from_dict({"audio": [sys.argv[1]], "text": ["abba"], "durations": [[10, 10, 10, 13]]})
rows = tc.add_mels(tc.add_token_ids(rows, tc.Vocab.from_texts(["ab"])), "hifigan")
print(tc.add_duration_matrices(tc.add_durations(rows, "hifigan"))[0]["duration_matrix_shape"])
"""


@pytest.mark.slow
def test_a_new_process_computes_nothing(tmp_path, cache):
    command = [sys.executable, "-c", SCRIPT, write_tone(tmp_path / "a.wav")]
    assert subprocess.check_output(command, text=True) == "[43, 5]\n"
    written = cache()
    assert subprocess.check_output(command, text=True) == "[43, 5]\n"
    assert (cache(), len(written)) == (written, 4)


def test_changed_bytes_settings_and_texts_recompute(tmp_path, cache):
    path = write_tone(tmp_path / "a.wav", hertz=200)
    rows = Dataset.from_dict({"audio": [str(path)], "text": ["ab"]}).cast_column("audio", Audio(decode=False))

    def loudest_band(recipe="hifigan"):
        return np.mean(tc.add_mels(rows, recipe)[0]["mel"], axis=0).argmax()

    low, stamp = loudest_band(), path.stat()
    write_tone(path, hertz=2000)
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert loudest_band() > low + 20
    assert loudest_band(tc.Recipe.named("hifigan", fmax=4000)) > loudest_band()
    assert len(cache()) == 3
    vocab = tc.Vocab.from_texts(["ab"])
    assert tc.add_token_ids(rows, vocab)[0]["token_ids"] == [2, 3, 1]
    assert tc.add_token_ids(Dataset.from_dict({"text": ["ba"]}), vocab)[0]["token_ids"] == [3, 2, 1]
    assert tc.add_token_ids(rows, tc.Vocab(["<pad>", "<eos>", "b", "a"]))[0]["token_ids"] == [3, 2, 1]


@pytest.mark.slow
def test_the_cache_holds_no_audio_even_after_a_shuffle(sample, tmp_path, cache):
    corpus = tc.Corpus(sample / "out")
    rows = corpus.load().select([4, 0, 4, 2])
    before = set((tmp_path / "cache").rglob("*"))
    mapped = tc.add_mels(tc.add_token_ids(rows, corpus.vocab), "hifigan", num_proc=2)
    new = [path for path in set((tmp_path / "cache").rglob("*")) - before if path.is_file()]
    assert {b"fLaC" in path.read_bytes() for path in new} == {False}
    assert list(mapped["mel"]) == list(corpus.load(recipe="hifigan").select([4, 0, 4, 2])["mel"])
    assert list(mapped["audio"]) == list(rows["audio"])
    assert mapped.with_format("numpy")[1]["mel"].shape == (mapped[1]["num_frames"], 80)


def test_arrays_of_samples_formats_and_empty_datasets(cache):
    rows = Dataset.from_dict({"sound": [{"array": tone(rate=44100), "sampling_rate": 44100}]})
    assert tc.add_mels(rows.with_format("numpy"), "vits", column="sound")[0]["mel"].shape == (43, 80)
    assert len(tc.add_mels(rows.select([]), "vits", column="sound")) == 0
    stream = datasets.IterableDataset.from_generator(lambda: iter([{"text": "ab", "n": 1}]))
    expected = {"text": "ab", "n": 1, "token_ids": [2, 3, 1], "num_tokens": 3}
    assert list(tc.add_token_ids(stream, tc.Vocab.from_texts(["ab"]))) == [expected]


def test_durations_from_label_files_follow_the_files(tmp_path, cache):
    source = write_source(tmp_path / "source", ["a|anna|{hh ay}|hi"])
    vocab = tc.Vocab(["<pad>", "<eos>", "ay", "hh", "sil"], tokens="phones")
    rows = tc.add_mels(tc.add_token_ids(raw_rows(source), vocab), "whisper")
    (tmp_path / "a.lab").write_text("0 2000000 hh\n2000000 5000000 ay\n")
    assert tc.add_durations(rows, "whisper", alignments=tmp_path)[0]["durations"] == [20, 30]
    (tmp_path / "a.lab").write_text("0 1000000 pau\n1000000 2000000 hh\n2000000 5000000 ay\n")
    with pytest.raises(tc.CorpusError, match="pass vocab="):
        tc.add_durations(rows, "whisper", alignments=tmp_path)
    row = tc.add_durations(rows, "whisper", alignments=tmp_path, vocab=vocab)[0]
    assert (row["phones"], row["token_ids"], row["durations"]) == (
        ["sil", "hh", "ay"],
        [4, 3, 2],
        [10, 10, 30],
    )


@pytest.mark.slow
def test_durations_from_label_files_in_several_processes(tmp_path, cache):
    rows = Dataset.from_dict({"id": ["a", "b"], "num_frames": [50, 50]})
    for name, middle in (("a", 2000000), ("b", 4000000)):
        (tmp_path / f"{name}.lab").write_text(f"0 {middle} hh\n{middle} 5000000 ay\n")
    timed = tc.add_durations(rows, "whisper", alignments=tmp_path, num_proc=2)
    assert list(timed["durations"]) == [[20, 30], [40, 10]]


def test_faults_name_the_row_or_the_column(tmp_path, cache):
    rows = Dataset.from_dict({"id": ["x7"], "audio": [str(tmp_path / "gone.wav")], "text": ["z"]})
    with pytest.raises(tc.CorpusError, match=r"'x7'.*gone\.wav"):
        tc.add_mels(rows, "hifigan")
    with pytest.raises(tc.CorpusError, match=r"'x7'.*lacks 'z'"):
        tc.add_token_ids(rows, tc.Vocab.from_texts(["a"]))
    with pytest.raises(tc.CorpusError, match="needs the column 'durations'"):
        tc.add_duration_matrices(rows)
    with pytest.raises(tc.CorpusError, match=r"split 'test'.*'x7'"):
        tc.add_mels(datasets.DatasetDict(test=rows), "hifigan")
    with pytest.raises(tc.OptionError, match="is a list"):
        tc.add_mels({"text": ["z"]}, "hifigan")


@pytest.mark.parametrize("is_stream", [False, True])
def test_all_splits_are_read_in_one_language(is_stream, cache):
    train = ["Wir haben heute 3 Briefe an die Nachbarn geschrieben, und morgen kommen noch mehr."] * 5
    splits = datasets.DatasetDict(
        test=Dataset.from_dict({"text": ["3"]}), train=Dataset.from_dict({"text": train})
    )
    if is_stream:
        splits = datasets.IterableDatasetDict({k: v.to_iterable_dataset() for k, v in splits.items()})
    vocab = tc.Vocab(tc.Vocab.from_texts(train).symbols)
    mapped = tc.add_token_ids(splits, vocab)
    assert (type(mapped), list(mapped)) == (type(splits), ["test", "train"])
    assert vocab.decode(next(iter(mapped["test"]))["token_ids"]) == [*"drei", "<eos>"]


def test_the_steps_map_every_split(sample_splits):
    def steps(rows):
        timed = tc.add_durations(tc.add_mels(rows, "hifigan"), "hifigan", duration_hop=0.1)
        return tc.add_duration_matrices(timed)

    mapped = steps(sample_splits)
    assert [rows[0]["duration_matrix_shape"] for rows in mapped.values()] == [[86, 2], [172, 2]]
    assert [rows[0]["speaker_id"] for rows in mapped.values()] == [1, 0]


@pytest.fixture
def sample_splits(cache):
    def split(seconds, speaker):
        audio = {"array": [0.1] * 22050 * seconds, "sampling_rate": 22050}
        return Dataset.from_list([{"audio": audio, "speaker_id": speaker, "durations": [5 * seconds] * 2}])

    return datasets.DatasetDict(train=split(1, 1), test=split(2, 0))


def test_durations_need_the_recipe_that_made_the_mel(sample):
    rows = tc.add_mels(raw_rows(sample / "source", limit=2), "whisper")
    with pytest.raises(tc.CorpusError, match="use the recipe that add_mels had"):
        tc.add_durations(rows, "hifigan")
    assert tc.add_durations(rows, "whisper", duration_hop=256 / 22050)[0]["durations"][0] == 22


@pytest.mark.slow
def test_outdated_columns_go(sample):
    raw, vocab = raw_rows(sample / "source", limit=2), tc.Corpus(sample / "out").vocab
    first = tc.add_mels(
        raw.remove_columns("durations"), tc.Recipe.named("hifigan", store_energy=True, trim_db=20)
    )
    assert not {"energy", "start_sample"} & set(tc.add_mels(first, "whisper").column_names)
    rows = tc.add_duration_matrices(tc.add_durations(tc.add_mels(raw, "fastspeech2"), "fastspeech2"))
    row = tc.add_token_ids(rows, vocab)[0]
    assert "duration_matrix" not in row
    assert len(row["token_pitch"]) == len(row["durations"]) == row["num_tokens"] == len(row["phones"]) + 1


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"trim_pauses": True}, {"trim_db": 30}, {"eos": True}])
def test_durations_that_fit_are_left_alone(sample, tmp_path, options):
    tc.build(sample / "source", tmp_path, limit=3, **options)
    corpus = tc.Corpus(tmp_path)
    rows = corpus.load(recipe="hifigan", audio=True)
    for vocab in (None, corpus.vocab):
        assert list(tc.add_durations(rows, "hifigan", vocab=vocab)["durations"]) == list(rows["durations"])


def test_trimmed_audio_and_phones_in_one_string(sample, tmp_path):
    tc.build(sample / "source", tmp_path, limit=3, trim_db=30)
    recipe = tc.Corpus(tmp_path).recipes["hifigan"]
    rows = raw_rows(sample / "source", limit=3).select_columns(["audio", "durations", "phones"])
    rows = rows.map(lambda row: {"phones": " ".join(row["phones"])})
    found = tc.add_durations(tc.add_mels(rows, recipe), recipe)
    assert list(found["durations"]) == list(tc.Corpus(tmp_path).load(recipe="hifigan")["durations"])


def test_formats_and_empty_selections_survive():
    rows = Dataset.from_dict({"n": [1], "audio": [{"array": [tone()] * 2, "sampling_rate": 22050}]})
    row = tc.add_mels(rows.with_format("numpy", columns=["n"]), "vits")[0]
    assert (set(row), row["mel"].shape) == ({"n", "mel", "num_frames", "seconds"}, (43, 80))
    assert "num_frames" in tc.add_mels(rows.select([]), "vits").column_names


@pytest.mark.parametrize(
    ("step", "columns", "message"),
    [
        (lambda rows: tc.add_mels(rows, "vits"), {"audio": 3}, "not an Audio cell"),
        (
            lambda rows: tc.add_mels(rows, "vits"),
            {"audio": {"array": [900] * 999, "sampling_rate": 8000}},
            "scale",
        ),
        (
            lambda rows: tc.add_mels(rows, "vits"),
            {"audio": {"array": [np.nan] * 9, "sampling_rate": 8000}},
            "NaN",
        ),
        (lambda rows: tc.add_token_ids(rows, tc.Vocab("ab")), {"text": 12}, "not text"),
        (lambda rows: tc.add_token_ids(rows, "vocab.txt"), {"text": "a"}, "Vocab.from_file"),
        (tc.add_duration_matrices, {"durations": [0.1, 1.7]}, "whole numbers"),
        (tc.add_duration_matrices, {"durations": None}, "whole numbers"),
        (
            lambda rows: tc.add_durations(rows, "vits"),
            {"num_frames": 9, "durations": [4, 5], "phones": "a"},
            "2 durations for 1",
        ),
        (
            lambda rows: tc.add_durations(rows, "vits", vocab=tc.Vocab("ab")),
            {"num_frames": 9, "durations": [9]},
            "'text'",
        ),
    ],
)
def test_unusable_cells_are_explained(step, columns, message):
    with pytest.raises(tc.CorpusError, match=message):
        step(Dataset.from_list([columns]))


@pytest.mark.slow
@pytest.mark.parametrize("in_memory", [False, True])
def test_long_clips_do_not_stay_mapped_and_stay_whole(tmp_path, cache, in_memory):
    sound = write_tone(tmp_path / "long.wav", 100, subtype="DOUBLE").read_bytes()
    Dataset.from_dict({"audio": [sound] * 2}).save_to_disk(tmp_path / "rows")
    rows = tc.add_mels(datasets.load_from_disk(tmp_path / "rows", keep_in_memory=in_memory), "hifigan")
    if sys.platform == "linux":
        held = [one.rss for one in psutil.Process().memory_maps() if f"{tmp_path}/rows" in one.path]
        assert len(held) == (not in_memory)
        assert sum(held) < len(sound) / 2
    assert list(rows["audio"]) == [sound] * 2
    assert list(rows["num_frames"]) == [100 * 22050 // 256] * 2
