"""Results are written whole or not at all; progress goes to stderr."""

import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from motewise.errors import MotewiseError

Advance = Callable[[float], None]


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    path = Path(path)
    if path.is_dir():
        raise MotewiseError(f"{path} is a folder; name a file to write")
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe cannot be replaced
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{secrets.token_hex(4)}{path.suffix}")
    try:
        yield temporary
        os.replace(temporary, path)
    except OSError as error:
        if error.filename is not None and Path(error.filename) == temporary:
            error.filename = str(path)  # the user never named the temporary file
        raise
    finally:
        temporary.unlink(missing_ok=True)


def refuse_overwrite(output: str | Path | None, *inputs: str | Path) -> None:
    """Stop, before the work is done, if a result would replace a file that it is made from or has nowhere to go."""
    if output is None:
        return
    target = Path(output).resolve()
    if any(target == Path(source).resolve() for source in inputs):
        raise MotewiseError(f"{output} is also an input; name another file to write")
    folder = next(parent for parent in (*target.parents, target) if parent.exists())
    if not Path(output).exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise MotewiseError(f"{output} cannot be written, as {folder} is not a writable folder; name another file")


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
