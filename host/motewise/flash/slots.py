"""A board holds Motewise in one of two folders, and `main.py` names it. Renaming `main.py` is the switch."""

import re

ROOT = "/motewise"
SLOTS = (f"{ROOT}/a", f"{ROOT}/b")
DATA_FOLDER = f"{ROOT}/data"


def main_script(slot: str) -> bytes:
    return (
        "# Written by `motewise flash`.\n"
        "import sys\n"
        f"sys.path.insert(0, '{slot}')\n"
        "from motewise_device import boot\n"
        f"boot.start('{slot}')\n"
    ).encode()


def slot_of(script: bytes | None) -> str | None:
    """The folder that a `main.py` starts, even if the user has edited it."""
    named = re.search(rb"/motewise/[ab]\b", script or b"")
    return named[0].decode() if named else None
