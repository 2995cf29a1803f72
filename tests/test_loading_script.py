import os
import runpy
import shutil
import subprocess

import datasets
import pytest

import tts_corpus as tc
from tests.support import OLD_PYTHON, ROOT, needs_old_datasets, write_source, write_tone

SCRIPT = ROOT / "loading_script/raw_tts_corpus.py"
LINES = ["a||Hi.|hh ay|ann|20 23", "b||Oh.|ow w|bob|40 3"]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_direct_call_notices_edits(tmp_path, streaming):
    load = runpy.run_path(str(SCRIPT))["load"]
    source = write_source(tmp_path, LINES)
    rows = load(source, split="train", streaming=streaming)
    assert rows.features["audio"] == datasets.Audio(decode=False)
    assert rows.features["durations"] == datasets.Sequence(datasets.Value("int32"))
    assert [(row["phones"], row["durations"]) for row in rows] == [
        (["hh", "ay"], [20, 23]),
        (["ow", "w"], [40, 3]),
    ]

    write_source(source, [LINES[0].replace("Hi.", "High."), LINES[1]])
    assert next(iter(load(source, split="train", streaming=streaming)))["text"] == "High."
    stamp = (source / "wavs/a.wav").stat()
    os.utime(write_tone(source / "wavs/a.wav", hertz=999), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    row = next(iter(load(source, streaming=streaming, validation_pattern="b")["train"]))
    assert row["audio"]["bytes"] == (source / "wavs/a.wav").read_bytes()


def test_the_builder_reports_what_it_leaves_out(tmp_path):
    (write_source(tmp_path, LINES) / "wavs/b.wav").write_text("not audio")
    builder = tc.TtsCorpusBuilder(data_dir=tmp_path)
    assert isinstance(builder, datasets.ArrowBasedBuilder)
    assert [(rejection.line, rejection.reason) for rejection in builder.rejected] == [(2, "not_audio")]
    with pytest.raises(tc.CorpusError, match="line 2"):
        tc.TtsCorpusBuilder(data_dir=tmp_path, strict=True)


@pytest.mark.slow
@needs_old_datasets
def test_load_dataset_runs_the_script_in_datasets_3(tmp_path):
    write_source(tmp_path / "voice", LINES)
    code = """
import pathlib, sys, datasets
def texts(**options):
    rows = datasets.load_dataset(sys.argv[1], data_dir="voice", trust_remote_code=True, **options)["train"]
    assert next(iter(rows))["audio"]["bytes"][:4] == b"RIFF"
    return [row["text"] for row in rows]
print(datasets.__version__, *texts())
path = pathlib.Path("voice/metadata.csv")
path.write_text(path.read_text().replace("Oh.", "Owe."))
print(*texts(), *texts(streaming=True, limit=1))
"""
    done = subprocess.run([OLD_PYTHON, "-c", code, SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["3.6.0", "Hi.", "Oh.", "Hi.", "Owe.", "Hi."], done.stderr


@pytest.mark.slow
@needs_old_datasets
def test_datasets_3_writes_nothing_beside_the_package_and_survives_a_newer_cache(tmp_path):
    tc.TtsCorpusBuilder(data_dir=write_source(tmp_path / "voice", LINES)).download_and_prepare()
    shutil.copytree(ROOT / "tts_corpus", (installed := tmp_path / "site-packages") / "tts_corpus")
    code = """
import tts_corpus as tc
builder = tc.TtsCorpusBuilder(data_dir="../voice")
print(tc.__file__, len(list(builder.as_streaming_dataset(split="train"))))
"""
    done = subprocess.run([OLD_PYTHON, "-c", code], cwd=installed, capture_output=True, text=True)
    assert done.stdout == f"{installed / 'tts_corpus' / '__init__.py'} 2\n", done.stderr
    assert os.listdir(installed) == ["tts_corpus"]
