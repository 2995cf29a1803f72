"""A small source of many shards, and real processes to build it."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from tests.support import COMMAND, ROOT, write_source

FLAGS = ["--shard-mb", "0.02"]  # Four clips a shard.
CLIPS = 32


def write_clips(folder, word="Sentence"):
    return write_source(folder, [f"clip{n:02d}|{word} {n}." for n in range(CLIPS)], seconds=0.1)


def hooked(out, **variables):
    paths = os.pathsep.join(map(str, [Path(__file__).parent / "hooks", ROOT]))
    return {**os.environ, "PYTHONPATH": paths, "WATCH": str(out), **variables}


def gated(out, gate):
    """The environment of a process that will wait before it reads the last clip for its shard."""
    return hooked(out, GATE=str(gate), GATE_FILE=f"clip{CLIPS - 1}.wav")


@contextlib.contextmanager
def running(command, **options):
    """A process group of its own, so that nothing outlives the test."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def building(source, out, *flags, **options):
    return running([*COMMAND, "build", source, "-o", out, *FLAGS, *flags], **options)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def reached(gate):
    """The id of the process that waits at the gate."""
    wait_until((gate / "reached").exists)
    return int((gate / "reached").read_text())


def snapshot(folder):
    """Without the local files that name the source."""
    local = ("corpus.toml", "decisions.json", "project.json", "review.json")
    paths = (path for path in folder.rglob("*") if path.name not in local)
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in paths}
