"""cut with a text: which speech ends up in clips, and where their edges lie."""

import io
import json
import os
import textwrap
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tts_corpus as tc
from tests.cutting.readings import (
    RATE,
    Said,
    judge,
    known_truth,
    music,
    record,
    rows_of,
    said,
    sample_sentences,
    unused_of,
    words,
)
from tests.support import SHARED, cli, needs_shared

SLT, KAL = sample_sentences("slt"), sample_sentences("kal")
LONG = SHARED / "data" / "long"


def text_of(sentences):
    return textwrap.fill(" ".join(sentence.text for sentence in sentences))


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A reading with every kind of trouble, each between two good sentences."""
    folder = tmp_path_factory.mktemp("troubled")
    pieces = [
        KAL[0].unwritten(),
        music(2),
        *SLT[:2],
        SLT[2].unwritten(0.6),
        SLT[2],
        SLT[3],
        KAL[1].unwritten(),
    ]
    pieces += [SLT[4], SLT[5].unwritten(), SLT[5], music(1.5), SLT[6], *SLT[7:]]
    truth = record(folder / "take 1.flac", pieces)
    book = f"# A Heading\n\n{text_of(SLT[:7])} {KAL[8].text}\n\n{text_of(SLT[7:])}\n"
    (folder / "take 1.txt").write_text(book, encoding="utf-8")
    return folder, truth, cli("cut", folder, "-o", folder / "clips", "--speaker", "slt", "--json").json


def test_trouble_costs_only_itself(troubled):
    folder, truth, summary = troubled
    rows = rows_of(folder / "clips")
    assert [row["text"] for row in rows] == [sentence.text for sentence in SLT]
    assert judge(rows, truth) == ([sentence for sentence in truth if sentence.text], [])
    assert (summary["clips"], summary["language"], {row["speaker"] for row in rows}) == (10, "en", {"slt"})
    assert summary["seconds"] == pytest.approx(soundfile.info(folder / "take 1.flac").duration, abs=0.02)
    assert summary["kept_seconds"] == pytest.approx(sum(float(r["end"]) - float(r["start"]) for r in rows))


def test_all_that_is_in_no_clip_is_listed(troubled):
    folder, truth, _ = troubled
    speech = unused_of(folder / "clips", "speech")
    for sentence in truth:
        listed = sum(
            max(0, min(sentence.end, line["end"]) - max(sentence.start, line["start"])) for line in speech
        )
        assert listed / (sentence.end - sentence.start) == pytest.approx(0 if sentence.text else 1, abs=0.25)
    assert [line["text"] for line in speech if line["reason"] == "retake"] == [SLT[5].text]
    passages = [(line["line"], line["reason"], line["text"]) for line in unused_of(folder / "clips", "text")]
    assert passages == [(1, "not_read", "A Heading"), (6, "not_read", KAL[8].text)]


@pytest.mark.slow
def test_align_and_build_read_the_clips_and_no_audio_is_copied(troubled, tmp_path):
    clips = troubled[0] / "clips"
    sizes = {path: path.stat().st_size for path in clips.rglob("*") if path.is_file()}
    of_voices = sum(size for path, size in sizes.items() if path.parent.name == "voices")
    assert sum(sizes.values()) - of_voices < 20_000
    assert of_voices < (troubled[0] / "take 1.flac").stat().st_size / 10
    assert tc.align(clips, tmp_path / "grids", g2p="espeak")["clips"] == 10
    tc.build(clips, tmp_path / "out", alignments=tmp_path / "grids", g2p="espeak")
    whole = soundfile.read(troubled[0] / "take 1.flac", dtype="int16")[0]
    stored = {row["id"]: row for row in tc.Corpus(tmp_path / "out").load("train")}
    for row in rows_of(clips):
        samples = soundfile.read(io.BytesIO(stored[row["id"]]["audio"]["bytes"]), dtype="int16")[0]
        assert np.array_equal(
            samples, whole[round(float(row["start"]) * RATE) : round(float(row["end"]) * RATE)]
        )
    assert "machine-made" not in (tmp_path / "out" / "README.md").read_text("utf-8")


@pytest.mark.slow
def test_long_sentences_are_parted_at_punctuation_and_short_ones_joined(tmp_path):
    clauses = [sentence._replace(text=sentence.text[:-1].lower() + ";") for sentence in SLT[:3]]
    pieces = [*clauses, *SLT[3:], KAL[4]._replace(text="Dr. Moss keeps bees on the roof.")]
    truth = record(tmp_path / "a.wav", pieces, pauses=(0.2, 0.3))
    (tmp_path / "a.txt").write_text(text_of(pieces), encoding="utf-8")
    tc.cut(tmp_path / "a.wav", tmp_path / "clips", min_seconds=3, max_seconds=7.5)
    rows = rows_of(tmp_path / "clips")
    right, wrong = judge(rows, truth)
    assert (len(right), wrong) == (len(pieces), [])
    assert all(3 <= float(row["end"]) - float(row["start"]) <= 7.5 for row in rows)
    assert rows[0]["text"].endswith(";")
    assert all(float(one["end"]) <= float(other["start"]) for one, other in pairwise(rows))


@pytest.mark.slow
def test_a_sentence_that_is_misread_or_has_no_pause_after_it_is_left_out(tmp_path):
    run_on = Said(np.concatenate([SLT[6].samples[:-800], KAL[0].samples]), "")
    record(tmp_path / "a.wav", [*SLT[:6], run_on, *SLT[7:]])
    book = text_of(SLT).replace("kitchen", "mysterious old windmill")
    (tmp_path / "a.txt").write_text(book, encoding="utf-8")
    tc.cut(tmp_path, tmp_path / "clips")
    kept = [row["text"] for row in rows_of(tmp_path / "clips")]
    assert kept == [sentence.text for place, sentence in enumerate(SLT) if place not in (2, 6)]


@pytest.mark.slow
def test_a_text_that_is_not_the_recordings_is_an_error(tmp_path):
    record(tmp_path / "bad.wav", KAL)
    (tmp_path / "bad.txt").write_text(text_of(SLT), encoding="utf-8")
    done = cli("cut", tmp_path, "-o", tmp_path / "clips")
    assert (done.status, (tmp_path / "clips").exists()) == (1, False)
    assert "bad.txt is not the text of bad.wav" in done.err

    record(tmp_path / "good.wav", SLT)
    (tmp_path / "good.txt").write_text(text_of(SLT), encoding="utf-8")
    (tmp_path / "broken.mp3").write_bytes(b"no audio")
    (tmp_path / "broken.txt").write_text("Words.", encoding="utf-8")
    with pytest.raises(
        tc.CorpusError, match=r"(?s)not the text.*broken.mp3 cannot be read.*are saved"
    ) as failed:
        tc.cut(tmp_path, tmp_path / "clips")
    summary = failed.value.summary
    assert (summary["recordings"], summary["clips"]) == (3, 10)
    assert [(Path(entry["audio"]).name, entry["reason"]) for entry in summary["failed"]] == [
        ("bad.wav", "wrong_text"),
        ("broken.mp3", "not_audio"),
    ]
    bad, good = (soundfile.info(tmp_path / name).duration for name in ("bad.wav", "good.wav"))
    assert summary["seconds"] == pytest.approx(bad + good, abs=0.05)
    assert summary["unused_seconds"]["wrong_text"] == pytest.approx(bad, abs=0.05)
    done = cli("cut", tmp_path, "-o", tmp_path / "clips", "--json")
    assert (done.status, json.loads(done.out)) == (1, summary | {"reused": 1})
    done = cli("cut", tmp_path, "-o", tmp_path / "clips")
    assert "in 3 recordings" in done.out
    assert "2 recordings: bad.wav, broken.mp3" in done.out
    assert [row["audio"] for row in rows_of(tmp_path / "clips")] == ["../good.wav"] * 10
    assert [line["reason"] for line in unused_of(tmp_path / "clips", "speech")] == ["not_audio", "wrong_text"]


@pytest.mark.slow
def test_loud_hiss_and_minutes_without_speech(tmp_path, caplog):
    truth = record(tmp_path / "a.wav", [*SLT, Said(np.zeros(200 * RATE), ""), *KAL], pauses=(0.4, 0.8))
    samples = soundfile.read(tmp_path / "a.wav")[0]
    hiss = np.random.default_rng(0).normal(0, SLT[0].samples.std() / 10, len(samples))  # 20 dB below.
    soundfile.write(tmp_path / "a.wav", samples + hiss, RATE)
    unread = " ".join(f"Page {number} is not read aloud." for number in range(100))
    (tmp_path / "a.txt").write_text(f"{text_of(SLT + KAL)}\n\n{unread}", encoding="utf-8")
    tc.cut(tmp_path, tmp_path / "clips", language="en-us", jobs=1)
    right, wrong = judge(rows_of(tmp_path / "clips"), truth)
    assert (len(right) >= 17, wrong, caplog.text) == (True, [], "")


@pytest.mark.slow
def test_a_minute_of_japanese_with_kanji(tmp_path):
    import pyopenjtalk

    texts = (Path(__file__).parent / "japanese.txt").read_text("utf-8").split()
    pieces = []
    for text in texts:
        samples, rate = pyopenjtalk.tts(text)
        soundfile.write(tmp_path / "one.flac", samples / np.abs(samples).max() / 2, rate)
        pieces.append(said(tmp_path / "one.flac", text))
    truth = record(tmp_path / "a.wav", pieces)
    (tmp_path / "a.txt").write_text("".join(texts), encoding="utf-8")
    assert tc.cut(tmp_path / "a.wav", tmp_path / "clips")["language"] == "ja"
    right, wrong = judge(rows_of(tmp_path / "clips"), truth)
    assert (len(right) >= 22, wrong) == (True, [])


@pytest.mark.slow
def test_a_language_that_is_not_the_texts_stops_the_run(tmp_path):
    record(tmp_path / "a.wav", SLT[:1])
    (tmp_path / "a.txt").write_text(text_of(SLT + KAL), encoding="utf-8")
    assert "the text is in en" in cli("cut", tmp_path, "-o", tmp_path / "clips", "--language", "fr").err


@pytest.mark.slow
def test_a_cluster_gives_the_same_clips(troubled, cluster, tmp_path):
    folder = troubled[0]
    tc.cut(folder / "take 1.flac", folder / "again", speaker="slt", scheduler=cluster(os.environ))
    assert rows_of(folder / "again") == rows_of(folder / "clips")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 1, "a.wav has no text. Give the book as --text"),
        (["--language", "en"], 1, "--language en --asr openai/whisper-small"),
        (["--text", "book.epub"], 1, "Cannot read"),
        (["--text", "absent.txt"], 1, "Cannot read"),
        (["--text", "empty.text"], 1, "has no words"),
        (["--text", "latin.text"], 1, "line 2: byte 0xE9"),
        (["--text", "latin.text", "--asr", "x"], 2, "Keep one"),
        (["--language", "xx"], 2, "espeak has no language 'xx'"),
        (["--min-seconds", "9", "--max-seconds", "3"], 2, "must be less than"),
        (["--max-seconds", "nan"], 2, "must be less than"),
        (["--speaker", "a|b"], 2, "may not hold"),
        (["absent.mp3"], 1, "no recording or folder absent.mp3"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "a.wav", SLT[:1])
    (tmp_path / "empty.text").write_text("* * *\n", encoding="utf-8")
    (tmp_path / "latin.text").write_bytes(b"One.\ncaf\xe9\n")
    done = cli("cut", "a.wav", "-o", "clips", *arguments)
    assert (done.status, message in done.err, (tmp_path / "clips").exists()) == (status, True, False), (
        done.err
    )


@needs_shared
@pytest.mark.slow
def test_a_german_reading_with_known_times(tmp_path):
    summary = tc.cut(LONG / "kerstin", tmp_path)
    truth, rows = known_truth(LONG / "kerstin"), rows_of(tmp_path)
    right, wrong = judge(rows, truth)
    assert summary["language"] == "de"
    assert len(right) >= 0.95 * sum(bool(sentence.text) for sentence in truth)
    assert len(wrong) <= 0.01 * len(rows)


@needs_shared
@pytest.mark.slow
def test_a_real_chapter_is_found_in_its_whole_book(tmp_path):
    summary = tc.cut(LONG / "crimson" / "chapter-29.mp3", tmp_path, text=LONG / "crimson" / "book.txt")
    assert summary["kept_seconds"] > 0.7 * summary["seconds"]
    book = " ".join(words((LONG / "crimson" / "book.txt").read_text("utf-8")))
    places = [book.index(" ".join(words(row["text"]))) for row in rows_of(tmp_path) if len(row["text"]) > 40]
    assert places == sorted(places)
    assert places[-1] - places[0] < 6000


@needs_shared
@pytest.mark.slow
def test_a_passage_that_the_book_repeats_is_no_retake(tmp_path):
    folder = SHARED / "data" / "ljspeech-32"
    lines = [line.split("|") for line in (folder / "metadata.csv").read_text("utf-8").splitlines()]
    pieces = [said(folder / "wavs" / f"{line[0]}.wav", line[2]) for line in lines[:16]] * 4
    truth = record(tmp_path / "a.flac", pieces)
    (tmp_path / "a.txt").write_text("\n\n".join(sentence.text for sentence in pieces), encoding="utf-8")
    tc.cut(tmp_path, tmp_path / "clips")
    right, wrong = judge(rows_of(tmp_path / "clips"), truth)
    assert (len(right) >= 0.9 * len(pieces), wrong) == (True, [])


@needs_shared
@pytest.mark.slow
def test_a_reading_that_jumps_about_in_its_book_is_followed(tmp_path):
    paragraphs = (LONG / "kerstin" / "book.txt").read_text("utf-8").split("\n\n")
    stretches = np.array_split(paragraphs, 10)
    shuffled = np.concatenate([stretches[place] for place in (7, 2, 9, 0, 5, 3, 8, 1, 6, 4)])
    (tmp_path / "book.txt").write_text("\n\n".join(shuffled), encoding="utf-8")
    tc.cut(LONG / "kerstin" / "reading.opus", tmp_path / "clips", text=tmp_path / "book.txt")
    truth = known_truth(LONG / "kerstin")
    right, wrong = judge(rows_of(tmp_path / "clips"), truth)
    assert len(right) >= 0.93 * sum(bool(sentence.text) for sentence in truth)
    assert len(wrong) <= 2
