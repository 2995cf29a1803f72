"""Time per clip and peak memory at LJSpeech's clip count and at ten times that, with clips of 0.6 s."""

import shutil
import sys

from benchmarks.corpora import LJSPEECH_CLIPS, grown
from benchmarks.harness import COMMAND, SCRATCH, Run, run, table

FOLDER = SCRATCH / "growth"
LOAD = "import sys, tts_corpus as tc; rows = tc.Corpus(sys.argv[1]).load(recipe='hifigan'); "
EPOCH = "list(tc.BucketSampler(rows.data['num_frames'].to_numpy(), batch_size=32))"


def measure(clips: int) -> dict[str, Run]:
    source, out = grown(clips, seconds=0.6), FOLDER / "out"
    shutil.rmtree(FOLDER, ignore_errors=True)
    build = [*COMMAND, "build", source, "-o", out, "--jobs", 2]
    commands = {
        "build": build,
        "rebuild": build,
        "first load": [sys.executable, "-c", LOAD + "rows[0]", out],
        "load again and plan an epoch": [sys.executable, "-c", LOAD + EPOCH, out],
        "export (tfrecord, sequence)": [
            *COMMAND,
            *("export", out, "-o", FOLDER / "export", "--format", "tfrecord", "--schema", "sequence"),
        ],
    }
    runs = {name: run(command, HF_HOME=str(FOLDER / "cache")) for name, command in commands.items()}
    shutil.rmtree(FOLDER)
    return runs


def main(clips: int) -> None:
    small, large = measure(clips), measure(10 * clips)
    rows: list[list[object]] = [
        [
            name,
            *(f"{each.seconds:.1f} s, {each.peak_mb:.0f} MB" for each in (small[name], large[name])),
            f"{large[name].seconds / small[name].seconds / 10:.2f}×",
        ]
        for name in small
    ]
    table("Growth", ["Step", f"{clips:,} clips", f"{10 * clips:,} clips", "Time per clip"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else LJSPEECH_CLIPS)
