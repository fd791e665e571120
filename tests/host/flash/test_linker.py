import ast
import subprocess
import sys

import pytest

from motewise.runtimes import cross_compile, device_sources, micropython_path
from motewise.runtimes.linker import link
from motewise.runtimes.mpy import read_mpy
from motewise.runtimes.program import compile_program

SOURCES = {
    "pkg/__init__.py": '"""Only a docstring."""',
    "pkg/codes.py": "BASE = 4\nNEXT = BASE + 1\nNEGATIVE = -BASE\nFORMAT = '<h'\nTABLE = (BASE, NEXT)\nUNUSED = (1, 2)",
    "pkg/types.py": "class OnlyInAnnotations:\n    pass",
    "pkg/late.py": "class Chosen:\n    value = 9\nclass Other:\n    pass",
    "pkg/shapes.py": """
from pkg.codes import NEXT

COUNT: int = 0


class Shape:
    def __init__(self):
        global COUNT
        COUNT += 1
        self.side, self.other = NEXT, (1 + COUNT) * 2

    def area(self):
        return self.side**2

    def never_called(self):
        return helper_of_the_dead()


def helper_of_the_dead():
    pass


def fail(
    reason,
):
    "A docstring."
    if reason:
        raise ValueError(
            reason
        )
""",
    "app.py": """
from pkg import codes, shapes as renamed
from pkg.codes import NEGATIVE, TABLE
from pkg.types import OnlyInAnnotations


def run(unused: OnlyInAnnotations = None) -> OnlyInAnnotations:
    late = getattr(__import__("pkg.late", None, None, ("Chosen",)), "Chosen")
    print(renamed.Shape().area(), NEGATIVE**2, 1 - NEGATIVE, codes.FORMAT, TABLE, renamed.COUNT, late.value)
    renamed.fail("on purpose")
""",
}
PARTS = ["motewise_core.road.gateway:RoadGateway", "motewise_core.policies:POLICIES"]


def write(folder, texts):
    for path, text in texts.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return {path: folder / path for path in texts}


@pytest.fixture
def linked(tmp_path):
    return {module.path: module.text for module in link(write(tmp_path / "whole", SOURCES), ["app:run"]).values()}


@pytest.mark.parametrize("interpreter", [lambda: sys.executable, micropython_path], ids=["cpython", "micropython"])
def test_a_linked_program_prints_the_same_and_fails_at_the_same_place(linked, tmp_path, interpreter):
    write(tmp_path / "linked", linked)
    for folder in ("whole", "linked"):
        command = [interpreter(), "-c", "import app; app.run()"]
        done = subprocess.run(command, cwd=tmp_path / folder, capture_output=True, text=True)
        printed = done.stdout + done.stderr
        assert printed.startswith("25 16 5 <h (4, 5) 1 9\n")
        assert 'app.py", line 10, in run' in printed and 'shapes.py", line 29, in fail' in printed


def test_what_nothing_reaches_is_dropped(linked):
    assert set(linked) == {"app.py", "pkg/codes.py", "pkg/shapes.py", "pkg/late.py"}
    assert "self.side, self.other = 5, (1 + COUNT) * 2\n" in linked["pkg/shapes.py"], "brackets would allocate"
    for name in ("NEXT", "NEGATIVE", "UNUSED", "never_called", "helper_of_the_dead", "Other", "docstring"):
        assert name not in "".join(linked.values())


@pytest.mark.parametrize("program", ["road_node", "head", "flow_node"])
def test_every_statement_of_the_firmware_keeps_its_line_and_every_kernel_its_machine_code(program):
    built = compile_program(
        "xtensawin", ["motewise_device.boot:start", f"motewise_device.programs.{program}:run", *PARTS]
    )
    whole = cross_compile("xtensawin")

    def statements(text):
        kinds = ast.FunctionDef | ast.Return | ast.Raise | ast.AugAssign
        return {(type(n), n.lineno, getattr(n, "name", "")) for n in ast.walk(ast.parse(text)) if isinstance(n, kinds)}

    def kernels(content):
        return [code.body for code in read_mpy(content).code.descendants() if code.is_machine_code]

    for module in built.modules.values():
        assert statements(module.text) <= statements(device_sources()[module.path].read_text())
    for path, content in built.files.items():
        assert set(map(len, kernels(content))) <= set(map(len, kernels((whole / path).read_bytes())))
