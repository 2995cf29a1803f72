"""G2P and the normalisers run on the workers, and give what they give in one process."""

import os
from importlib import metadata

import pytest

import tts_corpus as tc
from tests.building.faulty import snapshot
from tests.support import cli, write_source
from tts_corpus.text import english, spoken
from tts_corpus.text.g2p import espeak

pytestmark = pytest.mark.slow

GERMAN = {"g2p": "espeak", "normalizer": "spoken", "language": "de"}


def numbered(folder, count):
    return write_source(folder, [f"clip{n:03d}|Zimmer {n} ist frei." for n in range(count)], seconds=0.05)


def bar_the_driver(monkeypatch, cache):
    """With an empty cache. Workers are other processes, so their back ends still work."""
    monkeypatch.setenv("TTS_CORPUS_CACHE", str(cache))
    for module, name in (espeak, "isolated"), (english, "_spell_text"), (spoken, "_spell_text"):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("The driver has read a text."))


def test_a_local_pool_reads_many_texts_and_fills_the_cache(tmp_path, monkeypatch):
    source = numbered(tmp_path / "source", 210)
    tc.build(source, tmp_path / "alone", jobs=1, **GERMAN)
    bar_the_driver(monkeypatch, tmp_path / "cache")
    tc.build(source, tmp_path / "pool", jobs=2, **GERMAN)
    tc.build(source, tmp_path / "cached", jobs=1, **GERMAN)
    assert snapshot(tmp_path / "pool") == snapshot(tmp_path / "alone") == snapshot(tmp_path / "cached")
    assert tc.Corpus(tmp_path / "pool").load()[12]["spoken_text"] == "Zimmer zwölf ist frei."


def test_a_cluster_reads_even_a_few_texts(cluster, tmp_path, monkeypatch):
    source = numbered(tmp_path / "source", 5)
    (prompts := tmp_path / "prompts.txt").write_text("say|Raum 77.\n")
    tc.build(source, tmp_path / "alone", prompts=prompts, **GERMAN)
    address = cluster(os.environ)
    bar_the_driver(monkeypatch, tmp_path / "cache")
    tc.build(source, tmp_path / "cluster", prompts=prompts, scheduler=address, **GERMAN)
    assert snapshot(tmp_path / "cluster") == snapshot(tmp_path / "alone")

    sample = tmp_path / "sample"
    cli("sample", sample)
    (sample / "few.csv").write_text("".join((sample / "metadata.csv").read_text().splitlines(True)[:3]))
    assert tc.align(sample / "few.csv", tmp_path / "grids", g2p="espeak", scheduler=address)["clips"] == 3

    # The worker's answers would be cached under this machine's release.
    monkeypatch.setattr(english, "version", lambda package: "0.0.1")
    done = cli("build", source, "-o", tmp_path / "other", "--normalizer", "english", "--scheduler", address)
    found = f"worker reads text with wetext {metadata.version('wetext')}, and this machine with wetext 0.0.1"
    assert (done.status, found in done.err) == (1, True), done.err


def test_stats_has_workers_read_many_texts(tmp_path, monkeypatch):
    source = numbered(tmp_path / "source", 210)
    tc.build(source, tmp_path / "alone", jobs=1, **GERMAN)
    bar_the_driver(monkeypatch, tmp_path / "cache")
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    assert tc.stats(source, **GERMAN)["tokens"] == tc.stats(tmp_path / "alone")["tokens"]
