"""Runs the commands at the top of each example."""

import ast
import re
import runpy
import sys

import pytest

from tests.support import ROOT, cli


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_an_example_lowers_its_loss_on_the_sample(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = ast.get_docstring(ast.parse(example.read_text("utf-8"))).splitlines()[2:]
    *preparation, (_, script, *arguments) = (line.split() for line in lines)
    for _, *command in preparation:
        assert cli(*command).status == 0
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(ROOT / script), run_name="__main__")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < 0.75 * losses[0]
