"""The changes that an update is tried with."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from unittest import mock

from motewise.flash import versions
from motewise.modelfile import copy_model
from motewise.runtimes import program
from motewise.runtimes.compiler import device_sources
from motewise_core.model import Model


def retrained(model: Model) -> Model:
    """Stands for a newly trained model: it counts almost alike, and none of its blocks on a node is the same."""
    changed = copy_model(model, {})
    for name, table in changed.tables.items():
        if name.startswith("node.") and name.endswith(".layers"):
            for at in range(len(table) - 1, 64, -400):
                table[at] ^= 1
    return changed


@contextmanager
def firmware_with(path: str, old: str, new: str) -> Iterator[None]:
    """Bundles are built as by another release, in which that text of one file is replaced."""
    sources = device_sources()
    text = sources[path].read_text(encoding="utf-8")
    assert old in text
    with tempfile.TemporaryDirectory() as folder:
        sources[path] = Path(folder) / "changed.py"
        sources[path].write_text(text.replace(old, new), encoding="utf-8")
        with (
            mock.patch.object(program, "device_sources", lambda: sources),
            mock.patch.object(program, "_link_firmware", cache(partial(program.link, sources))),
            mock.patch.object(versions, "device_sources", lambda: sources),
            mock.patch.object(versions, "_firmware_digest", cache(versions._firmware_digest.__wrapped__)),
        ):
            yield


def next_release() -> AbstractContextManager[None]:
    """One constant differs in a file that every node has."""
    return firmware_with("motewise_device/programs/health.py", "const(30_000)", "const(31_000)")
