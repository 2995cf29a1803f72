import time

import pytest

from tests.hub.corpora import build


@pytest.fixture
def out(tmp_path):
    return build(tmp_path / "out")


@pytest.fixture
def waits(monkeypatch):
    """The pauses between retries, ours and the client's, recorded and not taken."""
    asked, sleep = [], time.sleep
    monkeypatch.setattr(
        time, "sleep", lambda seconds: asked.append(seconds) if seconds >= 1 else sleep(seconds)
    )
    return asked
