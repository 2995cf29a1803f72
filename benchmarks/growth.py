"""How time and memory grow with the number of clips.

``python -m benchmarks.growth [CLIPS]`` compares CLIPS with ten times as many, then measures the driver.
``python -m benchmarks.growth driver [CLIPS...]`` measures only the driver, at those sizes.
"""

import shutil
import sys

from benchmarks.corpora import grown, with_full_texts
from benchmarks.harness import COMMAND, SCRATCH, Run, run, table

FOLDER = SCRATCH / "growth"
LOAD = "import sys, tts_corpus as tc; rows = tc.Corpus(sys.argv[1]).load(recipe='hifigan'); "
EPOCH = "list(tc.BucketSampler(rows.data['num_frames'].to_numpy(), batch_size=32))"


BUILD = """
import resource, sys, tts_corpus as tc
tc.build(sys.argv[1], sys.argv[2], validation=0.01, normalizer="default", jobs=2)  # Each text has a number.
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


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
            "--keep-errors",
        ],
    }
    runs = {name: run(command, HF_HOME=str(FOLDER / "cache")) for name, command in commands.items()}
    shutil.rmtree(FOLDER)
    return runs


def whole_job(clips: int) -> None:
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


def driver(sizes: list[int]) -> None:
    """The peak memory of the process that plans a build, and what each clip beyond the first size adds."""
    rows: list[list[object]] = []
    first: list[int] = []
    for clips in sizes:
        shutil.rmtree(FOLDER, ignore_errors=True)
        command = [sys.executable, "-c", BUILD, with_full_texts(clips), FOLDER / "out"]
        runs = [run(command, TTS_CORPUS_CACHE=str(FOLDER / "cache")) for _ in range(2)]
        first = first or [int(each.out) for each in runs]
        rows.append([f"{clips:,}"])
        for each, least in zip(runs, first, strict=True):
            growth = f"{(int(each.out) - least) / (clips - sizes[0]):.0f} B" if clips > sizes[0] else ""
            rows[-1] += [f"{each.seconds:.1f} s, {int(each.out) / 1e6:.0f} MB", growth]
    shutil.rmtree(FOLDER)
    table("The driver's memory", ["Clips", "Build", "Per added clip", "Rebuild", "Per added clip"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] != ["driver"]:
        whole_job(int(sys.argv[1]) if sys.argv[1:] else 3000)
    driver(list(map(int, sys.argv[2:])) or [20_000, 60_000])
