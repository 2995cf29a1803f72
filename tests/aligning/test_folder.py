"""The output folder holds one whole version, however a run ends."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import count

import pytest

import tts_corpus as tc
from tests.aligning.test_align import ROWS, SAMPLE, align, contents, labels, lines, source
from tests.support import cli, file_size_limit
from tts_corpus import progress


@pytest.fixture
def letters(tmp_path):
    """The first clips without their phones, so that a run gives other labels than ``grids`` has."""
    return source(tmp_path / "letters", ROWS[:3], phones=False)


def while_aligning(monkeypatch, action):
    """Call ``action`` once, when a run has aligned its first two clips."""
    task = progress.task

    @contextmanager
    def watched(title, total):
        done = count(1)
        with task(title, total):
            yield lambda _: title == "Aligning" and next(done) == 3 and action()

    monkeypatch.setattr(progress, "task", watched)


def interrupt(*_):
    raise KeyboardInterrupt


def test_ctrl_c_leaves_the_earlier_folder(aligned, grids, letters, monkeypatch, tmp_path):
    while_aligning(monkeypatch, interrupt)
    assert cli("align", letters, "-o", grids, "--retrain").status == 130
    assert (sorted(path.name for path in grids.iterdir()), contents(grids, "*")) == (
        sorted(path.name for path in aligned.iterdir()),
        contents(aligned, "*"),
    )
    assert cli("align", letters, "-o", tmp_path / "new").status == 130
    assert not (tmp_path / "new").exists()


def test_a_second_run_is_refused_and_does_not_disturb_the_first(aligned, grids, letters, monkeypatch):
    second = []
    while_aligning(monkeypatch, lambda: second.append(cli("align", letters, "-o", grids, "--retrain")))
    align(SAMPLE, "-o", grids)
    assert (second[0].status, "Another align is writing" in second[0].err) == (1, True)
    assert contents(grids, "*") == contents(aligned, "*")


def test_ctrl_c_while_files_are_moved_still_moves_them_all(grids, letters, monkeypatch):
    move, calls = shutil.move, []

    def move_but_the_third(*paths):
        calls.append(paths)
        return (interrupt if len(calls) == 3 else move)(*paths)

    monkeypatch.setattr(shutil, "move", move_but_the_third)
    assert cli("align", letters, "-o", grids, "--retrain").status == 130
    assert tc.build(letters, grids.with_name("out"), alignments=grids, strict=True).clips == 3
    assert labels(grids / "kal-003.TextGrid")[:3] == list("who")


KILLED = """
import os, shutil, sys
from tts_corpus.cli.app import main
move = shutil.move
shutil.move = lambda *paths: os._exit(9) if str(move(*paths)).endswith(".TextGrid") else None
main(sys.argv[1:])
"""


@pytest.mark.slow
def test_after_a_kill_a_build_refuses_and_the_next_run_finishes(grids, letters, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, "align", letters, "-o", grids, "--retrain"])
    assert killed.returncode == 9
    with pytest.raises(tc.CorpusError, match="replaced only some of the files"):
        tc.build(letters, tmp_path / "out", alignments=grids)
    assert not align(letters, "-o", grids).json["trained"]
    assert tc.build(letters, tmp_path / "out", alignments=grids, strict=True).clips == 3


def test_a_full_disk_leaves_the_earlier_folder(aligned, grids, letters, monkeypatch):
    monkeypatch.setitem(sys.modules, "espeakng_loader", None)  # It would be the first to find no room.
    for room in (3_000, 20_000):
        with file_size_limit(room):
            done = cli("align", letters, "-o", grids, "--retrain")
        assert (done.status, f"No space is left for {grids} " in done.err) == (1, True), done.err
        assert contents(grids, "*") == contents(aligned, "*")


def test_a_run_that_aligns_nothing_keeps_the_textgrids(aligned, grids, tmp_path):
    for path in (source(tmp_path / "source", ROWS[:2]) / "wavs").iterdir():
        path.write_bytes(b"not audio")
    assert cli("align", tmp_path / "source", "-o", grids).status == 1
    assert (contents(grids), len(lines(grids / "failed.jsonl"))) == (contents(aligned), 2)


def test_textgrids_of_other_labels_are_set_aside(aligned, grids, letters):
    (grids / "notes.txt").write_text("mine")
    assert "Align those clips again" in align(letters, "-o", grids, "--retrain").err
    assert (len(contents(grids)), len(lines(grids / "scores.jsonl"))) == (3, 3)
    assert (grids / "slt-001.TextGrid.outdated").read_bytes() == (aligned / "slt-001.TextGrid").read_bytes()
    assert (grids / "notes.txt").read_text() == "mine"
