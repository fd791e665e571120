"""The MicroPython runtime: the firmware itself, one unix-port process per board, in lockstep with the host.

guest.py is the other end, and describes the messages.
"""

import json
import os
import socket
import struct
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from motewise.cluster.settings import references, settings_json, user_sources
from motewise.errors import MotewiseError
from motewise.replay.air import Radio
from motewise.replay.results import Replay
from motewise.runtimes import micropython_path
from motewise.runtimes.program import compile_program
from motewise_core.model import Model
from motewise_core.radio.sleep_clock import SleepClock
from motewise_core.ticks import ticks_add, ticks_diff

_HEAP = "1m"  # whether a program fits a chip is for motewise.flash.budget to say
_PATIENCE_S = 120


class MicroPythonRuntime(ExitStack):
    """Leaving the `with` block ends every process."""

    def __init__(self) -> None:
        super().__init__()
        self._program = micropython_path()

    def node(self, part: Model, config: dict[str, Any], entropy: bytes) -> "ProcessNode":
        return ProcessNode(self._start(f"node {config['id']}", "run_node", part, config, entropy))

    def head(self, part: Model, config: dict[str, Any], entropy: bytes, result: Replay) -> "ProcessHead":
        return ProcessHead(self._start("the head", "run_head", part, config, entropy), result)

    def _start(self, name: str, function: str, part: Model, config: dict[str, Any], entropy: bytes) -> "_Board":
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="motewise-")))
        link = self.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        link.bind(("127.0.0.1", 0))
        (folder / "model").write_bytes(part.to_bytes())
        (folder / "config").write_text(
            settings_json(config | {"entropy": entropy.hex(), "port": link.getsockname()[1]}), "utf-8"
        )
        sources = user_sources(config) | {"guest.py": Path(__file__).with_name("guest.py")}
        program = compile_program(None, [f"guest:{function}", *references(config)], sources)
        code = f"from guest import {function}; {function}()"
        process = subprocess.Popen(
            [self._program, "-X", f"heapsize={_HEAP}", "-c", code],
            cwd=folder,
            env=os.environ | {"MICROPYPATH": str(program.folder)},
            stdin=subprocess.PIPE,
            stdout=self.enter_context((folder / "output").open("w")),
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return _Board(name, process, link, folder / "output")


class _Board:
    def __init__(self, name: str, process: "subprocess.Popen[bytes]", link: socket.socket, output: Path) -> None:
        self._name, self._process, self._link, self._output = name, process, link, output
        link.settimeout(0.5)
        link.connect(self._receive()[1])  # its greeting; nobody else is heard from here on

    def _receive(self) -> tuple[bytes, Any]:
        for _ in range(2 * _PATIENCE_S):
            with suppress(TimeoutError):
                return self._link.recvfrom(2048)
            if self._process.poll() is not None:
                break
        last_words = " ".join(self._output.read_text().split()[-40:]) or "no answer"
        raise MotewiseError(f"the firmware of {self._name} stopped on MicroPython: {last_words}")

    def ask(self) -> tuple[bytes, bytes]:
        message = self._receive()[0]
        return message[:1], message[1:]

    def answer(self, now_ms: int, body: bytes = b"", asleep_ms: int = 0) -> None:
        self._link.send(struct.pack("<ii", now_ms, asleep_ms) + body)

    def play(self, words: memoryview) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # the next `ask` says why it died
            self._process.stdin.write(words)


class ProcessNode:
    def __init__(self, board: _Board) -> None:
        self._board = board
        board.ask()  # it waits for its first slice

    def step(self, heard: memoryview, now_ms: int, radio: Radio) -> int:
        """Take one slice's I2S words, or none to let it only talk; return for how many ticks it goes to sleep."""
        board = self._board
        board.play(heard)
        board.answer(now_ms, b"" if heard else b"!")
        asleep_ms = 0
        while (request := board.ask())[0] != b"M":
            kind, body = request
            if kind == b"S":
                board.answer(now_ms, b"1" if radio.send(body) else b"")
            elif kind == b"R":
                board.answer(now_ms, radio.receive(int(body)) or b"")
            elif kind == b"Z":
                asleep_ms = int(body)
            else:
                {b"O": radio.off, b"P": radio.pin, b"U": radio.unpin}[kind]()
        return asleep_ms


class ProcessHead:
    def __init__(self, board: _Board, result: Replay) -> None:
        self._board = board
        self._result = result
        self.listens = True
        self.clock = SleepClock()  # a copy of its own
        self._due_ms = self._rest_ms = self._asleep_ms = 0
        self._serve(0)

    def rest_ms(self, now_ms: int) -> int:
        return self._rest_ms

    def slept(self, ticks_ms: int) -> None:
        self.clock.slept(ticks_ms)
        self._asleep_ms = ticks_ms

    def wait_ms(self, now_ms: int) -> int:
        return max(0, ticks_diff(self._due_ms, now_ms))

    def step(self, packet: bytes, now_ms: int) -> list[bytes]:
        """Computing takes no time here, so the clock stands still until the head has no work left."""
        replies = []
        while True:
            self._board.answer(now_ms, packet, self._asleep_ms)
            self._asleep_ms = 0
            replies += self._serve(now_ms)
            if self.wait_ms(now_ms):
                return replies
            packet = b""

    def flush(self, now_ms: int) -> None:
        self.step(b"!", now_ms)

    def _serve(self, now_ms: int) -> list[bytes]:
        replies = []
        while (request := self._board.ask())[0] != b"R":
            kind, body = request
            if kind == b"S":
                replies.append(body)
            elif kind == b"W":
                self.listens, self._rest_ms, self.clock.error_q20 = json.loads(body)
            else:
                event, *arguments = json.loads(body)
                arguments = [SimpleNamespace(**each) if isinstance(each, dict) else each for each in arguments]
                getattr(self._result, event)(*arguments)
        self._due_ms = ticks_add(now_ms, int(request[1]))
        return replies
