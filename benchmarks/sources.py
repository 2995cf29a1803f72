"""Build speed by kind of source: ``python -m benchmarks.sources [CLIPS [ROUNDS]]``.

Every source holds the same clips as one folder. Each build is a process of its own with two workers, and its
source is in the page cache. The kinds take turns, and each gets its median.
"""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.build import OUT, median
from benchmarks.corpora import grown
from benchmarks.harness import SCRATCH, Run, run, table

# Only the build is timed: whoever has a dataset in Python has already imported the library and loaded it.
SCRIPT = """
import os, sys, time
{prepare}
import tts_corpus
before, start = os.times(), time.perf_counter()
clips = tts_corpus.build(source, sys.argv[2], jobs=2, validation=0.02).clips
print(time.perf_counter() - start, sum(os.times()[:4]) - sum(before[:4]), clips)
"""
PATH = "source = sys.argv[1]"
LOADED = "import datasets; source = datasets.load_from_disk(sys.argv[1])"


def write_kinds(folder: Path, root: Path) -> None:
    import datasets
    import lhotse
    import pyarrow as pa
    import pyarrow.parquet as pq

    import tts_corpus

    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    lines = [line.split("|") for line in (folder / "metadata.csv").read_text("utf-8").splitlines()]

    def batch(part: list[list[str]]) -> pa.Table:
        audio = [{"bytes": (folder / f"wavs/{n}.wav").read_bytes(), "path": f"{n}.wav"} for n, *_ in part]
        return pa.table(
            {"audio": audio, "raw_text": [own[1] for own in part], "text": [own[2] for own in part]}
        )

    whole = pa.concat_tables(batch(lines[start : start + 100]) for start in range(0, len(lines), 100))
    pq.write_table(whole, root / "groups.parquet", row_group_size=100)
    pq.write_table(whole, root / "one.parquet")
    dataset = datasets.Dataset(whole, fingerprint="benchmark").cast_column("audio", datasets.Audio())
    dataset.to_parquet(root / "datasets.parquet")
    dataset.save_to_disk(root / "saved")
    recordings = [lhotse.Recording.from_file(folder.absolute() / f"wavs/{name}.wav") for name, *_ in lines]
    supervisions = [
        lhotse.SupervisionSegment(own.id, own.id, 0, own.duration, text=line[2])
        for own, line in zip(recordings, lines, strict=True)
    ]
    lhotse.CutSet.from_manifests(
        lhotse.RecordingSet.from_recordings(recordings), lhotse.SupervisionSet.from_segments(supervisions)
    ).to_file(root / "cuts.jsonl.gz")
    tts_corpus.build(folder, root / "corpus", recipes="vits")
    (root / "done").touch()


def timed(source: Path, prepare: str, cached: Path, clips: int) -> Run:
    shutil.rmtree(OUT, ignore_errors=True)
    os.sync()
    for path in filter(Path.is_file, [cached, *cached.rglob("*")]):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
    done = run([sys.executable, "-c", SCRIPT.format(prepare=prepare), source, OUT])
    seconds, cpu_seconds, built = map(float, done.out.split())
    if built != clips:
        raise SystemExit(f"{source} gave {built:.0f} of {clips} clips.")
    return Run(seconds, cpu_seconds, done.peak_mb, "")


def main(clips: int = 1000, rounds: int = 1) -> None:
    folder, root = grown(clips), SCRATCH / f"kinds-{clips}"
    if not (root / "done").exists():
        write_kinds(folder, root)
    kinds = {
        "Folder of WAV files": (folder, PATH),
        "Parquet as `datasets` writes it": (root / "datasets.parquet", PATH),
        "Parquet, Snappy, 100 rows a group": (root / "groups.parquet", PATH),
        "Parquet, Snappy, one row group": (root / "one.parquet", PATH),
        "`save_to_disk` folder": (root / "saved", PATH),
        "`Dataset`, shuffled": (root / "saved", f"{LOADED}.shuffle(seed=0, keep_in_memory=True)"),
        "`Dataset` in memory": (root / "saved", LOADED.replace("[1]", "[1], keep_in_memory=True")),
        "`IterableDataset`": (root / "saved", f"{LOADED}.to_iterable_dataset()"),
        "Lhotse cuts": (root / "cuts.jsonl.gz", PATH),
        "Built corpus, features copied": (root / "corpus", PATH),
    }
    turns = [
        [
            timed(source, prepare, folder if source.suffix == ".gz" else source, clips)
            for source, prepare in kinds.values()
        ]
        for _ in range(rounds)
    ]
    runs = [median(list(own)) for own in zip(*turns, strict=True)]
    rows: list[list[object]] = [
        [
            kind,
            f"{own.seconds:.1f} s",
            f"{runs[0].seconds / own.seconds:.0%}",
            f"{own.cpu_seconds:.1f} s",
            f"{own.peak_mb:.0f} MB",
        ]
        for kind, own in zip(kinds, runs, strict=True)
    ]
    table(
        f"{clips:,} clips by kind of source",
        ["Source", "Time", "Of the folder's speed", "CPU", "Memory"],
        rows,
    )
    shutil.rmtree(OUT)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
