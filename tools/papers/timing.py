"""CPU time of one call."""

import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def timed(
    job: Callable[_Parameters, _Result], *arguments: _Parameters.args, **options: _Parameters.kwargs
) -> tuple[_Result, float]:
    """The job's result, and its CPU time in seconds."""
    started_s = time.process_time()
    return job(*arguments, **options), time.process_time() - started_s
