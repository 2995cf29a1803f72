"""Skips the tests that need a program which is not installed, and says so at the end of the run.

A test needs no mark for this. Each missing program is replaced on PATH by a script that notes the call and
fails, so a test is known to need it even when a worker process or a page of the manual makes the call.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

# The programs that tests call. scripts/install_programs.sh installs them.
PROGRAMS = ("chromium", "festival", "ffmpeg", "firefox-esr", "flac", "lame", "praat", "sox")
_REASON = "needs a program that is not installed: "


class MissingPrograms:
    def __init__(self, folder, names):
        self.calls = folder / "calls"
        # The error of a shared fixture is raised again for each later test, without another call.
        self.programs_by_error = {}
        for name in names:
            (folder / name).write_text(f'#!/bin/sh\necho {name} >> "{self.calls}"\nexit 127\n', "utf-8")
            (folder / name).chmod(0o755)
        os.environ["PATH"] += f"{os.pathsep}{folder}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self):
        self.calls.write_bytes(b"")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.failed and call.excinfo:
            called = sorted(set(self.calls.read_text("utf-8").split()))
            if programs := self.programs_by_error.setdefault(call.excinfo.value, called):
                report.outcome = "skipped"
                report.longrepr = (str(item.path), item.location[1] + 1, _REASON + ", ".join(programs))
        return report


def pytest_sessionstart(session):
    config = session.config
    # Each worker of xdist makes its own scripts, and must not inherit any from the process that starts it.
    if config.pluginmanager.has_plugin("dsession"):
        return
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        folder = tempfile.TemporaryDirectory(prefix="missing-programs-")
        config.add_cleanup(folder.cleanup)
        config.pluginmanager.register(MissingPrograms(Path(folder.name), missing))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    yield
    reasons = [report.longrepr[2] for report in terminalreporter.stats.get("skipped", [])]
    lacking = [reason.removeprefix(_REASON).split(", ") for reason in reasons if reason.startswith(_REASON)]
    if lacking:
        terminalreporter.write_line(
            f"Skipped {len(lacking)} of the tests, because these programs are not installed: "
            f"{', '.join(sorted(set().union(*lacking)))}. On Debian, run: sudo scripts/install_programs.sh",
            yellow=True,
        )
