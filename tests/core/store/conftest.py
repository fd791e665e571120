import pytest

from motewise.log import open_log


@pytest.fixture
def log(tmp_path):
    with open_log(tmp_path / "count.db", write=True) as opened:
        opened.db.execute("PRAGMA synchronous = OFF")
        yield opened
