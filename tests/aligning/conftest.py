import shutil

import pytest

from tests.aligning.test_align import SAMPLE, align


@pytest.fixture(scope="package")
def aligned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aligned") / "grids"
    align(SAMPLE, "-o", folder)
    return folder


@pytest.fixture
def grids(aligned, tmp_path):
    return shutil.copytree(aligned, tmp_path / "grids")
