"""Runs a recorded kernel call as a chip would: RISC-V code under Unicorn, Xtensa code under QEMU.

There is no interpreter here. A kernel is called as f(self, n_args, n_kw, args) and finds MicroPython's runtime through
`self`. It may use that only to convert arguments and result, which pass straight through, and for `//` and `%`.
Any other entry of the runtime's table is null, so that using it faults.
"""

import os
import struct
import subprocess
import tempfile
from pathlib import Path

import unicorn
from unicorn import riscv_const

from tools.targets.kernels import Buffer, Call, Outcome
from tools.targets.mpy import machine_code

_BASE = 0x0080_0000
_GUARD = b"\xa5" * 64
_RUNTIME_ENTRIES = 96
_MAX_CONSTANTS = 256
_TO_NATIVE, _TO_OBJECT, _FLOOR_DIVIDE, _MODULO = 3, 4, 46, 47
_MAX_SECONDS = 120


class ChipError(Exception):
    """The code faulted, or wrote outside its buffers."""


class _Image:
    """One block of memory with a kernel, the runtime that it sees, and a call's arguments."""

    def __init__(self, call: Call, arch: str, identity: bytes, divide: bytes, modulo: bytes) -> None:
        self.call = call
        self.memory = bytearray()
        self.code = self.add(machine_code(call.kernel, arch))
        runtime = [0] * _RUNTIME_ENTRIES
        runtime[_TO_NATIVE] = runtime[_TO_OBJECT] = self.add(identity)
        runtime[_FLOOR_DIVIDE], runtime[_MODULO] = self.add(divide), self.add(modulo)
        constants = self.add_words(*[self.add_words(*runtime)] * _MAX_CONSTANTS)  # one of them is the runtime
        context = self.add_words(0, 0, 0, constants)
        self.function = self.add_words(0, context)
        self.add(bytes(4096))  # emulators are slow to write to a page that holds code
        self.result = self.add_words(0)
        self.buffers = [self.add(_GUARD + content + _GUARD) + len(_GUARD) for content in call.buffers]
        self.arguments = self.add_words(
            *(self.buffers[a.index] if isinstance(a, Buffer) else a for a in call.arguments)
        )
        self.add(bytes(4096))

    def add(self, content: bytes) -> int:
        address = _BASE + len(self.memory)
        self.memory += content + bytes(-len(content) % 4)
        return address

    def add_words(self, *words: int) -> int:
        return self.add(b"".join(struct.pack("<I", word & 0xFFFFFFFF) for word in words))

    def outcome(self, memory: bytes) -> Outcome:
        buffers = []
        for address, before in zip(self.buffers, self.call.buffers, strict=True):
            start, end = address - _BASE, address - _BASE + len(before)
            if not memory[start - len(_GUARD) : start] == memory[end : end + len(_GUARD)] == _GUARD:
                raise ChipError(f"{self.call.kernel} wrote outside a buffer")
            buffers.append(memory[start:end])
        (result,) = struct.unpack_from("<i", memory, self.result - _BASE)
        return Outcome(None if self.call.on_host.result is None else result, tuple(buffers))


def _riscv(function7: int, function3: int, target: int, left: int, right: int, opcode: int = 0x33) -> bytes:
    return struct.pack("<I", function7 << 25 | right << 20 | left << 15 | function3 << 12 | target << 7 | opcode)


_T0, _T1, _T2, _A0, _A1 = 5, 6, 7, 10, 11
_RISCV_RETURN = struct.pack("<I", 0x8067)
# t0 = the remainder; t1 = -1 if truncating and flooring differ, else 0.
_RISCV_REMAINDER = (
    _riscv(1, 6, _T0, _A0, _A1)  # rem
    + _riscv(0, 4, _T1, _T0, _A1)  # xor
    + _riscv(32, 5, _T1, _T1, 31, 0x13)  # srai
    + _riscv(0, 3, _T2, 0, _T0)  # snez
    + _riscv(1, 0, _T1, _T1, _T2)  # mul
)
_RISCV_DIVIDE = _RISCV_REMAINDER + _riscv(1, 4, _A0, _A0, _A1) + _riscv(0, 0, _A0, _A0, _T1) + _RISCV_RETURN  # div, add
_RISCV_MODULO = _RISCV_REMAINDER + _riscv(0, 7, _T1, _T1, _A1) + _riscv(0, 0, _A0, _T0, _T1) + _RISCV_RETURN  # and, add


def run_riscv(call: Call, count: bool = False) -> tuple[Outcome, int]:
    """The outcome on an ESP32-C3 or C6 and, if asked, the number of instructions."""
    image = _Image(call, "rv32imc", _RISCV_RETURN, _RISCV_DIVIDE, _RISCV_MODULO)
    finish = image.add(bytes(4))
    size = (len(image.memory) + 0x4000) & ~0xFFF  # the top is the stack
    chip = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
    chip.mem_map(_BASE, size)
    chip.mem_write(_BASE, bytes(image.memory))
    registers = {"A0": image.function, "A1": len(call.arguments), "A3": image.arguments, "SP": _BASE + size}
    for name, value in (registers | {"RA": finish}).items():
        chip.reg_write(getattr(riscv_const, f"UC_RISCV_REG_{name}"), value)
    steps: list[None] = []
    if count:
        chip.hook_add(unicorn.UC_HOOK_CODE, lambda *_: steps.append(None))
    try:
        chip.emu_start(image.code, finish, timeout=_MAX_SECONDS * 1_000_000)
    except unicorn.UcError as error:
        raise ChipError(f"{call.kernel} faulted ({error}): does it use a global or call something?") from error
    chip.mem_write(image.result, struct.pack("<I", chip.reg_read(riscv_const.UC_RISCV_REG_A0)))
    return image.outcome(bytes(chip.mem_read(_BASE, size))), len(steps)


def _xtensa(op2: int, op1: int, r: int, s: int, t: int, op0: int = 0) -> bytes:
    return (op2 << 20 | op1 << 16 | r << 12 | s << 8 | t << 4 | op0).to_bytes(3, "little")


_ENTRY, _RETW, _SYSCALL = bytes.fromhex("364100"), bytes.fromhex("900000"), bytes.fromhex("005000")
# a4 = the remainder; a5 = -1 if truncating and flooring differ, else 0.
_XTENSA_REMAINDER = (
    _ENTRY
    + _xtensa(15, 2, 4, 2, 3)  # rems
    + _xtensa(3, 0, 5, 4, 3)  # xor
    + _xtensa(3, 1, 5, 15, 5)  # srai 31
    + _xtensa(8, 3, 5, 4, 4)  # moveqz
)
_XTENSA_DIVIDE = _XTENSA_REMAINDER + _xtensa(13, 2, 2, 2, 3) + _xtensa(8, 0, 2, 2, 5) + _RETW  # quos, add
_XTENSA_MODULO = _XTENSA_REMAINDER + _xtensa(1, 0, 5, 5, 3) + _xtensa(8, 0, 2, 4, 5) + _RETW  # and, add
_LINUX_WRITE, _LINUX_EXIT = 13, 118


def _xtensa_program(image: _Image) -> tuple[bytes, int]:
    """A Linux executable that makes the call and prints the memory, and how many instructions it adds."""
    size = len(image.memory)
    steps: list[tuple[dict[int, int], bytes]] = [
        ({8: image.code, 10: image.function, 11: len(image.call.arguments), 12: 0, 13: image.arguments},
         _xtensa(0, 0, 0, 8, 14)),  # callx8 a8
        ({3: image.result}, _xtensa(0, 0, 6, 3, 10, 2)),  # s32i a10, a3, 0
        ({2: _LINUX_WRITE, 6: 1, 3: _BASE, 4: size}, _SYSCALL),
        ({2: _LINUX_EXIT, 6: 0}, _SYSCALL),
    ]  # fmt: skip
    literals = {value: image.add_words(value) for registers, _ in steps for value in registers.values()}
    start, code = _BASE + len(image.memory), b""
    for registers, instruction in steps:
        for register, value in registers.items():
            words_back = (literals[value] - ((start + len(code) + 3) & ~3)) >> 2
            code += struct.pack("<Bh", register << 4 | 1, words_back)  # l32r
        code += instruction
    image.add(code)
    header = b"\x7fELF\x01\x01\x01" + struct.pack("<9xHHIIIIIHHHHHH", 2, 94, 1, start, 52, 0, 0, 52, 32, 1, 0, 0, 0)
    segment = struct.pack("<8I", 1, 4096, _BASE, _BASE, len(image.memory), len(image.memory), 7, 4096)
    return (header + segment).ljust(4096, b"\0") + image.memory, len(code) // 3


def run_xtensa(call: Call, count: bool = False) -> tuple[Outcome, int]:
    """The outcome on an ESP32 or S3 and, if asked, the number of instructions. Needs `qemu-xtensa`."""
    image = _Image(call, "xtensawin", _ENTRY + _RETW, _XTENSA_DIVIDE, _XTENSA_MODULO)
    content, own_steps = _xtensa_program(image)
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "kernel")
        program.write_bytes(content)
        program.chmod(0o700)
        trace = ["-d", "exec,nochain"] if count else []
        one_by_one = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"} if count else {}  # renamed in QEMU 8.1
        command = ["qemu-xtensa", "-cpu", "de233_fpu", *trace, str(program)]
        done = subprocess.run(
            command, cwd=scratch, env=os.environ | one_by_one, capture_output=True, timeout=_MAX_SECONDS
        )
    if done.returncode:
        raise ChipError(f"{call.kernel} faulted ({done.stderr[-200:]!r}): does it use a global or call something?")
    return image.outcome(done.stdout), done.stderr.count(b"Trace ") - own_steps if count else 0
