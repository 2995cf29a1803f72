"""From chapters to a Piper set, and from clips to a checked FastSpeech 2 set.

python -m benchmarks.whole_job [chapters [MINUTES [ROUNDS]]] [clips [CLIPS [ROUNDS]]]

The yardstick is the bare mel build of ``datasets`` with librosa, which takes turns with the job. Each step is
a process of its own, and each round starts with no output and an empty cache. Each row is its best round.
With no arguments, the chapters last two hours, and then ten.
"""

import json
import re
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks.build import OUT, best, command, fresh, peer
from benchmarks.corpora import grown
from benchmarks.cut import KERSTIN
from benchmarks.harness import SCRATCH, Run, table
from tests.cutting.readings import known_truth, rows_of

PEER = "`datasets` + librosa, mels only"
ALIGNED = "`build --align --recipe fastspeech2`"
CORPUS = OUT / "corpus"
CHAPTER_MINUTES, RATE = 15, 22050


def chapters(minutes: int) -> Path:
    """MP3 files and their book, made once from Kerstin's sentences in ever new orders.

    Each sentence gets a pace of its own, so that the audit does not leave it out as a copy.
    """
    folder = SCRATCH / f"chapters-{minutes}"
    if (folder / "book.txt").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    samples, rate = soundfile.read(KERSTIN / "reading.opus", dtype="float32")
    sentences = [truth for truth in known_truth(KERSTIN) if truth.text]
    random, book = np.random.default_rng(0), list[str]()
    for first in range(0, minutes, CHAPTER_MINUTES):
        with soundfile.SoundFile(folder / f"chapter-{first:04d}.mp3", "w", RATE, 1) as file:
            written = 0
            for place in random.permutation(len(sentences)):
                start, end, text = sentences[place]
                said = samples[round(start * rate) : round(end * rate)]
                said = soxr.resample(said, rate * random.uniform(0.96, 1.04), RATE)
                said = np.pad(said, round(random.uniform(0.1, 0.5) * RATE))
                file.write(said + random.normal(0, 3e-4, len(said)))
                book.append(text)
                if (written := written + len(said)) >= min(CHAPTER_MINUTES, minutes - first) * 60 * RATE:
                    break
    paragraphs = (textwrap.fill(" ".join(book[start : start + 5])) for start in range(0, len(book), 5))
    (folder / "book.txt").write_text("\n\n".join(paragraphs), encoding="utf-8")
    return folder


def real_job(recordings: Path, clips: Path) -> dict[str, Run]:
    """The yardstick on ``clips``, then the job, and the job again with a word added to one clip's text."""
    runs = {PEER: peer("datasets", clips)}
    fresh(clips)
    words = ("build", recordings, "--text", recordings / "book.txt", "-o", CORPUS, "--for", "piper")
    runs["`build --for piper`"] = command(*words)
    rows = rows_of(CORPUS / "project" / "clips")
    row = rows[len(rows) // 2]
    (OUT / "corrections.tsv").write_text(f"id\ttext\n{row['id']}\tJa, {row['text']}\n", encoding="utf-8")
    runs["Again, after one correction"] = command("rebuild", CORPUS, "--corrections", OUT / "corrections.tsv")
    return runs


def from_chapters(minutes: int = 120, rounds: int = 2) -> None:
    real_job(chapters(2), grown(64))  # Compiles the kernels, which happens once after installing.
    recordings = chapters(minutes)
    seconds = sum(soundfile.info(path).duration for path in recordings.glob("*.mp3"))
    mean = np.mean([soundfile.info(path).duration for path in (grown(64) / "wavs").iterdir()])
    turns = [real_job(recordings, grown(round(seconds / mean))) for _ in range(rounds)]
    exported = json.loads(turns[0]["`build --for piper`"].out)["trainer"]
    title = f"{exported['clips']:,} clips of {exported['seconds'] / 60:.0f} minutes"
    report(f"The real job: {title}, from {seconds / 60:.0f} minutes of MP3 chapters", turns, seconds)


def whole_job(source: Path) -> dict[str, Run]:
    fresh(source)
    steps = {
        ALIGNED: command("build", source, "-o", CORPUS, "--align", "--recipe", "fastspeech2"),
        "`audit`": command("audit", CORPUS),
    }
    seconds, cpu_seconds, peaks = zip(
        *((r.seconds, r.cpu_seconds, r.peak_mb) for r in steps.values()), strict=True
    )
    return steps | {"The whole job": Run(sum(seconds), sum(cpu_seconds), max(peaks), "")}


def from_clips(clips: int = 2000, rounds: int = 2) -> None:
    warm = grown(64)
    whole_job(warm)  # Compiles the kernels, which happens once after installing.
    peer("datasets", warm)
    source = grown(clips)
    turns = [{PEER: peer("datasets", source), **whole_job(source)} for _ in range(rounds)]
    built = json.loads(turns[0][ALIGNED].out)
    title = f"The whole job: {built['clips']:,} of {clips:,} clips kept, {built['seconds'] / 3600:.1f} hours"
    report(title, turns, built["seconds"])


def report(title: str, turns: list[dict[str, Run]], seconds: float) -> None:
    runs = {name: best(turn[name] for turn in turns) for name in turns[0]}
    rows: list[list[object]] = [
        [
            name,
            f"{run.seconds:.1f} s",
            f"{run.cpu_seconds:.1f} s",
            f"{run.seconds / seconds * 600:.2f}",
            f"{run.seconds / runs[PEER].seconds:.2f}×",
            f"{run.peak_mb:.0f} MB",
        ]
        for name, run in runs.items()
    ]
    header = ["Step", "Time", "CPU time", "Minutes for ten hours", "Of the mel build", "Memory"]
    table(title, header, rows)
    shutil.rmtree(OUT)


if __name__ == "__main__":
    jobs = {"chapters": from_chapters, "clips": from_clips}
    wanted = " ".join(sys.argv[1:]) or "chapters chapters 600 1 clips"
    for name, numbers in re.findall(r"([a-z]+)([\d ]*)", wanted):
        jobs[name](*map(int, numbers.split()))
