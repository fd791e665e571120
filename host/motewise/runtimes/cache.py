"""The per-user cache. Each entry is a folder that appears whole, however many processes want it at once."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from motewise.errors import MotewiseError


def cache_folder() -> Path:
    """`MOTEWISE_CACHE`, or the platform's usual place. Deleting it is always safe."""
    return Path(os.environ.get("MOTEWISE_CACHE") or platformdirs.user_cache_dir("motewise")).absolute()


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The entry `name`. If it is missing, `fill` is given an empty folder, which then moves into place."""
    entry = cache_folder() / name
    if entry.is_dir():
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".part-") as scratch:
            temporary = Path(scratch) / "entry"
            temporary.mkdir()
            fill(temporary)
            temporary.rename(entry)
    except OSError as error:
        if not entry.is_dir():  # else another process won the race, with the same content
            raise MotewiseError(f"cannot write {entry}: {error}. Set MOTEWISE_CACHE to a writable folder.") from error
    return entry
