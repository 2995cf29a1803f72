"""A build deletes no clip whose only copy is in the corpus, and replaces no other corpus."""

import json
import shutil

import pytest

import tts_corpus as tc
from tests.support import cli, printed_command, snapshot, write_source, write_tone

LINES = [f"clip{n}|Sentence {word}." for n, word in enumerate(["one", "two", "three", "four"])]


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_source(tmp_path / "source", LINES, 0.1)
    (tmp_path / "source/corpus.toml").write_text('[card]\nname = "Harbour"\nlicense = "cc0-1.0"\n')
    tc.build("source", "out")
    return tmp_path / "out"


def remove_file(source):
    (source / "wavs/clip1.wav").unlink()


def damage_file(source):
    (source / "wavs/clip1.wav").write_bytes(b"")


def remove_file_and_line(source):
    remove_file(source)
    write_source(source, [LINES[0], *LINES[2:]])


@pytest.mark.parametrize("harm", [remove_file, damage_file, remove_file_and_line])
@pytest.mark.parametrize("command", [["rebuild", "out"], ["build", "source", "-o", "out"]])
def test_the_only_copy_of_a_clip_is_not_deleted(out, harm, command):
    harm(out.parent / "source")
    before, stopped = snapshot(out), cli(*command)
    assert (stopped.status, "(clip1)" in stopped.err, snapshot(out)) == (1, True, before)
    assert cli(*command, "--dry-run").status == 1
    assert cli(*printed_command(stopped.err), "--json").json["clips"] == 3


def test_a_missing_transcript_does_not_leave_the_clips_without_text(out):
    (out.parent / "source/metadata.csv").unlink()
    before, stopped = snapshot(out), cli("rebuild", out)
    assert (stopped.status, "only copy" in stopped.err, snapshot(out)) == (1, True, before)


def test_a_folder_of_clips_with_their_texts_is_guarded_too(tmp_path):
    for name, hertz in ("a", 200), ("b", 300):
        write_tone(tmp_path / f"source/{name}.wav", 0.1, hertz)
        (tmp_path / f"source/{name}.txt").write_text(f"It says {name}.")
    tc.build(tmp_path / "source", tmp_path / "out")
    for file in (tmp_path / "source").glob("b.*"):
        file.unlink()
    with pytest.raises(tc.CorpusError, match="only copy"):
        tc.build(tmp_path / "source", tmp_path / "out")


def test_a_deleted_line_a_new_take_and_an_exclusion_are_meant(out):
    source = write_source(out.parent / "source", LINES[1:])
    write_tone(source / "wavs/clip2.wav", 0.2, 777)
    remove_file(source)
    (out.parent / "gone.txt").write_text("clip1\n")
    assert cli("rebuild", out, "--exclude", "gone.txt").status == 0
    assert list(tc.Corpus(out).load()["id"]) == ["clip2", "clip3"]


@pytest.mark.parametrize("texts", [LINES, [f"clip{n}|Bzz {'z' * n}." for n in range(4)]])
def test_other_recordings_replace_a_corpus_only_when_asked_and_inherit_nothing(out, texts):
    (out.parent / "fix.tsv").write_text("clip0\tA corrected sentence.\n")
    assert cli("rebuild", out, "--corrections", "fix.tsv").status == 0
    write_source(out.parent / "stranger", texts, 0.2)
    before, stopped = snapshot(out), cli("build", "stranger", "-o", "out")
    assert (stopped.status, "another corpus" in stopped.err, snapshot(out)) == (1, True, before)
    assert cli(*printed_command(stopped.err)).status == 0
    tc.build("stranger", "fresh")
    replaced, fresh = (
        json.loads((out.parent / name / "corpus.json").read_text()) for name in ("out", "fresh")
    )
    assert (replaced["card"], replaced["vocabularies"]) == (fresh["card"], fresh["vocabularies"])
    assert list(tc.Corpus(out).load()["text"]) == [line.split("|")[1] for line in texts]
    assert "Harbour" not in (out / "README.md").read_text() + (out / "project/corpus.toml").read_text()


def test_a_refusal_of_another_source_suggests_another_folder(out):
    tc.rebuild(out, validation=1)
    other = write_source(out.parent / "other", ["id|text", "z1|Quite another text."])
    with pytest.raises(tc.CorpusError, match=r"which this build lacks.*give another folder as -o"):
        tc.build(other, out)


def test_other_clips_in_the_same_folder_are_another_corpus(out):
    write_source(out.parent / "source", ["other|Something else."], 0.1)
    assert "another corpus" in cli("rebuild", out).err


def test_a_source_is_dropped_by_editing_the_project_and_not_by_leaving_it_out(out):
    write_source(out.parent / "more", ["extra|One more."], 0.1)
    tc.build(["source", "more"], out)
    with pytest.raises(tc.CorpusError, match=r"\(extra\)"):
        tc.build("source", out)
    file = out / "project/corpus.toml"
    file.write_text(file.read_text().replace('[[sources]]\npath = "../../more"\n', ""))
    assert cli("rebuild", out, "--json").json["clips"] == 4


def test_a_source_that_moved_is_the_same_corpus(out):
    shutil.move("source", "moved")
    assert tc.build("moved", out).computed == 0
