"""The use of cores: a second one for work that holds the GIL, and no more than one for small matrices."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager, suppress
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from motewise.errors import MotewiseError

Result = TypeVar("Result")

# multiprocessing would run the caller's script again on Windows and macOS, so the worker is a bare interpreter.
# Ctrl-C reaches both processes. The caller reports it, and ends this one.
_WORKER = """
import gc, os, pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.set_threshold(100_000)
answers, sys.stdout = sys.stdout.buffer, sys.stderr
try:
    sys.path[:] = pickle.load(sys.stdin.buffer)
    arguments, function = pickle.load(sys.stdin.buffer)
    outcome = function(*arguments), None
except Exception as error:
    outcome = None, error
try:
    pickle.dump(outcome, answers)
    answers.flush()
except BrokenPipeError:
    pass
os._exit(0)
"""


@contextmanager
def meanwhile(function: Callable[..., Result], *arguments: Any) -> Iterator[Callable[[], Result]]:
    """Start `function(*arguments)` in another process, and yield a function that waits for its result or error.

    All must be picklable. Leaving the block ends the process. With one core, the work is done when it is asked for.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores == 1:
        yield lambda: function(*arguments)
        return
    worker: Any = subprocess.Popen([sys.executable, "-P", "-c", _WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def result() -> Result:
        try:
            value, error = pickle.load(worker.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise MotewiseError("a worker process was ended, perhaps for lack of memory; use less data") from None
        if error:
            raise error
        return value

    try:
        with suppress(BrokenPipeError), worker.stdin:  # `result` says why
            pickle.dump(sys.path, worker.stdin)
            pickle.dump((arguments, function), worker.stdin, pickle.HIGHEST_PROTOCOL)
        yield result
    finally:
        worker.kill()
        worker.wait()
        worker.stdout.close()


class _OneBlasThread(ContextDecorator):
    """On matrices as small as ours BLAS's threads gain nothing, and on a busy machine they cost tenfold.

    The limit is the whole process's, so it lasts until the last thread that asked for it has left.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limits = threadpool_limits(1, "blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.restore_original_limits()


one_blas_thread = _OneBlasThread()
