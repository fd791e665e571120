"""A board holds Motewise in one of two folders, and `main.py` names it. Renaming `main.py` is the switch."""

import re

from motewise_core.update import paths

ROOT = paths.ROOT
SLOTS = (f"{ROOT}/a", f"{ROOT}/b")
DATA_FOLDER = f"{ROOT}/data"
_ON_TRIAL = "# Written by `motewise update`.\n"


def main_script(slot: str) -> bytes:
    return (
        "# Written by `motewise flash`.\n"
        "import sys\n"
        f"sys.path.insert(0, '{slot}')\n"
        "from motewise_device import boot\n"
        f"boot.start('{slot}')\n"
    ).encode()


def trial_script(old: str, new: str) -> bytes:
    """Starts the new version only once for each time that it is asked to, so whatever fails there ends in the old."""
    return (
        f"{_ON_TRIAL}"
        "import machine, os, sys\n"
        "machine.WDT(timeout=20000)\n"
        f"slot = '{old}'\n"
        "try:\n"
        f"    os.remove('{paths.TRY_NEW}')\n"
        f"    slot = '{new}'\n"
        "except OSError:\n"
        "    pass\n"
        "sys.path.insert(0, slot)\n"
        "from motewise_device import boot\n"
        f"boot.start(slot, slot == '{new}')\n"
    ).encode()


def is_on_trial(script: bytes | None) -> bool:
    return bool(script and script.startswith(_ON_TRIAL.encode()))


def slot_of(script: bytes | None) -> str | None:
    """The folder that a `main.py` starts, even if the user has edited it. On trial, that of the old version."""
    named = re.search(rb"/motewise/[ab]\b", script or b"")
    return named[0].decode() if named else None
