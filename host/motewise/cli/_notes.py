"""Warnings that do not stop a command."""

import sys


def print_notes(*notes: str) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
