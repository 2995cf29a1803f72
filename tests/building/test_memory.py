"""tts-corpus rebuild, and the warning of a build that lacks earlier options."""

import json
import shlex
import shutil

import pytest

import tts_corpus as tc
from tests.support import ROOT, cli, rejections, write_source

LINES = [f"clip{n}|Sentence number {n}." for n in range(8)]
FLAGS = "--recipe vits --recipe hifigan --validation 2 --normalizer lower --exclude bad.txt".split()  # noqa: SIM905


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_source(tmp_path / "source", LINES, 0.1)
    (tmp_path / "bad.txt").write_text("clip3\n")
    assert cli("build", "source", "-o", "out", *FLAGS).status == 0
    return tmp_path / "out"


def test_rebuild_repeats_the_build_from_any_folder(out, monkeypatch):
    write_source(out.parent / "source", ["clip0|Now it says More.", *LINES[1:], "new|A new one."], 0.1)
    monkeypatch.chdir(out)
    done = cli("rebuild", ".", "--json")
    figures = {
        name: done.json[name] for name in ("clips", "computed", "tokens_changed", "configs", "reasons")
    }
    configs = ["default", "vits", "hifigan"]
    assert figures == {
        "clips": 8,
        "computed": 1,
        "tokens_changed": 1,
        "configs": configs,
        "reasons": {"excluded": 1},
    }
    assert (done.json["splits"]["validation"], "Warning" in done.err) == (2, False)
    assert "M" not in tc.Corpus(out).vocab.symbols
    assert not any(
        str(out.parent).encode() in path.read_bytes() for path in out.glob("[!.]*") if path.is_file()
    )


@pytest.mark.slow
def test_options_given_to_rebuild_win_and_are_remembered(out):
    assert cli("rebuild", out, "--validation-pattern", "clip7", "--forget", "exclude").status == 0
    assert cli("rebuild", out, "--dry-run", "--limit", 1).status == 0
    assert cli("rebuild", out, "--strict", "--min-seconds", 5).status == 1
    assert cli("rebuild", out, "--json").json["splits"] == {"train": 7, "validation": 1}
    assert rejections(out) == []
    assert "not given --limit" in cli("rebuild", out, "--forget", "limit").err
    assert "--recipe vits, which this build drops" in cli("rebuild", out, "--recipe", "hifigan").err


def test_rebuild_reads_corpus_toml_again_and_keeps_recipes_from_python(out):
    (out.parent / "source/corpus.toml").write_text("validation = 1")
    tc.build("source", "other", recipes=[tc.Recipe.named("hifigan", name="small", n_mels=8)])
    (out.parent / "source/corpus.toml").write_text("test = 3")
    summary = cli("rebuild", "other", "--json").json
    assert (summary["splits"], summary["configs"], summary["computed"]) == (
        {"train": 5, "test": 3},
        ["default", "small"],
        0,
    )


@pytest.mark.slow
@pytest.mark.parametrize("remembers", [True, False])
def test_a_bare_build_says_first_what_it_lacks(out, remembers):
    if not remembers:
        shutil.rmtree(out / ".tts-corpus")
    first = cli("build", "source", "-o", "out").err.splitlines()[0]
    for part in ("--recipe vits", "--validation 2", "--normalizer lower", "--exclude", "tts-corpus rebuild"):
        assert part in first
    assert "hifigan" not in first
    assert "lacks" not in cli("build", "source", "-o", "out").err


def test_the_same_options_give_no_warning_and_a_base_is_compared_too(out):
    assert "Warning" not in cli("build", "source", "-o", "out", *FLAGS).err
    first = cli("build", "source", "-o", "next", "--base", "out").err.splitlines()[0]
    assert ("--recipe vits" in first, "rebuild" in first, "--validation" in first) == (True, True, False)


def test_rebuild_explains_a_folder_that_remembers_nothing(tmp_path):
    old = shutil.copytree(ROOT / "tests/releases/format-1", tmp_path / "old")
    assert "does not remember how it was built" in cli("rebuild", old).err
    assert "not a built corpus" in cli("rebuild", tmp_path).err


def test_a_dry_run_refuses_what_the_build_does(out):
    (out.parent / "source/wavs/clip1.wav").write_bytes(b"no sound at all")
    (out.parent / "symbols.txt").write_text("\n".join(["<pad>", "<eos>", *"Sentc umbr.0123467"]))
    flags = ["--exclude", "bad.txt", "--vocab", "symbols.txt", "--json"]
    dry, real = cli("build", "source", "--dry-run", *flags), cli("build", "source", "-o", "new", *flags)
    assert dry.json["reasons"] == real.json["reasons"] == {"not_audio": 1, "excluded": 1, "unknown_symbol": 1}
    assert (dry.status, dry.json["clips"]) == (0, 5)
    before = json.loads((out / "corpus.json").read_text())
    for more, cause in (["--strict"], "--strict is set"), (["-o", out], "would renumber"):
        dry = cli("build", "source", "--dry-run", *flags[:-1], *more)
        assert (dry.status, cause in dry.err, "Sentence number 0." in dry.out) == (1, True, True)
    assert json.loads((out / "corpus.json").read_text()) == before


def test_rebuild_follows_files_that_moved_with_the_corpus(out):
    (project := out.parent / "project").mkdir()
    for name in ("out", "source", "bad.txt"):
        (out.parent / name).rename(project / name)
    done = cli("rebuild", project / "out", "--json")
    assert (done.json["clips"], done.json["computed"], done.json["reasons"]) == (7, 0, {"excluded": 1})


def test_a_copy_is_rebuilt_from_the_same_source_and_says_so(out):
    for name in ("out", "source"):
        shutil.copytree(out.parent / name, out.parent / "copy" / name)
    write_source(out.parent / "copy/source", LINES[:5], 0.1)
    done = cli("rebuild", "copy/out", "--json")
    assert (done.json["clips"], f"To use {out.parent / 'copy/source'}" in done.err) == (7, True)


def test_the_advice_for_a_source_that_moved_alone_works(out):
    (out.parent / "source").rename("elsewhere")
    advice = cli("rebuild", out).err.partition("tts-corpus ")[2].replace("SOURCE", "elsewhere")
    done = cli(*shlex.split(advice), "--json")
    assert (done.json["clips"], done.json["computed"], "Warning" in done.err) == (7, 0, False)
