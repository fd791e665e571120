import pytest

from motewise.cli import build_app


@pytest.fixture(scope="session")
def command():
    """Run a command line in this process, so that bad input raises."""

    def run(line):
        words = line.split()
        return build_app(words[0])(words, standalone_mode=False)

    return run
