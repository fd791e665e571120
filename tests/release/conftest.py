import shutil

import pytest

from tests.conftest import FIRST_RELEASE


@pytest.fixture
def released(shared, tmp_path):
    """Copy a released file or folder to `tmp_path`, where it can be written to."""

    def copy(name):
        source = shared / "released" / FIRST_RELEASE / name
        for file in source.iterdir() if source.is_dir() else [source]:
            target = tmp_path / name / file.relative_to(source)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
        return tmp_path / name

    return copy
