"""A real Dask cluster on loopback."""

import contextlib
import json
import subprocess
import sys

import pytest

DASK = [sys.executable, "-m", "dask"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """Starts a scheduler and one worker process for each environment given, and returns the address."""
    # Not at the top: this plugin loads for every test.
    from distributed import Client

    from tests.building.faulty import running, wait_until

    with contextlib.ExitStack() as stack:

        def start(*environments):
            file = tmp_path / "scheduler.json"
            command = [*DASK, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", file]
            start.scheduler = stack.enter_context(running(command, **QUIET))
            wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
            address = json.loads(file.read_text())["address"]
            for environment in environments:
                command = [*DASK, "worker", address, *LOOPBACK, "--nthreads", "1", "--no-nanny"]
                stack.enter_context(running(command, env=environment, cwd=tmp_path, **QUIET))
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(len(environments), timeout=120)
            return address

        yield start
