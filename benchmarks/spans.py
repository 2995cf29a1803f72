"""Spans of one long recording: the first build, an unchanged rebuild, and a rebuild with one span edited."""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.harness import COMMAND, DATA, SCRATCH, run, table

FOLDER = SCRATCH / "spans"
CHAPTER = DATA / "long/crimson/chapter-17.mp3"
# The MP3 is the chapter's own frames over and over, with no Xing frame.
FORMATS = {
    "mp3": ["-c:a", "copy", "-write_xing", "0"],
    "flac": ["-sample_fmt", "s16"],
    "wav": ["-rf64", "auto"],
}
EVERY_SECONDS, SPAN_SECONDS = 7, 6


def write_transcript(folder: Path, audio: str, hours: float, shift: float = 0) -> int:
    """The lines are shuffled. ``shift`` moves the end of the first."""
    starts = np.random.default_rng(0).permutation(int(hours * 3600 / EVERY_SECONDS)) * EVERY_SECONDS
    lines = [
        f"s{start},{audio},{start},{start + SPAN_SECONDS + shift * (line == 0)},Some words.\n"
        for line, start in enumerate(starts)
    ]
    (folder / "metadata.csv").write_text("id,audio,start,end,text\n" + "".join(lines))
    return len(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=0.5)
    hours, rows = parser.parse_args().hours, []
    for suffix, options in FORMATS.items():
        shutil.rmtree(FOLDER, ignore_errors=True)
        (source := FOLDER / "source").mkdir(parents=True)
        looped = [
            "ffmpeg",
            "-v",
            "error",
            "-stream_loop",
            "-1",
            "-i",
            CHAPTER,
            "-vn",
            "-t",
            str(hours * 3600),
        ]
        subprocess.run([*looped, *options, recording := source / f"talk.{suffix}"], check=True)
        row: list[object] = [f"{suffix}, {recording.stat().st_size / 1e6:.0f} MB"]
        for shift, is_first in ((0, True), (0, False), (0.1, False)):
            spans = write_transcript(source, recording.name, hours, shift)
            command = [*COMMAND, "build", source, "-o", FOLDER / "out", "--strict", "--json"]
            done = run(command, TTS_CORPUS_CACHE=str(FOLDER / "cache"))
            computed = json.loads(done.out)["computed"]
            if computed != (spans if is_first else int(shift > 0)):
                raise SystemExit(f"{computed} of {spans} clips were computed.")
            row.append(f"{done.seconds:.1f} s ({done.cpu_seconds:.1f} s CPU), {done.peak_mb:.0f} MB")
        rows.append(row)
    header = ["Recording", "First build", "Unchanged", "One span edited"]
    table(f"{spans:,} spans of a recording of {hours:g} hours", header, rows)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
