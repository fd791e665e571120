"""The use of cores: a second one for work that holds the GIL, and no more than one for small matrices."""

import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from motewise.errors import MotewiseError

Result = TypeVar("Result")

_IDLE_TIMEOUT_S = 30  # ends a worker whose caller was killed
_SAFE_PATH = "PYTHONSAFEPATH"


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches both processes; the caller reports it
    gc.set_threshold(100_000)  # as the command line does


@contextmanager
def _safe_path() -> Iterator[None]:
    """Interpreters started in this block do not take a file in the working folder for a standard module."""
    before = os.environ.get(_SAFE_PATH)
    os.environ[_SAFE_PATH] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_SAFE_PATH, None)
        else:
            os.environ[_SAFE_PATH] = before


@contextmanager
def in_subprocess(function: Callable[..., Result], *arguments: object) -> Iterator[Callable[[], Result]]:
    """Start `function(*arguments)` in another process, and yield a function that waits for its result or error.

    All must be picklable. Leaving the block ends the process. With one core, the work is done when it is asked for.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores == 1:
        yield lambda: function(*arguments)
        return
    import loky  # unlike multiprocessing, it does not run the caller's script again

    def result() -> Result:
        try:
            return future.result()
        except loky.process_executor.TerminatedWorkerError:
            raise MotewiseError("a worker process was ended, perhaps for lack of memory; use less data") from None

    with ExitStack() as cleanup:
        with _safe_path():
            executor = loky.ProcessPoolExecutor(1, timeout=_IDLE_TIMEOUT_S, initializer=_prepare_worker)
            cleanup.callback(executor.shutdown, kill_workers=True)
            future = executor.submit(function, *arguments)
        yield result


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
