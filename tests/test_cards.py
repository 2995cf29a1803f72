"""Each file in cards/, copied into a folder that is laid out like the download it is for."""

import shutil
import tomllib

import pytest

import tts_corpus as tc
from tests.hub_stand_in import card_metadata, metadata_faults
from tests.support import ROOT, cli, rejections, write_source, write_tone


def build_with(card, source):
    shutil.copy(ROOT / "cards" / f"{card}.toml", source / "corpus.toml")
    out = source.parent / "out"
    done = cli("build", source, "-o", out, "--jobs", 1)
    assert done.status == 0, done.err
    assert cli("verify", out).status == 0
    readme = (out / "README.md").read_text("utf-8")
    prose = tomllib.loads((source / "corpus.toml").read_text("utf-8"))["card"]
    assert prose["description"] in readme
    assert prose.get("citation", "") in readme
    assert metadata_faults(readme) == []
    return tc.Corpus(out), card_metadata(readme)


def test_every_card_has_a_test():
    names = [path.stem.replace("-", "_") for path in (ROOT / "cards").iterdir()]
    assert len(names) == 4
    assert [name for name in names if f"test_{name}" not in globals()] == []


@pytest.mark.slow
def test_ljspeech(tmp_path):
    lines = [f'LJ001-{n:04d}|"Page {n}, he said.|"Page number {n}, he said.' for n in range(610)]
    source = write_source(tmp_path / "LJSpeech-1.1", lines, seconds=0.1)
    for number, path in enumerate(sorted(source.glob("wavs/*"))):
        write_tone(path, 0.1, 100 + number)
    (source / "README").write_text("The LJ Speech Dataset\n")
    corpus, metadata = build_with("ljspeech", source)
    assert corpus.splits == {"train": 10, "validation": 100, "test": 500}
    assert corpus.load("train")[0]["text"].startswith('"Page number')
    assert (metadata["license_name"], metadata["language"]) == ("public-domain", ["en"])


def test_vctk(tmp_path):
    source = tmp_path / "VCTK-Corpus-0.92"
    audio = source / "wav48_silence_trimmed"
    for place, speaker in enumerate(["p225", "p280", "p315", "s5"]):
        for number in range(1, 4):
            name = f"{speaker}_{number:03d}"
            for mic in (1,) if speaker == "p280" else (1, 2):
                write_tone(
                    audio / speaker / f"{name}_mic{mic}.flac", 0.3, 100 * place + 10 * number + mic, 48000
                )
            if speaker != "p315":
                (source / "txt" / speaker).mkdir(parents=True, exist_ok=True)
                text = "Please call Stella." if number == 1 else f"Headline {'x' * place}{'y' * number}."
                (source / "txt" / speaker / f"{name}.txt").write_text(f"{text}\n")
    (source / "speaker-info.txt").write_text(
        "ID  AGE  GENDER  ACCENTS  REGION\np225  23  F  English  Southern\n"
    )
    (source / "README.txt").write_text("CSTR VCTK Corpus\n(Version 0.92)\n")
    (source / "update.txt").write_text("Changes since version 0.80\n")
    (source / "license_text.txt").write_text("Creative Commons License: Attribution 4.0 International\n")
    (audio / "log.txt").write_text("p225_001 trimmed\np225_002 trimmed\n")
    corpus, metadata = build_with("vctk", source)
    assert corpus.speakers == ["p225", "p280", "s5"]
    paths = [row["audio"]["path"] for split in corpus.splits for row in corpus.load(split)]
    assert len(paths) == 9
    assert all(path.endswith("_mic1.flac") for path in paths)
    left_out = {(one["id"][:4], one["id"][-4:], one["reason"]) for one in rejections(tmp_path / "out")}
    assert {("p315", "mic1", "missing_text"), ("p225", "mic2", "second_microphone")} <= left_out
    assert metadata["license"] == "cc-by-4.0"


def test_ophelia(tmp_path):
    source = tmp_path / "voice"
    lines = []
    for number, (word, phones) in enumerate({"Hi": "hh ay", "No": "n ow", "Me": "m iy"}.items()):
        write_tone(source / "wav_trim" / f"v{number}.wav", 0.49, 200 + number)
        lines.append(f"v{number}|{word}.|{word.lower()}.|<_START_> {phones} <.> <_END_>|anna|4 12 20 4 0\n")
    (source / "transcript.csv").write_text("".join(lines))
    corpus, _ = build_with("ophelia", source)
    row = corpus.load("train", recipe="dctts")[0]
    assert corpus.vocab.decode(row["token_ids"])[0] == "<_START_>"
    assert sum(row["durations"]) == row["num_frames"] == 40
    assert corpus.splits == {"train": 2, "validation": 1}


def test_own_recordings(tmp_path):
    source = tmp_path / "mine"
    for number, text in enumerate(["Good morning.", "Good evening.", "See you soon."]):
        write_tone(source / f"take {number}.wav", 0.4, 200 + number, 44100)
        (source / f"take {number}.txt").write_text(text)
    corpus, metadata = build_with("own-recordings", source)
    assert corpus.splits == {"train": 2, "validation": 1}
    assert metadata["license"] == "unknown"
