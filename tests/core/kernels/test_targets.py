"""Every viper kernel gives the host's result, bit for bit, as the machine code that each target would run."""

import random
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from motewise.runtimes import cross_compile, device_sources
from tests.core.kernels import scenarios
from tools.targets.chips import ChipError, run_riscv, run_xtensa
from tools.targets.kernels import Buffer, Call, Kernel, Outcome, all_kernels, recorded_calls
from tools.targets.unix import replay_on_unix

MAX_CALLS = 24  # of each kernel from each scenario, on an emulator

each_kernel = pytest.mark.parametrize("kernel", all_kernels(), ids=str)


@pytest.fixture(scope="module")
def recorded():
    """For each kernel, its distinct calls from each scenario."""
    found = defaultdict(list)
    for name, drive in vars(scenarios).items():
        if name.startswith("drive_"):
            with recorded_calls() as calls:
                drive(np.random.default_rng(1))
            for kernel in {call.kernel for call in calls}:
                found[kernel].append(list(dict.fromkeys(call for call in calls if call.kernel == kernel)))
    return found


def every_call(recorded, kernel):
    assert recorded[kernel], f"no drive_ function in tests/core/kernels/scenarios.py reaches {kernel}"
    return [call for calls in recorded[kernel] for call in calls]


def some_calls(recorded, kernel):
    """A sample, with the calls that gave the least and greatest result."""
    by_result = sorted(every_call(recorded, kernel), key=lambda call: call.on_host.result or 0)
    samples = [random.Random(0).sample(calls, min(len(calls), MAX_CALLS)) for calls in recorded[kernel]]
    return [by_result[0], by_result[-1], *(call for calls in samples for call in calls)]


@each_kernel
def test_riscv_code_matches_the_host(recorded, kernel):
    for call in some_calls(recorded, kernel):
        assert run_riscv(call)[0] == call.on_host, call.arguments


@each_kernel
def test_xtensa_code_matches_the_host(recorded, kernel, program):
    program("qemu-xtensa")
    for call in some_calls(recorded, kernel):
        assert run_xtensa(call)[0] == call.on_host, call.arguments


@each_kernel
@pytest.mark.parametrize("viper", [True, False], ids=["viper", "bounds-checked-bytecode"])
def test_unix_port_matches_the_host(recorded, kernel, viper):
    calls = every_call(recorded, kernel)
    for call, outcome in zip(calls, replay_on_unix(calls, viper), strict=True):
        assert outcome == call.on_host, call.arguments


@each_kernel
def test_no_argument_or_result_would_make_a_chip_allocate(recorded, kernel):
    for call in every_call(recorded, kernel):
        for value in (call.on_host.result or 0, *call.arguments):
            assert isinstance(value, Buffer) or -(1 << 30) <= value < 1 << 30


@pytest.mark.parametrize("arch", ["xtensawin", "rv32imc"])
def test_all_core_and_firmware_cross_compiles(arch):
    built = cross_compile(arch)
    assert {"motewise_core/features/fft.py", "motewise_device/programs/audio_loop.py"} <= set(device_sources())
    for name in device_sources():
        assert (built / name).with_suffix(".mpy").read_bytes()[:2] == b"M\x06"


@pytest.fixture(params=[run_riscv, run_xtensa])
def emulate(request, tmp_path, program):
    """Run one statement as a kernel of (p, a, b)."""
    if request.param is run_xtensa:
        program("qemu-xtensa")

    def run(statement, a=0, b=0, count=False):
        path = tmp_path / f"{abs(hash(statement))}.py"
        path.write_text(f"@micropython.viper\ndef probe(p: ptr32, a: int, b: int) -> int:\n    {statement}\n")
        call = Call(Kernel("probe", "probe", path, 0), (), (bytes(4),), ("i",), Outcome(0, ()))
        outcome, instructions = request.param(replace(call, arguments=(Buffer(0), a, b)), count)
        return instructions if count else outcome.result

    return run


def test_the_emulators_are_32_bit_chips_that_divide_as_python_does(emulate):
    assert emulate("return a * b", 100_000, 100_000) == 10**10 % 2**32
    for a, b in [(7, 2), (-7, 2), (7, -2), (-7, -2), (-6, 3), (0, -5)]:
        assert (emulate("return a // b", a, b), emulate("return a % b", a, b)) == divmod(a, b)


@pytest.mark.parametrize("statement", ["p[1] = 0; return 0", "return int(SOME_GLOBAL)", "return int(min(a, b))"])
def test_the_emulators_catch_a_kernel_that_breaks_the_rules(emulate, statement):
    with pytest.raises(ChipError):
        emulate(statement)


def test_instruction_counts_follow_the_work(emulate):
    counts = [emulate("while a: a -= 1\n    return 0", turns, count=True) for turns in (0, 100, 200)]
    assert counts[2] - counts[1] == counts[1] - counts[0]
    assert 300 <= counts[1] - counts[0] <= 1200
