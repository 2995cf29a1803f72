import json
import shutil
import sys

import pytest

import tts_corpus as tc
from tests.support import ROOT, cli, rejections, write_source
from tests.text.released import LANGUAGES, RIGHT, WRONG, build_released

RELEASED = ROOT / "tests/releases/00350c8/espeak"


@pytest.fixture
def build(tmp_path):
    def run(*lines, header="id|text", **options):
        numbered = [f"c{number}|{line}" for number, line in enumerate(lines)]
        write_source(tmp_path / "source", [header, *numbered], seconds=0.2)
        english = {} if "language" in header else {"language": "en"}
        tc.build(tmp_path / "source", tmp_path / "out", validation=0, **english | options)
        return tc.Corpus(tmp_path / "out")

    return run


def symbols(corpus, text, **options):
    return " ".join(corpus.vocab.decode(corpus.encode(text, **options)))


def stored_ids(corpus):
    rows = [row for split in corpus.splits for row in corpus.load(split, recipe=next(iter(corpus.recipes)))]
    return {row["id"]: list(row["token_ids"]) for row in rows}


def test_an_unseen_mark_becomes_the_nearest_with_one_warning(build, tmp_path):
    corpus = build("Wie geht es dir.", "Gut, danke.", g2p="espeak", language="de")
    done = cli("encode", tmp_path / "out", "„Gut“; danke! Wie geht es dir?", "--json")
    marks = [symbol for symbol in done.json["symbols"][1:-1] if symbol.startswith("<")]
    assert " ".join(marks) == "<,> <.> <> <> <> <.>"
    assert done.err.count("Warning") == 1
    assert "Finding phones" not in done.err  # One text needs no progress bar.
    assert all(mark in done.err for mark in ("<;>", "<!>", "<?>"))
    assert corpus.encode("Gut; danke.") == corpus.encode("Gut, danke.")
    assert cli("encode", tmp_path / "out", "Gut, danke.").err == ""


def test_an_unseen_stress_or_length_becomes_a_known_variant_but_a_new_phone_is_an_error(build, caplog):
    corpus = build("Tea mat.", g2p="espeak")
    assert symbols(corpus, "Tea mat.") == "<_START_> t ˈiː <> m ˈæ t <.> <_END_>"
    assert symbols(corpus, "at me.") == "<_START_> ˈæ t <> m ˈiː <.> <_END_>"
    assert len(caplog.records) == 1
    with pytest.raises(tc.CorpusError, match="ʃ"):
        corpus.encode("she")


def test_variants_of_a_transcripts_phones(build):
    corpus = build("a|{AH0 B AE1 T sp}", "b|{B AE0 T}", header="id|text|phones")
    assert symbols(corpus, "{B AH1 T AE2}") == "B AH0 T AE1"
    with pytest.raises(tc.CorpusError, match="IY1"):
        corpus.encode("B IY1")


@pytest.mark.slow
def test_another_tone_is_another_phone(build):
    with pytest.raises(tc.CorpusError, match="ang4"):
        build("汤", g2p="auto", language="zh").encode("烫")


def test_marks_among_letters(build):
    corpus = build("it is so, it is.")
    assert corpus.encode("“it is”; so-so?") == corpus.encode("it is, so so.")
    with pytest.raises(tc.CorpusError, match="'x'"):
        corpus.encode("six?")
    with pytest.raises(tc.CorpusError, match=r"\?"):
        corpus.vocab.encode("so?")


def test_a_speakers_phones_are_replaced_by_that_speakers(build):
    corpus = build("Tea.|ann", "Tea?|bob", header="id|text|speaker", g2p="espeak", speaker_phones=True)
    assert symbols(corpus, "Tea?", speaker="ann") == "<_START_>_ann t_ann ˈiː_ann <.>_ann <_END_>_ann"


def test_a_build_stays_strict(build, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(build("Tea.", g2p="espeak").vocab.symbols), "utf-8")
    build("Tea.", "Tea?", g2p="espeak", vocab=tmp_path / "vocab.txt")
    assert [line["reason"] for line in rejections(tmp_path / "out")] == ["unknown_symbol"]


LINES = ["Hoy llueve.|SP", "今日は雨。|JP", "今天下雨。|ZH", "ฝนตก|th", "비가 온다.|KR"]


@pytest.mark.slow
def test_auto_records_the_back_end_of_each_language(build, tmp_path, caplog):
    corpus = build(*LINES, header="id|text|language", g2p="auto")
    settings = json.loads((tmp_path / "out/corpus.json").read_bytes())["settings"]
    expected = {"es": "espeak", "ja": "openjtalk", "ko": "espeak", "th": "thaiphon", "zh": "pypinyin"}
    assert settings["g2p_backends"] == expected
    assert "pyopenjtalk-plus" in (tmp_path / "out/README.md").read_text("utf-8")
    rows = stored_ids(corpus)
    for number, (text, language) in enumerate(line.split("|") for line in LINES):
        assert corpus.encode(text, language=language) == rows[f"c{number}"]
    assert not caplog.records
    assert corpus.encode("今日は雨？", language="ja") == rows["c1"]


@pytest.mark.slow
def test_encode_keeps_to_the_recorded_back_end_whatever_is_installed(build, tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pypinyin", None)
        corpus = build("今天下雨。", g2p="auto", language="zh")
    assert "tts-corpus[mandarin]" in caplog.text
    assert corpus.encode("今天下雨。", language="cmn") == stored_ids(corpus)["c0"]

    corpus = build("今天下雨。", g2p="auto", language="zh")
    assert symbols(corpus, "今天").startswith("<_START_> j in1")
    monkeypatch.setitem(sys.modules, "pypinyin", None)
    with pytest.raises(tc.CorpusError, match=r"tts-corpus\[mandarin\]"):
        corpus.encode("今天")


@pytest.mark.slow
def test_a_poor_back_end_is_warned_of_once_a_build(build, caplog):
    lines = ["ใหม่|th", "ไหม้|TH", "あめ|JP", "rain|en"]
    build(*lines, header="id|text|language", g2p="espeak")
    warnings = [record.getMessage() for record in caplog.records]
    assert [
        ("openjtalk" in warning, "thaiphon" in warning, "--g2p auto" in warning) for warning in warnings
    ] == [
        (True, False, True),
        (False, True, True),
    ]


@pytest.mark.parametrize(("name", "text"), (RIGHT | WRONG).items())
def test_a_released_corpus_encodes_its_texts(name, text):
    corpus = tc.Corpus(RELEASED)
    ids = corpus.encode(text, language=LANGUAGES.get(name, "en"))
    if name == "stars":
        assert ids == corpus.encode("It was very cold.", language="en")
    elif name in RIGHT or name in ("falling", "foreign"):  # Its vocabulary cannot say these two any better.
        assert ids == stored_ids(corpus)[name]
    assert max(ids) < len(corpus.vocab)


def test_a_released_corpus_prefers_its_old_reading_to_unk(tmp_path):
    path = shutil.copytree(RELEASED, tmp_path / "out") / "corpus.json"
    manifest = json.loads(path.read_bytes())
    manifest["settings"]["unknown"] = True
    path.write_text(json.dumps(manifest), "utf-8")
    expected = stored_ids(tc.Corpus(RELEASED))["falling"]
    assert tc.Corpus(path.parent).encode(WRONG["falling"], language="cmn") == expected


def test_a_rebuild_of_a_released_corpus_counts_changed_clips_and_only_appends_ids(tmp_path):
    old = tc.Corpus(RELEASED)
    summary = build_released(tmp_path / "source", shutil.copytree(RELEASED, tmp_path / "out"))
    new = tc.Corpus(tmp_path / "out")
    assert new.vocab.symbols[: len(old.vocab)] == old.vocab.symbols
    assert [line["id"] for line in rejections(tmp_path / "out")] == ["foreign"]
    before, after = stored_ids(old), stored_ids(new)
    assert {name for name in after if after[name] != before[name]} == WRONG.keys() - {"foreign"}
    assert summary.tokens_changed == 4
    assert build_released(tmp_path / "source", tmp_path / "out").tokens_changed == 0


@pytest.mark.slow
@pytest.mark.parametrize("normalizer", ["spoken", "english"])
def test_the_period_of_an_initial_ends_no_sentence_in_spoken_text(build, normalizer):
    text = "J. A. Moss joined the U.S. Army at five p.m. today. So did I. We left the U.S. It was plan B."
    assert symbols(build(text, g2p="espeak", language="en", normalizer=normalizer), text).count("<.>") == 4


@pytest.mark.slow
def test_align_records_what_auto_chose_and_build_keeps_to_it(tmp_path, monkeypatch):
    lines = ["id|text", "a|今天下雨", "b|明天天晴", "c|下雨天"]
    source, grids = write_source(tmp_path / "source", lines, seconds=1.5), tmp_path / "grids"
    align = ["align", source, "-o", grids, "--g2p", "auto", "--language", "zh", "--jobs", 1]
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pypinyin", None)
        first = cli(*align)
    assert (first.status, first.err.count("tts-corpus[mandarin]")) == (0, 1)
    again = cli(*align)
    assert (again.status, "--retrain" in again.err, "pypinyin" in again.err) == (2, True, True)

    for options in ({"g2p": "auto", "language": "zh"}, {}):
        assert tc.build(source, tmp_path / "out", alignments=grids, validation=0, **options).clips == 3
        assert "ˈiɛ5" in symbols(tc.Corpus(tmp_path / "out"), "今天")
