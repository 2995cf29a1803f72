import numpy as np
import pytest
import soundfile

from scripts.festival_speech import synthesize
from tests.support import cli
from tts_corpus.sample import write_sample


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(folder):
    return [line.split("|") for line in (folder / "metadata.csv").read_text("utf-8").splitlines()]


def test_the_command_writes_a_small_whole_corpus(tmp_path):
    folder = tmp_path / "new" / "my sample"
    done = cli("sample", folder)
    assert done.status == 0
    assert f"tts-corpus build '{folder}' -o out" in done.out
    assert sum(map(len, files(folder).values())) < 1_500_000
    assert "synthetic" in (folder / "README.md").read_text("utf-8")
    names, raw, texts, _, speakers, _ = zip(*rows(folder), strict=True)
    assert sorted(names) == sorted(path.stem for path in (folder / "wavs").iterdir())
    assert len(set(texts)) == 20
    assert raw != texts
    assert set(speakers) == {"kal", "slt"}


def test_durations_cover_the_audio_and_put_vowels_where_it_is_loud(tmp_path):
    for name, _, text, phones, _, durations in rows(write_sample(tmp_path)):
        samples, rate = soundfile.read(tmp_path / "wavs" / f"{name}.flac")
        labels = np.repeat(phones.split(), [int(frames) for frames in durations.split()])
        assert (rate, len(labels)) == (22050, len(samples) // 256)
        assert phones.count("<") == len(text.split()) + 2
        assert np.abs(samples).max() < 0.999
        level = samples[: len(labels) * 256].reshape(-1, 256).std(axis=1)
        vowels, pauses = (np.isin(labels.astype("U1"), list(first)) for first in ("aeiou", "<"))
        assert level[vowels].mean() > 10 * level[pauses].mean()


def test_writing_again_restores_missing_files_and_keeps_others(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    before = files(write_sample(tmp_path))
    (tmp_path / "wavs" / "kal-001.flac").unlink()
    assert files(write_sample(tmp_path)) == before


@pytest.mark.parametrize("name", ["metadata.csv", "README.md", "wavs", "wavs/slt-010.flac", "README.md/a"])
def test_other_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    done = cli("sample", tmp_path)
    assert done.status == 1
    assert "already exists" in done.err
    assert files(tmp_path) == {tmp_path / name: b"mine"}


@pytest.mark.slow
def test_synthesis_gives_ophelias_phone_string_without_gaps():
    (speech,) = synthesize(["Hi, you too."], "kal")
    labels, starts, ends = zip(*speech.tokens, strict=True)
    assert " ".join(labels) == "<_START_> hh ay <,> y uw <> t uw <.> <_END_>"
    assert (*starts, len(speech.samples) / 22050) == (0, *ends)
    assert [word.label for word in speech.words] == ["Hi", "you", "too"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["dctts", "whisper", "bigvgan"])
def test_it_builds_with_a_recipe_of_another_hop(tmp_path, recipe):
    done = cli(
        "build", write_sample(tmp_path / "sample"), "-o", tmp_path / "out", "--recipe", recipe, "--json"
    )
    assert (done.json["clips"], done.json["rejected"]) == (20, 0)
