"""Keeps every test, and every process that it starts, on loopback and out of the user's caches."""

import atexit
import os
import shutil
import socket
import tempfile

import pytest
from hypothesis import settings

pytest_plugins = ["tests.hub_stand_in"]

_home = tempfile.mkdtemp(prefix="tts-corpus-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)

# The Hub clients read their endpoint on import, so its port is reserved first.
_hub_socket = socket.socket()
_hub_socket.bind(("127.0.0.1", 0))

os.environ.pop("HF_TOKEN", None)
os.environ.update(
    HF_ENDPOINT=f"http://127.0.0.1:{_hub_socket.getsockname()[1]}",
    HF_HOME=f"{_home}/huggingface",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    HF_HUB_ETAG_TIMEOUT="10",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    ORT_DISABLE_TELEMETRY="1",
    TF_CPP_MIN_LOG_LEVEL="2",
    TTS_CORPUS_CACHE=f"{_home}/cache",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def hub_socket():
    """The bound socket that HF_ENDPOINT names. It refuses connections until a stand-in Hub listens on it."""
    return _hub_socket


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="Fail the run if any test was skipped.")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
