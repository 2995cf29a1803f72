"""How long stats and vocab take on a built corpus: python -m benchmarks.stats [CLIPS]"""

import json
import sys
from statistics import median

import tts_corpus as tc
from benchmarks.corpora import LJSPEECH_CLIPS, with_full_texts
from benchmarks.harness import COMMAND, SCRATCH, run, table

RUNS = 5
TARGET_SECONDS = 3


def main(num_clips: int) -> None:
    corpus = SCRATCH / f"stats-{num_clips}"
    tc.build(with_full_texts(num_clips), corpus)  # These commands read only the index, and no audio.
    counted = json.loads(run([*COMMAND, "stats", corpus, "--json"]).out)
    if counted["clips"] != num_clips:
        raise SystemExit(f"stats counted {counted['clips']} clips of {num_clips}.")
    commands = {
        "stats --max-frames 800": ["stats", corpus, "--max-frames", 800],
        "stats --plot FILE": ["stats", corpus, "--plot", SCRATCH / "lengths.png"],
        "vocab --counts": ["vocab", corpus, "--counts"],
    }
    rows = []
    for name, arguments in commands.items():
        runs = [run([*COMMAND, *arguments]) for _ in range(RUNS)]
        seconds = [one.seconds for one in runs]
        cpu, peak = median(one.cpu_seconds for one in runs), max(one.peak_mb for one in runs)
        times = (f"{value:.2f}" for value in (median(seconds), max(seconds), cpu))
        rows.append([f"`{name}`", *times, f"{peak:.0f}", "yes" if max(seconds) < TARGET_SECONDS else "no"])
    table(
        f"Statistics of {num_clips:,} clips, {RUNS} runs from start to exit",
        ["Command", "Median s", "Slowest s", "CPU s", "Peak MB", f"Under {TARGET_SECONDS} s"],
        rows,
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else LJSPEECH_CLIPS)
