"""Single key presses with their times, from a terminal on any system or from a pipe."""

import codecs
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

END = ""  # the input has closed
QUIT = "q"
UNDO = ("\x08", "\x7f", "-")

# Gives the (time.monotonic(), key) of each press since it was last called.
Keys = Callable[[], list[tuple[float, str]]]


def class_keys(classes: Sequence[str]) -> dict[str, str]:
    """Each class has its number, and its first letter too if that is its own."""
    keys = {str(number): name for number, name in enumerate(classes, 1)}
    initials = [name[0].lower() for name in classes]
    for initial, name in zip(initials, classes, strict=True):
        if initials.count(initial) == 1 and initial.isalpha() and initial != QUIT:
            keys[initial] = name
    return keys


@contextmanager
def terminal_keys() -> Iterator[Keys]:
    """Read standard input on a thread, so that a press is timed when it happens."""
    presses: queue.SimpleQueue[tuple[float, str]] = queue.SimpleQueue()

    def listen(read: Callable[[], Iterator[str]]) -> None:
        try:
            for key in read():
                presses.put((time.monotonic(), key))
        except OSError:
            pass
        presses.put((time.monotonic(), END))

    with _unbuffered() as read:
        threading.Thread(target=listen, args=[read], daemon=True).start()
        yield lambda: [presses.get() for _ in range(presses.qsize())]


def _stdin_keys() -> Iterator[str]:
    text = codecs.iterdecode(iter(lambda: os.read(0, 256), b""), "utf-8", "ignore")
    for typed in text:
        if not typed.startswith("\x1b"):  # an arrow or function key, whose code has letters and digits
            yield from typed


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _unbuffered() -> Iterator[Callable[[], Iterator[str]]]:
        done = threading.Event()

        def console_keys() -> Iterator[str]:
            while not done.wait(0.01):  # a blocking getwch would swallow Ctrl-C
                while msvcrt.kbhit():
                    key = msvcrt.getwch()
                    if key in "\x00\xe0":
                        msvcrt.getwch()
                    else:
                        yield key

        while os.isatty(0) and msvcrt.kbhit():
            msvcrt.getwch()
        try:
            yield console_keys if os.isatty(0) else _stdin_keys
        finally:
            done.set()

else:
    import termios
    import tty

    @contextmanager
    def _unbuffered() -> Iterator[Callable[[], Iterator[str]]]:
        if not os.isatty(0):
            yield _stdin_keys
            return
        before = termios.tcgetattr(0)
        tty.setcbreak(0)  # also discards what was typed while waiting
        try:
            yield _stdin_keys
        finally:
            termios.tcsetattr(0, termios.TCSAFLUSH, before)
