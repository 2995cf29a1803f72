"""What every benchmark shares: the scratch folder, timed child processes and the result table."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
SCRATCH = Path(os.environ.get("BENCH_DIR", ROOT / ".bench"))
DATA = Path(os.environ.get("BENCH_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "tts_corpus"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Compiled code is kept apart from the caches that the benchmarks empty. Only the first run compiles.
os.environ.setdefault("NUMBA_CACHE_DIR", str(SCRATCH / "kernels"))


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    out: str
    private_mb: float = 0  # Without mapped files, whose pages the system takes back when it needs them.


def run(command: list[object], **environment: str) -> Run:
    """Time a process from start to exit. Memory is the most that it and its children held at once."""
    before = os.times()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command], stdout=out, stderr=err, env={**os.environ, **environment}
        )
        peak = private = 0
        while process.poll() is None:
            resident, mapped = _resident_bytes(process.pid)
            peak, private = max(peak, resident), max(private, resident - mapped)
            try:
                process.wait(0.1)
            except subprocess.TimeoutExpired:
                continue
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{err.read()}")
        after = os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return Run(seconds, cpu, peak / 1e6, out.read(), private / 1e6)


def _resident_bytes(pid: int) -> tuple[int, int]:
    """All of them, and those that are pages of files, which only Linux tells."""
    try:
        process = psutil.Process(pid)
        held = [member.memory_info() for member in [process, *process.children(recursive=True)]]
    except psutil.NoSuchProcess:
        return 0, 0
    return sum(one.rss for one in held), sum(getattr(one, "shared", 0) for one in held)


def forget_results(cache: Path) -> None:
    """Empty that cache of all that was measured, but keep its compiled code."""
    for file in list(cache.rglob("results.sqlite*")):
        file.unlink()


def table(title: str, header: list[str], rows: list[list[object]]) -> None:
    """Print a Markdown table, ready for docs/benchmarks.md."""
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
