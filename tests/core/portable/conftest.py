"""Runs every test in this folder three times: on CPython, the unix port and the WebAssembly port with ulab.

Tests here are plain functions without fixtures. They may import the core, and other files of this folder as
`tests.core.portable.<name>`. One interpreter runs a whole file, and each test reports its own part of that run.
"""

import json
from functools import cache
from pathlib import Path

import pytest

from tools.targets.ports import run_unix, run_wasm

_PORTS = {"unix": run_unix, "wasm": run_wasm}
_RUNNER = """
import io, json, sys
from tests.core.portable import {module} as module
failures = {{}}
for name in dir(module):
    if name.startswith("test_"):
        trace = io.StringIO()
        try:
            getattr(module, name)()
        except Exception as error:
            sys.print_exception(error, trace)
        failures[name] = trace.getvalue()
with open("output", "w") as output:
    json.dump(failures, output)
"""


@cache
def _failures(port, module):
    files = {f"tests/core/portable/{path.name}": path.read_bytes() for path in Path(__file__).parent.glob("*.py")}
    return json.loads(_PORTS[port](_RUNNER.format(module=module), files))


@pytest.fixture(autouse=True, params=["cpython", *_PORTS])
def port(request):
    return request.param


def pytest_pyfunc_call(pyfuncitem):
    port = pyfuncitem.funcargs["port"]
    if port == "cpython":
        return None
    if failure := _failures(port, pyfuncitem.path.stem)[pyfuncitem.originalname]:
        pytest.fail(failure, pytrace=False)
    return True
