"""Takes a kernel's machine code out of the .mpy file that a board would be sent."""

from functools import cache

from motewise.runtimes import cross_compile
from motewise.runtimes.mpy import read_mpy
from tools.targets.kernels import Kernel


@cache
def machine_code(kernel: Kernel, arch: str) -> bytes:
    name = kernel.module.replace(".", "/")
    compiled = read_mpy((cross_compile(arch, {f"{name}.py": kernel.path}) / f"{name}.mpy").read_bytes())
    return [code.body for code in compiled.code.descendants() if code.is_machine_code][kernel.position]
