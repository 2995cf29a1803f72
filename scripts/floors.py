"""Print pip constraints that hold each dependency at its floor in pyproject.toml.

Usage: python scripts/floors.py [--extras]. An extra may raise the floor of a core dependency.
"""

import sys
import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version


def floors(project: dict[str, Any], *, extras: bool) -> dict[str, Version]:
    groups = [project["dependencies"], *(project["optional-dependencies"].values() if extras else [])]
    found: dict[str, Version] = {}
    for requirement in (Requirement(line) for group in groups for line in group):
        if requirement.name == project["name"]:
            continue
        stated = [Version(bound.version) for bound in requirement.specifier if bound.operator == ">="]
        if not stated:
            raise SystemExit(f"pyproject.toml: {requirement} has no floor. Give it one with >=.")
        found[requirement.name] = max(*stated, found.get(requirement.name, stated[0]))
    return found


if __name__ == "__main__":
    settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))
    for name, floor in floors(settings["project"], extras="--extras" in sys.argv).items():
        # The star admits post-releases, which is how conda-forge numbers its builds of torch.
        print(f"{name}=={floor.major}.{floor.minor}.{floor.micro}.*")
