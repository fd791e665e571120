"""Results are written whole or not at all, and replace only their own kind; progress goes to stderr."""

import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from motewise._common import kinds
from motewise.errors import MotewiseError

Advance = Callable[[float], None]


@contextmanager
def whole_file(path: str | Path, kind: str | None = None) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds.

    It replaces only a file of the same kind: one from `kinds`, by default that of what the block wrote.
    """
    path = Path(path)
    refuse_overwrite(path, kind=kind)
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe cannot be replaced
        yield path
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.stem}.{secrets.token_hex(4)}{target.suffix}")
    try:
        yield temporary
        if target.exists():
            _refuse_other_kind(path, kind or kinds.kind_of(temporary) or kinds.OTHER, temporary)
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        if error.filename is not None and Path(error.filename) == temporary:
            error.filename = str(path)  # the user never named the temporary file
        raise
    finally:
        temporary.unlink(missing_ok=True)


def refuse_overwrite(output: str | Path | None, *inputs: str | Path, kind: str | None = None) -> None:
    """Stop, before the work is done, if a result has nowhere to go or would replace an input or another kind of file.

    With no `kind`, only logs, site files, recordings and their labels are known to be of another.
    """
    if output is None:
        return
    output = Path(output)
    target = output.resolve()
    if any(target == Path(source).resolve() for source in inputs):
        raise MotewiseError(f"{output} is also an input; name another file to write")
    if output.is_dir():
        raise MotewiseError(f"{output} is a folder; name a file to write")
    folder = next(parent for parent in (*target.parents, target) if parent.exists())
    if not output.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise MotewiseError(f"{output} cannot be written, as {folder} is not a writable folder; name another file")
    if output.is_file():
        _refuse_other_kind(output, kind)


def _refuse_other_kind(path: Path, kind: str | None, draft: Path | None = None) -> None:
    held = kinds.kind_of(path)
    if held in (kinds.LOG, kinds.SITE_WITH_KEY, kinds.SOUND):
        allowed = held == kind == kinds.LOG and not draft  # a log is only ever added to
    elif kinds.is_named_as_labels(path):
        held, allowed = kinds.LABELS, kind == kinds.LABELS
    elif kind is None:
        allowed = held != kinds.SITE
    elif held == kind == kinds.TABLE and draft:
        allowed = kinds.first_columns(path) == kinds.first_columns(draft)
    else:
        allowed = held is None or held == kind != kinds.OTHER
    if not allowed:
        what = "another table" if held == kind == kinds.TABLE else held
        raise MotewiseError(f"{path} is {what}, and would be lost; name another file to write, or move that one away")


def spreadsheet_text(text: str) -> str:
    """Users' text for a CSV cell, with an apostrophe in front where a spreadsheet would run it."""
    if not text.lstrip().startswith(("=", "+", "-", "@")):
        return text
    try:
        float(text)
    except ValueError:
        return "'" + text
    return text


@contextmanager
def progress(description: str, total: float) -> Iterator[Advance]:
    """Yield a function that advances a bar, which shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda amount: bar.advance(task, amount)
