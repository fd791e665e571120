import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

FIRST_RELEASE = "bd53a99"
SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has everything, so a skip there hides a missing install step."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def shared():
    """The reference data and benchmark tools."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """The released tree's `folder`, and the `env` in which a new Python process imports it."""
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {FIRST_RELEASE} in the git history")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    # Or it would read the installed profiles, which have settings that it does not know.
    (folder / "host/motewise_boards").symlink_to(folder / "boards")
    path = os.pathsep.join(str(folder / part) for part in ("host", "shared", "firmware"))
    return SimpleNamespace(folder=folder, env=os.environ | {"PYTHONPATH": path})


@pytest.fixture(scope="session")
def program():
    """Find a system program, or skip."""
    search = os.environ["PATH"] + os.pathsep + "/usr/sbin"
    return lambda name: shutil.which(name, path=search) or pytest.skip(f"needs the program {name}")


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a new process, and check its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "motewise", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
