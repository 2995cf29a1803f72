"""A run of pytest on a machine without Festival and Praat."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

TESTS = """
import subprocess, sys, pytest

@pytest.fixture(scope="module")
def speech():
    subprocess.run(["festival"], check=True)

def test_a_shared_fixture(speech): pass
def test_the_same_fixture_again(speech): pass
def test_a_call_from_a_child():
    subprocess.run([sys.executable, "-c", "import subprocess; subprocess.check_call('praat')"], check=True)
def test_a_true_failure():
    raise ValueError
def test_that_needs_nothing(): pass
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "1"])
def test_only_tests_that_call_a_missing_program_are_skipped(tmp_path, workers):
    (tmp_path / "test_some.py").write_text(TESTS, "utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.missing_programs", "-n", workers],
        cwd=tmp_path,
        env={**os.environ, "PATH": str(tmp_path), "PYTHONPATH": str(ROOT)},
        capture_output=True,
        encoding="utf-8",
    )
    assert "1 failed, 1 passed, 3 skipped" in done.stdout
    assert "Skipped 3 of the tests, because these programs are not installed: festival, praat." in done.stdout
