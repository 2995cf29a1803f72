import os
import shutil
import signal
import socket

import pytest

from tests.building.faulty import FLAGS, building, gated, reached, snapshot, write_clips
from tests.support import ROOT, cli

pytestmark = pytest.mark.slow


def test_shards_equal_a_local_builds_also_when_a_worker_is_killed(cluster, tmp_path):
    source, out = write_clips(tmp_path / "source"), tmp_path / "out"
    cli("build", source, "-o", tmp_path / "local", *FLAGS)
    address = cluster(gated(out, tmp_path), gated(out, tmp_path))

    assert cli("build", source, "-o", tmp_path / "calm", *FLAGS, "--scheduler", address).status == 0
    assert snapshot(tmp_path / "calm") == snapshot(tmp_path / "local")

    with building(source, out, "--scheduler", address) as process:
        os.kill(reached(tmp_path), signal.SIGKILL)
        assert process.wait(120) == 0
    assert snapshot(out) == snapshot(tmp_path / "local")


def test_a_scheduler_that_dies(cluster, tmp_path):
    source, out = write_clips(tmp_path / "source"), tmp_path / "out"
    address = cluster(gated(out, tmp_path))
    with building(source, out, "--scheduler", address) as process:
        reached(tmp_path)
        cluster.scheduler.kill()
        errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "lost its scheduler" in errors, "Traceback" in errors) == (1, True, False), (
        errors
    )
    assert cli("build", source, "-o", out, *FLAGS, "--json").json["reused"] > 0


def test_a_worker_that_cannot_see_the_files(cluster, tmp_path, monkeypatch):
    address = cluster(os.environ)
    monkeypatch.chdir(write_clips(tmp_path / "here/source").parent)
    # This path names another folder in each process, as a local disk does on each machine.
    for source, out in (
        ("/proc/self/cwd/source", tmp_path / "out"),
        (tmp_path / "here/source", "/proc/self/cwd/out"),
    ):
        done = cli("build", source, "-o", out, "--scheduler", address)
        assert (done.status, "cannot see /proc/self/cwd" in done.err) == (1, True), done.err


def test_a_worker_with_another_version(cluster, tmp_path):
    other = shutil.copytree(ROOT / "tts_corpus", tmp_path / "other/tts_corpus")
    (other / "_version.py").write_text('__version__ = "0.0.1"\n')
    address = cluster({**os.environ, "PYTHONPATH": str(other.parent)})
    done = cli("build", write_clips(tmp_path / "source"), "-o", tmp_path / "out", "--scheduler", address)
    assert (done.status, "has tts-corpus version 0.0.1" in done.err) == (1, True), done.err
    assert not (tmp_path / "out").exists()


def test_an_unreachable_scheduler(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = cli("build", write_clips(tmp_path / "source"), "-o", tmp_path / "out", "--scheduler", address)
    assert (done.status, f"No Dask scheduler answers at {address}" in done.err) == (1, True)
