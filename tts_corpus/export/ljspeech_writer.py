"""A corpus as wavs and metadata.csv, with a corpus.toml that builds the same corpus from them."""

import json
import logging
import wave
from dataclasses import asdict
from typing import Any

from tts_corpus.export.folder import SPEAKERS, VOCAB
from tts_corpus.export.job import Job, Row, pcm16
from tts_corpus.export.names import pipe_line
from tts_corpus.format.columns import TEXT_COLUMNS
from tts_corpus.format.manifest import DEFAULT
from tts_corpus.text.normalize import normalize_all


def write_ljspeech(job: Job) -> None:
    rate = job.options.sample_rate or job.recipe.sample_rate
    stored = {*job.corpus.manifest.features[DEFAULT], *job.features}
    columns = [column for column in [*(own.name for own in TEXT_COLUMNS), "durations"] if column in stored]
    speaker_ids = {name: number for number, name in enumerate(job.corpus.manifest.speakers)}
    several = len(set(job.corpus.index(["speaker"])["speaker"].to_pylist())) > 1
    # Durations go back only to the tokens that they were made for.
    timed = job.tokens == "phones" or "phones" not in columns
    for name in ("wavs", "filelists", "rebuild"):
        (job.folder / name).mkdir()
    for split in job.splits:
        name = "metadata.csv" if split == job.splits[0] else f"metadata_{split}.csv"
        with (
            (job.folder / name).open("wb") as metadata,
            (job.folder / "filelists" / f"{split}.txt").open("wb") as filelist,
            (job.folder / "rebuild" / f"{split}.jsonl").open("wb") as exact,
        ):
            for row in job.rows(split, ["durations"], audio=True):
                audio = f"wavs/{job.stem(row)}.wav"
                with (job.folder / audio).open("xb") as file, wave.open(file, "wb") as wav:
                    wav.setparams((1, 2, rate, 0, "NONE", ""))
                    wav.writeframes(pcm16(job.waveform(row, rate)).tobytes())
                text = row["text"] or " ".join(row["phones"] or ())
                second = row["speaker"] if several else row["raw_text"] or text
                metadata.write(pipe_line(job.stem(row), second, text).encode())
                filelist.write(pipe_line(audio, *[speaker_ids.get(row["speaker"])] * several, text).encode())
                if "durations" in row:
                    timed = timed and _tokens_follow_text(job, row)
                    row["durations"] = row["durations"].tolist()
                line = {"id": row["id"], "audio": audio, **{column: row[column] for column in columns}}
                exact.write(json.dumps(line, ensure_ascii=False).encode() + b"\n")
    if "durations" in columns and not timed:
        logging.getLogger(__name__).warning("To build this export with durations, give --alignments again.")
        columns[-1] = "ignore"
    (job.folder / "corpus.toml").write_bytes(_corpus_toml(job, ["id", "audio", *columns]).encode())


def _tokens_follow_text(job: Job, row: Row) -> bool:
    """False where an alignment added pauses to the letters of the text, or took letters away."""
    if job.tokens == "phones":
        return True
    text = job.corpus.manifest.settings
    return len(normalize_all([row["text"] or ""], text.normalizer)[0]) + text.eos == len(row["durations"])


def _corpus_toml(job: Job, columns: list[str]) -> str:
    text = job.corpus.manifest.settings
    settings: dict[str, Any] = {
        "source": f"rebuild/{job.splits[0]}.jsonl",
        "audio_dir": ".",
        "columns": columns,
    }
    settings |= {f"{split}_transcript": f"rebuild/{split}.jsonl" for split in job.splits[1:]}
    if job.corpus.manifest.speakers:
        settings["speakers"] = SPEAKERS
    if text.tokens:
        rules = ("tokens", "normalizer", "eos", "unknown", "speaker_phones")
        settings |= {"vocab": VOCAB, **{name: getattr(text, name) for name in rules}}
    heading = (
        "# Builds the exported corpus again, from rebuild/. To build from metadata.csv, name that file.\n"
    )
    # The exported recipe goes first, as durations count its frames. The wavs are already cut and scaled.
    recipes = {job.recipe.name: job.recipe, **job.corpus.manifest.recipes}.values()
    tables = [_toml({**asdict(recipe), "peak": None, "trim_db": None}) for recipe in recipes]
    return "\n[[recipes]]\n".join([heading + _toml(settings), *tables])


def _toml(values: dict[str, Any]) -> str:
    """JSON spells these plain values as TOML does."""
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items() if value is not None)
