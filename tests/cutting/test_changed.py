"""Recordings that are trimmed, replaced, converted, renamed or copied after cut, by this release or 0.1.0."""

import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import tts_corpus as tc
from tests.cutting.readings import record, rows_of, sample_sentences, unused_of
from tests.support import ROOT, cli
from tts_corpus.audio.envelope import open_differently, opening_of
from tts_corpus.hf.builder import TtsCorpusBuilder
from tts_corpus.runtime.hashing import digest_file

RELEASED = ROOT / "tests/releases/930d1df/cut"
CLIPS, CHAPTER = Path("clips"), Path("chapter/chapter.flac")
KAL = sample_sentences("kal")

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    """The sample chapter with the folder that 0.1.0 wrote, and with that folder after today's cut."""
    root = tmp_path_factory.mktemp("projects")
    cli("sample", root / "released" / "chapter", "--chapter")
    shutil.copytree(RELEASED, root / "released" / "clips")
    today = shutil.copytree(root / "released", root / "today")
    assert tc.cut(today / "chapter", today / "clips")["reused"] == 1
    return root


@pytest.fixture
def today(projects, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(projects / "today", tmp_path / "my project"))


@pytest.fixture(params=["released", "today"])
def either(projects, request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(projects / request.param, tmp_path / "my project"))


def edited():
    """Correct one line and delete another."""
    lines = (CLIPS / "metadata.csv").read_text("utf-8").replace("five dollars", "$5").splitlines(True)
    (CLIPS / "metadata.csv").write_text("".join(lines[:4] + lines[5:]), encoding="utf-8")
    return rows_of(CLIPS)


def rewrite(path, change=lambda samples, rate: samples, source=CHAPTER):
    samples, rate = soundfile.read(source, dtype="int16")
    soundfile.write(path, change(samples, rate), rate)


def trim(seconds):
    rewrite(CHAPTER, lambda samples, rate: samples[round(seconds * rate) :])


def tag():
    samples, rate = soundfile.read(CHAPTER, dtype="int16")
    with soundfile.SoundFile(CHAPTER, "w", rate, 1) as file:
        file.title = "Chapter one"
        file.write(samples)


def moved_to(rows, audio):
    return [row | {"audio": f"../chapter/{audio}"} for row in rows]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run_advice(stopped):
    assert (stopped.status, "has changed since it was cut" in stopped.err) == (1, True), stopped.err
    return cli(*shlex.split(stopped.err.splitlines()[-1])[1:])


def sounds(corpus):
    rows = tc.Corpus(corpus).load("train")
    return {row["id"]: soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="int16")[0] for row in rows}


@slow
def test_the_folder_of_release_0_1_0_is_built_and_cut_again(projects, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(projects / "released", tmp_path / "project"))
    before = edited()
    tc.build(CLIPS, "out")
    assert {row["id"]: row["text"] for row in tc.Corpus("out").load("train")} == {
        row["id"]: row["text"] for row in before
    }
    record(Path("chapter/two.wav"), KAL)
    Path("chapter/two.txt").write_text(" ".join(said.text for said in KAL), encoding="utf-8")
    assert tc.cut("chapter", CLIPS)["reused"] == 1
    now = rows_of(CLIPS)
    assert now[:9] == [row | {"speaker": "voice-1"} for row in before]
    assert [row["speaker"] for row in now[9:]] == ["voice-2"] * 10


@pytest.mark.parametrize(
    "command",
    [
        "build clips -o out",
        "build clips/metadata.csv -o out",
        "build clips --dry-run -o out",
        "build sample clips -o out",
        "align clips -o grids",
        "stats clips",
    ],
)
def test_no_command_uses_the_old_times(either, command):
    if "sample" in command:
        cli("sample", "sample")
    trim(1)
    before = files()
    stopped = cli(*command.split())
    assert (stopped.status, "tts-corpus cut chapter/chapter.flac -o clips" in stopped.err) == (1, True), (
        stopped
    )
    assert files() == before


def test_a_tree_of_cut_folders_is_checked(today):
    for name in ("anna", "ben"):
        shutil.copytree(CLIPS, f"tree/{name}/clips")
        Path(f"tree/{name}/chapter").mkdir()
        shutil.copy(CHAPTER, f"tree/{name}/chapter")
    assert cli("stats", "tree").status == 0
    rewrite("tree/ben/chapter/chapter.flac", lambda samples, rate: samples[rate:])
    assert "cut tree/ben/chapter/chapter.flac -o tree/ben/clips" in cli("stats", "tree").err


def silence_a_word(samples, rate):
    samples[round(6.5 * rate) : round(6.8 * rate)] = 0
    return samples


@pytest.mark.parametrize("change", [silence_a_word, lambda samples, rate: np.roll(samples, rate // 20)])
def test_python_and_the_builder_notice_a_change_that_keeps_the_length(today, change):
    rewrite(CHAPTER, change)
    for call in (lambda: tc.build(CLIPS, "out"), lambda: TtsCorpusBuilder(data_dir="clips")):
        with pytest.raises(tc.CorpusError, match="has changed since it was cut"):
            call()


def test_other_speech_of_the_same_length_is_noticed(either):
    rewrite(CHAPTER, lambda samples, rate: np.roll(samples, rate))
    assert "has changed since it was cut" in cli("stats", CLIPS).err


def test_new_tags_change_nothing(either):
    before = edited()
    tag()
    assert cli("stats", CLIPS).status == 0
    assert (tc.cut("chapter", CLIPS)["reused"], rows_of(CLIPS)) == (1, before)


@slow
def test_the_printed_command_moves_edited_clips_along_with_their_sound(today):
    before = edited()
    tc.build(CLIPS, "out")
    whole = sounds("out")
    trim(2.6)
    assert run_advice(cli("rebuild", "out", "--strict")).status == 0
    assert [row["text"] for row in rows_of(CLIPS)] == [row["text"] for row in before]
    assert cli("rebuild", "out", "--strict").status == 0
    trimmed = sounds("out")
    assert trimmed.keys() == whole.keys()
    for clip, samples in trimmed.items():  # An edge may round to the next sample.
        assert samples[1:-1].tobytes() in whole[clip].tobytes()
        assert abs(len(samples) - len(whole[clip])) <= 2
    assert [line["reason"] for line in unused_of(CLIPS, "speech")] == ["removed"]


@slow
def test_clips_keep_their_ids_when_a_sentence_is_trimmed_away(either):
    before = rows_of(CLIPS)[1:]
    trim(5.7)
    assert run_advice(cli("stats", CLIPS)).status == 0
    for row, old in zip(rows_of(CLIPS), before, strict=True):
        assert (row["id"], float(row["end"])) == (old["id"], pytest.approx(float(old["end"]) - 5.7, abs=0.05))


@slow
def test_the_printed_command_repeats_the_text_and_its_encoding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record(Path("take 1.wav"), KAL)
    Path("-book.text").write_text(" ".join(said.text for said in KAL) + "\n\nCafé", encoding="cp1252")
    tc.cut("take 1.wav", CLIPS, text="-book.text", encoding="cp1252")
    record(Path("take 1.wav"), KAL[1:])
    assert run_advice(cli("stats", CLIPS)).status == 0
    assert [row["text"] for row in rows_of(CLIPS)] == [said.text for said in KAL[1:]]


@pytest.mark.parametrize("keeps_old", [False, True])
def test_a_converted_recording_keeps_its_ids_and_edits(either, keeps_old):
    before = edited()
    rewrite(CHAPTER.with_suffix(".wav"))
    if not keeps_old:
        CHAPTER.unlink()
    assert cli("stats", CLIPS).status == 0
    for _ in range(2):
        done = cli("cut", "chapter", "-o", CLIPS)
        assert (done.status, "chapter.wav is a copy of" in done.err) == (0, keeps_old)
        assert rows_of(CLIPS) == moved_to(before, "chapter.flac" if keeps_old else "chapter.wav")


@pytest.mark.parametrize("keeps_old", [False, True])
def test_a_recording_that_0_1_0_listed_twice_is_listed_once(projects, tmp_path, monkeypatch, keeps_old):
    monkeypatch.chdir(shutil.copytree(projects / "released", tmp_path / "project"))
    before = edited()
    rewrite(wav := CHAPTER.with_suffix(".wav"))
    stored = json.loads((path := CLIPS / ".tts-corpus-cut/record.json").read_bytes())
    first = stored["recordings"]["../chapter/chapter.flac"]
    rows = moved_to([row | {"id": row["id"].replace("-", "_2-")} for row in first["rows"]], wav.name)
    second = {"digest": digest_file(wav), "prefix": "chapter_2", "rows": rows}
    stored["recordings"]["../chapter/chapter.wav"] = first | second
    path.write_text(json.dumps(stored))
    (CLIPS / "unused.jsonl").unlink()
    with (CLIPS / "metadata.csv").open("a") as file:
        file.writelines("|".join(row.values()) + "\n" for row in rows)
    if not keeps_old:
        CHAPTER.unlink()
    tc.cut("chapter", CLIPS)
    assert rows_of(CLIPS) == moved_to(before, "chapter.flac" if keeps_old else "chapter.wav")


def test_edits_stay_wherever_the_announcement_is_trimmed(today):
    before = edited()
    for _ in range(10):
        trim(0.23)
        assert tc.cut("chapter", CLIPS)["reused"] == 1
    for row, old in zip(rows_of(CLIPS), before, strict=True):
        assert (row["text"], row["start"]) == (old["text"], f"{float(old['start']) - 2.3:.2f}")


def test_a_recording_that_is_converted_and_renamed_keeps_its_text(either):
    before = edited()
    rewrite("chapter/first.wav")
    CHAPTER.unlink()
    Path("chapter/notes.txt").write_text("Bought a new microphone.", encoding="utf-8")
    tc.cut("chapter", CLIPS)
    assert rows_of(CLIPS) == moved_to(before, "first.wav")


def test_an_mp3_is_followed_through_a_decoder_that_adds_a_delay(today):
    before = edited()
    rewrite(mp3 := CHAPTER.with_suffix(".mp3"))
    CHAPTER.unlink()
    tc.cut("chapter", CLIPS)
    assert rows_of(CLIPS) == moved_to(before, "chapter.mp3")
    rewrite(CHAPTER.with_suffix(".wav"), lambda samples, rate: np.pad(samples, (1105, 700)), mp3)
    delay = 1105 / soundfile.info(mp3).samplerate
    mp3.unlink()
    tc.cut("chapter", CLIPS)
    for row, old in zip(rows_of(CLIPS), before, strict=True):
        assert (row["id"], row["text"]) == (old["id"], old["text"])
        assert float(row["start"]) == pytest.approx(float(old["start"]) + delay, abs=0.01)


@slow
def test_copies_in_any_format_are_cut_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("sample", "chapter", "--chapter")
    shutil.copy(CHAPTER, "chapter/chapter copy.flac")
    rewrite("chapter/a.mp3")
    samples, rate = soundfile.read(CHAPTER)
    soundfile.write("chapter/b.ogg", np.tile(soxr.resample(samples / 2, rate, 44100)[:, None], 2), 44100)
    done = cli("cut", "chapter", "-o", CLIPS, "--json")
    assert (done.json["recordings"], done.json["copies"], done.err.count("is a copy of")) == (1, 3, 3)
    assert [row["audio"] for row in rows_of(CLIPS)] == ["../chapter/chapter.flac"] * 10
    assert [line["reason"] for line in unused_of(CLIPS, "speech")].count("copy") == 3
    assert tc.cut("chapter/a.mp3", CLIPS)["reused"] == 1


@slow
def test_two_recordings_can_swap_names(today):
    record(Path("chapter/two.flac"), KAL)
    Path("chapter/two.txt").write_text(" ".join(said.text for said in KAL), encoding="utf-8")
    tc.cut("chapter", CLIPS)
    before = edited()
    for old, new in (("two", "spare"), ("chapter", "two"), ("spare", "chapter")):
        for suffix in ("flac", "txt"):
            Path(f"chapter/{old}.{suffix}").rename(f"chapter/{new}.{suffix}")
    assert run_advice(cli("stats", CLIPS)).status == 0
    assert rows_of(CLIPS) == moved_to(before[:9], "two.flac") + moved_to(before[9:], "chapter.flac")


@slow
@pytest.mark.parametrize(("name", "has_its_text"), [("chapter.flac", False), ("chapter.wav", True)])
def test_the_rows_of_a_replaced_recording_go(either, name, has_its_text):
    edited()
    CHAPTER.unlink()
    record(CHAPTER.with_name(name), KAL)
    if has_its_text:
        CHAPTER.with_suffix(".txt").write_text(" ".join(said.text for said in KAL), encoding="utf-8")
    before = files()
    refused = run_advice(cli("stats", CLIPS))
    assert (refused.status, "your edits to 2 of its lines" in refused.err, files()) == (1, True, before)
    assert cli("cut", "chapter", "-o", CLIPS, "--overwrite").status == (0 if has_its_text else 1)
    assert [row["text"] for row in rows_of(CLIPS)] == [said.text for said in KAL] * has_its_text


def test_the_rows_of_a_recording_that_can_no_longer_be_read_go(either):
    CHAPTER.write_bytes(b"no audio")
    assert "cannot be read" in run_advice(cli("stats", CLIPS)).err
    assert (rows_of(CLIPS), [line["reason"] for line in unused_of(CLIPS, "speech")]) == ([], ["not_audio"])


def test_an_edited_list_of_what_is_unused_is_replaced_only_when_asked(either):
    edited()
    with (CLIPS / "unused.jsonl").open("a") as file:
        file.write('{"reason": "my note"}\n')
    before = files()
    assert "unused.jsonl was edited" in cli("cut", "chapter", "-o", CLIPS).err
    assert files() == before
    tc.cut("chapter", CLIPS, overwrite=True)
    assert ("my note" in (CLIPS / "unused.jsonl").read_text(), len(rows_of(CLIPS))) == (False, 9)


@pytest.mark.parametrize("name", ["unused.jsonl", "metadata.csv"])
def test_a_foreign_file_with_one_of_its_names_stays(today, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("my notes")
    with pytest.raises(tc.CorpusError, match=f"{name} was not written by tts-corpus cut"):
        tc.cut("chapter", "mine")
    assert [path.read_text() for path in Path("mine").iterdir()] == ["my notes"]


def test_chapters_of_one_length_are_told_apart_by_their_openings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("sample", "chapter", "--chapter")
    samples, rate = soundfile.read(CHAPTER)
    soundfile.write("other.flac", np.roll(samples, 3 * rate), rate)
    soundfile.write("copy.mp3", np.pad(samples / 4, (rate // 5, 0)), rate)
    first, other, copy = (opening_of(Path(name)) for name in (CHAPTER, "other.flac", "copy.mp3"))
    assert (open_differently(first, other, 30), open_differently(first, copy, 30)) == (True, False)
