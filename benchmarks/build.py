"""The whole build beside its peers, then rebuilds: ``python -m benchmarks.build [CLIPS]``.

Every run is a process of its own, timed from start to exit, with its source in the page cache.
"""

import json
import os
import shutil
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path

import soundfile

from benchmarks.corpora import LJSPEECH_CLIPS, grown
from benchmarks.harness import COMMAND, ONE_THREAD, SCRATCH, Run, run, table

OUT = SCRATCH / "built"
ROUNDS, TURNS = 3, 2
# What an earlier round learned of the same files would speed up the next one.
CACHE = SCRATCH / "build-cache"


def fresh(source: Path) -> None:
    for folder in (OUT, CACHE):
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    for path in (source / "wavs").iterdir():
        path.read_bytes()


def command(*words: object) -> Run:
    return run([*COMMAND, *words, "--jobs", 2, "--json"], TTS_CORPUS_CACHE=str(CACHE))


def build(source: Path, *flags: object) -> Run:
    return command("build", source, "-o", OUT, *flags)


def full_build(source: Path) -> Run:
    fresh(source)
    return build(source)


def peer(name: str, source: Path, *more: object) -> Run:
    fresh(source)
    return run([sys.executable, "-m", "benchmarks.build_peers", name, source, OUT, *more], **ONE_THREAD)


def median(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda each: each.seconds)[len(runs) // 2]


def best(runs: Iterable[Run]) -> Run:
    return min(runs, key=lambda each: each.seconds)


def compare(label: str, source: Path, *, with_lhotse: bool) -> list[object]:
    """Ours and the faster peer take turns, and each gets its best time. The others run once."""
    turns = [(peer("datasets", source), full_build(source)) for _ in range(TURNS)]
    print(label, [[round(each.seconds, 1) for each in turn] for turn in turns], file=sys.stderr)
    feature_bytes = sum(path.stat().st_size for path in (OUT / "hifigan").iterdir())
    theirs, ours = map(best, zip(*turns, strict=True))
    lhotse = peer("lhotse", source) if with_lhotse else None
    floor = peer("bytes", source, feature_bytes)
    times = [f"{each.seconds:.1f} s" if each else "" for each in (ours, theirs, lhotse, floor)]
    ratio = best([theirs, lhotse or theirs]).seconds / ours.seconds
    return [label, *times, f"{ratio:.2f}×", f"{ours.peak_mb:.0f} MB"]


def rebuilds(source: Path, clips: int) -> list[list[object]]:
    """Edits go to a transcript and a folder of their own, so that the source stays as it was grown."""
    edited = SCRATCH / "edited"
    shutil.rmtree(edited, ignore_errors=True)
    shutil.copytree(source, edited, copy_function=os.link)
    transcript = edited / "metadata.csv"
    lines = transcript.read_text("utf-8").splitlines()
    transcript.unlink()
    transcript.write_text("\n".join(lines), "utf-8")

    def new_audio(name: str, number: int) -> None:
        samples, rate = soundfile.read(source / f"wavs/clip{number:06d}.wav", dtype="int16")
        (edited / f"wavs/{name}.wav").unlink(missing_ok=True)
        soundfile.write(edited / f"wavs/{name}.wav", samples[::-1], rate)

    def edit_text(attempt: int) -> None:
        lines[clips // 2] += f" Take {attempt}."

    def add_clips(attempt: int) -> None:
        for number in range(attempt * (clips // 100), (attempt + 1) * (clips // 100)):
            new_audio(f"added{number}", number)
            lines.append(f"added{number}|A new line.|A new line.")

    full = full_build(edited)
    rows: list[list[object]] = [["full build", f"{full.seconds:.1f} s", "100%", clips, "", ""]]
    edits = {
        "no change": lambda attempt: None,
        "one text edited": edit_text,
        "one wav replaced": lambda attempt: new_audio(f"clip{clips // 3:06d}", clips - 1 - attempt),
        "1% of clips added": add_clips,
    }
    for label, edit in edits.items():
        seconds = []
        for attempt in range(ROUNDS):
            edit(attempt)
            transcript.write_text("\n".join(lines), "utf-8")
            os.sync()
            before = set(OUT.glob("*/*.parquet"))
            again = build(edited)
            seconds.append(again.seconds)
        after, middle = set(OUT.glob("*/*.parquet")), statistics.median(seconds)
        counts = [json.loads(again.out)["computed"], len(after - before), len(before - after)]
        rows.append([label, f"{middle:.1f} s", f"{middle / full.seconds:.0%}", *counts])
    shutil.rmtree(edited)
    return rows


def main(clips: int) -> None:
    warm = grown(64, suffix="flac")
    full_build(warm)  # Compiles the kernels, which happens once after installing.
    peer("datasets", warm)
    few = min(clips, 2000)
    sources = {
        f"{clips:,} WAV, 22 kHz": grown(clips),
        f"{few:,} FLAC, 22 kHz": grown(few, suffix="flac"),
        f"{few:,} MP3, 22 kHz": grown(few, suffix="mp3"),
        f"{few:,} WAV, 48 kHz": grown(few, rate=48000),
    }
    header = ["Input", "tts-corpus", "datasets + librosa", "Lhotse", "Bytes only", "Speed-up", "Our memory"]
    # Lhotse is well behind the other peer, so to save time it runs on one small source only.
    rows = [compare(label, source, with_lhotse="FLAC" in label) for label, source in sources.items()]
    table("Whole build", header, rows)
    header = ["Change", "Time", "Of a full build", "Clips computed", "Shards written", "Shards removed"]
    table("Rebuild", header, rebuilds(grown(clips), clips))
    shutil.rmtree(OUT)

    commands = {"tts-corpus --help": [*COMMAND, "--help"], "python alone": [sys.executable, "-c", ""]}
    times = [[label, f"{median([run(c) for _ in range(9)]).seconds:.2f} s"] for label, c in commands.items()]
    table("Start-up", ["Command", "Time"], times)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else LJSPEECH_CLIPS)
