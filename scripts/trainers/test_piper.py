import csv
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP, phonemes_to_ids
from piper.phonemize_espeak import EspeakPhonemizer
from piper.train.vits.dataset import VitsDataModule


def arguments(command):
    words = shlex.split(command.replace("\\\n", ""), comments=True)
    assert words[:4] == ["python", "-m", "piper.train", "fit"]
    return words[4:]


def data_module(exported):
    words = arguments(exported.command)
    given = {flag.split(".")[1]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    given |= {name: int(value) for name, value in given.items() if value.isdigit()}
    data = VitsDataModule(
        **given, batch_size=64, num_workers=0, validation_split=0, num_test_examples=0, trim_silence=False
    )
    data.prepare_data()
    data.setup("fit")
    return data


def loaded(data):
    """Each clip's id, from the list's own order, with what the dataset gives for it."""
    with data.csv_path.open(encoding="utf-8") as file:
        names = [row[0].removesuffix(".wav") for row in csv.reader(file, delimiter="|")]
    return dict(zip(names, data.train_dataset.dataset, strict=True))


@pytest.mark.parametrize("corpus", ["letters", "phones"])
def test_every_clip_arrives(corpus, export, request):
    exported = export(request.getfixturevalue(corpus), "piper")
    data = data_module(exported)
    rows = data.piper_config.speaker_id_map
    assert exported.left_out == {"short": "too_short"}
    assert rows == json.loads((exported.folder / "speakers.json").read_text()) == {"4": 0, "83": 1}
    assert {name: (clip.speaker_id.item(), clip.text) for name, clip in loaded(data).items()} == {
        name: (rows[speaker], text.replace("|", " "))
        for name, (speaker, text) in exported.clips["train"].items()
    }
    for name, clip in loaded(data).items():
        assert len(clip.audio_norm) == soundfile.info(exported.folder / f"wavs/{name}.wav").frames
    assert len(next(iter(data.train_dataloader())).phoneme_ids) == len(exported.clips["train"])


def test_the_ids_are_pipers_own_but_for_the_lexicon(phones, export):
    exported = export(phones, "piper")
    assert json.loads((exported.folder / "phonemes.json").read_text("utf-8")) == DEFAULT_PHONEME_ID_MAP
    clips, espeak = loaded(data_module(exported)), EspeakPhonemizer()
    for name in ("kal-001", "kal-002", "kal.3", "kal-007", "kal-009"):
        sentences = [
            "".join(own).replace("fˈɛɹi", "fˈɜːɹi") for own in espeak.phonemize("en-us", clips[name].text)
        ]
        sentences = [own.replace("ʲ", "") for own in sentences]  # Its espeak puts a glide into "the oak".
        assert clips[name].phoneme_ids.tolist() == [n for own in sentences for n in phonemes_to_ids(own)]


def test_a_voices_config_gives_the_ids_rate_and_speakers(letters, export, tmp_path):
    config = data_module(export(letters, "piper")).piper_config.to_dict()
    config["phoneme_id_map"] = {
        one: [200 - n] for one, (n,) in config["phoneme_id_map"].items() if one != "θ"
    }
    config |= {"audio": {"sample_rate": 16000}, "speaker_id_map": {"83": 0, "4": 1}}
    (tmp_path / "voice.onnx.json").write_text(json.dumps(config))
    exported = export(letters, "piper", "--vocab", tmp_path / "voice.onnx.json")
    data = data_module(exported)
    assert {name for name, why in exported.left_out.items() if why == "unknown_symbol"} == {
        *("kal-002", "slt-002", "kal-004", "slt-004", "kal-009", "slt-009")
    }
    assert (data.sample_rate, data.piper_config.speaker_id_map) == (16000, config["speaker_id_map"])
    (sentence,) = EspeakPhonemizer().phonemize("en-us", "Who moved the yellow chair?")
    assert loaded(data)["slt.3"].phoneme_ids.tolist() == phonemes_to_ids(sentence, config["phoneme_id_map"])


def test_the_printed_command_trains(phones, export):
    brief = {
        "trainer.accelerator": "cpu",
        "trainer.max_steps": 6,  # Three batches: each steps the generator and the discriminator.
        "trainer.num_sanity_val_steps": 0,
        "trainer.limit_val_batches": 0,
        "trainer.log_every_n_steps": 1,
        "trainer.logger": '{"class_path": "CSVLogger", "init_args": {"save_dir": "logs"}}',
        "data.batch_size": 2,
        "data.num_workers": 0,
        "model.mos_metric": "none",  # It would download a model.
        "seed_everything": 1,
    }
    more = [f"--{key}={value}" for key, value in brief.items()]
    exported = export(phones, "piper")
    # A batch with the long clip would take minutes on a CPU.
    rows = (exported.folder / "metadata.csv").read_text("utf-8").splitlines(keepends=True)
    (exported.folder / "metadata.csv").write_text(
        "".join(row for row in rows if "long.wav" not in row), "utf-8"
    )
    launcher = Path(__file__).with_name("train_piper.py")
    command = [sys.executable, launcher, "fit", *arguments(exported.command), *more]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr[-3000:]
    with next(Path("logs").rglob("metrics.csv")).open() as file:
        losses = [float(row["loss_g"]) for row in csv.DictReader(file) if row["loss_g"]]
    assert len(losses) == 3
    assert all(0 < loss < 1000 for loss in losses), losses
