"""From recordings to a checked FastSpeech 2 set: ``python -m benchmarks.whole_job [CLIPS [ROUNDS]]``.

The yardstick is the bare mel build of ``datasets`` with librosa, which takes turns with the job. Each step is
a process of its own, and each round starts with no output and an empty cache. Each row is its best round.
"""

import json
import shutil
import sys
from pathlib import Path

from benchmarks.build import OUT, best, command, fresh, peer
from benchmarks.corpora import grown
from benchmarks.harness import Run, table

PEER = "`datasets` + librosa, mels only"
TEXTGRIDS, CORPUS = OUT / "textgrids", OUT / "corpus"


def whole_job(source: Path) -> dict[str, Run]:
    fresh(source)
    steps = {
        "`align`": command("align", source, "-o", TEXTGRIDS),
        "`build`, with pitch": command(
            "build", source, "-o", CORPUS, "--recipe", "fastspeech2", "--pitch", "--alignments", TEXTGRIDS
        ),
        "`audit`": command("audit", CORPUS),
    }
    seconds, cpu_seconds, peaks = zip(
        *((r.seconds, r.cpu_seconds, r.peak_mb) for r in steps.values()), strict=True
    )
    return steps | {"The whole job": Run(sum(seconds), sum(cpu_seconds), max(peaks), "")}


def main(clips: int = 2000, rounds: int = 2) -> None:
    warm = grown(64)
    whole_job(warm)  # Compiles the kernels, which happens once after installing.
    peer("datasets", warm)
    source = grown(clips)
    turns = [{PEER: peer("datasets", source), **whole_job(source)} for _ in range(rounds)]
    built = json.loads(turns[0]["`build`, with pitch"].out)
    runs = {name: best(turn[name] for turn in turns) for name in turns[0]}
    rows: list[list[object]] = [
        [
            name,
            f"{run.seconds:.1f} s",
            f"{run.cpu_seconds:.1f} s",
            f"{run.seconds / built['seconds'] * 600:.2f}",
            f"{run.seconds / runs[PEER].seconds:.2f}×",
            f"{run.peak_mb:.0f} MB",
        ]
        for name, run in runs.items()
    ]
    header = ["Step", "Time", "CPU time", "Minutes for ten hours", "Of the mel build", "Memory"]
    title = f"The whole job: {built['clips']:,} of {clips:,} clips kept, {built['seconds'] / 3600:.1f} hours"
    table(title, header, rows)
    shutil.rmtree(OUT)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
