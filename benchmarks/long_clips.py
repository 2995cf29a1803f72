"""Clips near the length limit, 2.4 GB together: more than one Arrow array can hold."""

import shutil
import sys

import numpy as np
import soundfile

from benchmarks.harness import COMMAND, SCRATCH, run, table

FOLDER = SCRATCH / "long"
CLIPS, SECONDS, RATE = 14, 595, 48000
CHECK = f"""
import sys, datasets, tts_corpus as tc
rows = datasets.load_dataset(sys.argv[1])["train"]
assert sum(len(row["audio"]["bytes"]) for row in rows) > 2**31
stored = tc.Corpus(sys.argv[1]).load(recipe="hifigan", audio=True)
mapped = tc.add_mels(rows, "hifigan")
assert list(stored["num_frames"]) == list(mapped["num_frames"]) == [{SECONDS} * 22050 // 256] * {CLIPS}
"""


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    source, out = FOLDER / "source", FOLDER / "out"
    source.mkdir(parents=True)
    noise = np.random.default_rng(0).random((SECONDS * RATE, 2), np.float32) - 0.5
    for number in range(CLIPS):
        soundfile.write(source / f"{number}.wav", noise / (number + 1), RATE, subtype="PCM_24")
    commands = {
        "build": [*COMMAND, "build", source, "-o", out, "--jobs", 1],
        "verify": [*COMMAND, "verify", out],
        "load, join and add_mels": [sys.executable, "-c", CHECK, out],
    }
    runs = {name: run(command, HF_HOME=str(FOLDER / "cache")) for name, command in commands.items()}
    rows: list[list[object]] = [
        [name, f"{r.seconds:.0f} s", f"{r.peak_mb:.0f} MB"] for name, r in runs.items()
    ]
    table(f"{CLIPS} clips of {SECONDS} s, 48 kHz 24-bit stereo", ["Step", "Time", "Memory"], rows)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
