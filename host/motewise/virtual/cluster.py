"""A site's head and nodes as virtual boards, on one simulated radio channel."""

import contextlib
import fcntl
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, Self

from motewise.cluster import choose_methods
from motewise.errors import MotewiseError
from motewise.flash import HEAD, Flashed, Role, build_bundle, flash_board, slots
from motewise.flash.bundle import board_for, board_role, roles
from motewise.link.ports import VIRTUAL_LOCK
from motewise.recording import Recording
from motewise.runtimes import host_arch
from motewise.site import Site
from motewise.virtual.board import VirtualBoard
from motewise.virtual.hardware import Hardware
from motewise.virtual.mcu import NEVER_US
from motewise.virtual.radio import Air
from motewise.virtual.station import AccessPoint
from motewise.virtual.timeline import Actor
from motewise_core.components import find
from motewise_core.model import Model

MAX_SPEED = 1000
_STEP_S = 0.01  # of real time
_MAX_STEP_US = 500_000


class _Player(Protocol):
    def rewind(self, start_us: int) -> None: ...


class VirtualCluster:
    """Use it in a `with` block. Each board's flash is a subfolder of `folder`, and lasts from run to run.

    Time runs `speed` times as fast as the wall clock, or slower if the host cannot keep up; 0 holds it.
    `recording` plays in a loop. Without one, the microphones hear only their own noise.
    For a site of other sensors, it is a table of what they sense.
    """

    def __init__(
        self,
        site: Site,
        folder: str | Path,
        recording: Recording | str | Path | None = None,
        *,
        speed: float = 1.0,
        loss: float = 0.0,
        seed: int = 0,
        ds3231: bool | None = None,
        reboot_on_open: bool = True,
        heap_kb: int = 192,
        site_folder: str | Path = ".",
    ) -> None:
        if not 0 <= speed <= MAX_SPEED:
            raise MotewiseError(f"--speed is {speed:g}; give up to {MAX_SPEED}")
        if not 0 <= loss <= 1:
            raise MotewiseError(f"--loss is {loss:g}; give a fraction from 0 to 1")
        self.site = site
        self.speed = speed
        self.folder = Path(folder).absolute()
        self.air = Air(loss, seed)
        self.boards: dict[Role, VirtualBoard] = {}
        self._site_folder = site_folder
        self._heap_kb, self._reboot_on_open = heap_kb, reboot_on_open
        has_clock = site.head.ds3231 if ds3231 is None else ds3231
        self._hardware = {
            role: Hardware(board_for(site, role, site_folder), self.air, has_clock and role == HEAD)
            for role in roles(site)
        }
        for node in site.nodes:
            self._hardware[board_role(site, node.id)].microphone.is_pair = bool(node.pair_m)
        if site.wifi:
            self._hardware[HEAD].station.access_point = AccessPoint.for_site(site, self.air.timeline)
        self._players = [] if recording is None else self._play(recording)
        self._pacer = Actor(self.air.timeline)
        self._goal_us = NEVER_US
        self._reached = threading.Event()
        self._stopping = threading.Event()
        self._cleanup = contextlib.ExitStack()

    def _play(self, source: Recording | str | Path) -> list[_Player]:
        sensor = self.site.sensor
        if sensor.simulator is None:
            raise MotewiseError(f"virtual {sensor.name} nodes cannot play a file; leave it out")
        site = self.site
        nodes = {
            node.id: self._hardware[board_role(site, node.id)] for node in site.nodes if node.sensor == sensor.name
        }
        return find(sensor.simulator)(site, nodes, source)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(self._lock_folder())
            self._pacer.hold()
            for role, hardware in self._hardware.items():
                name = HEAD if role == HEAD else f"node{role}"
                heap_kb = self._heap_kb
                if role == HEAD:  # a chip's heap grows when it is fragmented, and the unix port's cannot
                    heap_kb += heap_kb if self.site.head.node or self.site.wifi else heap_kb // 8
                self.boards[role] = board = VirtualBoard(name, self.folder, hardware, heap_kb, self._reboot_on_open)
                cleanup.callback(board.close)
                board.power_on()
            pacing = threading.Thread(target=self._pace, daemon=True)
            pacing.start()
            cleanup.callback(pacing.join)
            cleanup.callback(self._pacer.wake)
            cleanup.callback(self._stopping.set)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def _lock_folder(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / VIRTUAL_LOCK).open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise MotewiseError(f"{self.folder}: these boards are already running; use another folder") from None
            yield

    @property
    def head(self) -> VirtualBoard:
        return self.boards[HEAD]

    @property
    def nodes(self) -> dict[int, VirtualBoard]:
        return {role: board for role, board in self.boards.items() if role != HEAD}

    @property
    def now_s(self) -> float:
        return self.air.timeline.now_us / 1e6

    def rewind(self, start_s: float | None = None) -> float:
        """Play the recording from its start, now or at `start_s`, and return the time at which that is."""
        start_us = self.air.timeline.now_us if start_s is None else round(start_s * 1e6)
        for player in self._players:
            player.rewind(start_us)
        return start_us / 1e6

    def run_for(self, seconds: float) -> None:
        """Let that much time pass, as fast as the host can, and then go on at `speed`."""
        self._reached.clear()
        self._goal_us = self.air.timeline.now_us + round(seconds * 1e6)
        self._reached.wait()
        self.raise_failure()

    def raise_failure(self) -> None:
        """Pass on any error with which the simulation of a board ended."""
        for board in self.boards.values():
            if board.failure:
                raise board.failure

    def flash(self, model: Model) -> list[Flashed]:
        """Flash every board through its port, as a user would. Time must be running."""
        return [
            flash_board(self.site, model, role, board.port, folder=self._site_folder)
            for role, board in self.boards.items()
        ]

    def install(self, model: Model) -> None:
        """Put the same files straight into the flash folders, and restart the boards."""
        methods = choose_methods(model, self.site, site_folder=Path(self._site_folder))
        for role, board in self.boards.items():
            files = build_bundle(self.site, model, role, board.hardware.board, host_arch(), methods)
            board.power_off()
            for slot in slots.SLOTS:
                shutil.rmtree(board.folder / slot[1:], ignore_errors=True)
            for name, content in files.items():
                path = board.folder / slots.SLOTS[0][1:] / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600)
                path.write_bytes(content)
            (board.folder / slots.DATA_FOLDER[1:]).mkdir(exist_ok=True)
            (board.folder / "main.py").write_bytes(slots.main_script(slots.SLOTS[0]))
        for board in self.boards.values():
            board.power_on()

    def _pace(self) -> None:
        """One more actor on the timeline, which holds it back to `speed`."""
        timeline = self.air.timeline
        supervising = threading.Thread(target=self._supervise, daemon=True)
        supervising.start()
        due_at = time.monotonic()
        while not self._stopping.is_set():
            if timeline.now_us >= self._goal_us:
                self._goal_us = NEVER_US
                self._reached.set()
            if self._goal_us < NEVER_US:
                self._pacer.wait(min(self._goal_us, timeline.now_us + _MAX_STEP_US))
                due_at = time.monotonic()
                continue
            due_at = max(due_at + _STEP_S, time.monotonic() - 1)  # catch up by at most a second
            time.sleep(max(0, due_at - time.monotonic()))
            self._pacer.wait(timeline.now_us + round(self.speed * _STEP_S * 1e6))
        supervising.join()

    def _supervise(self) -> None:
        while not self._stopping.wait(0.05):
            for board in self.boards.values():
                board.supervise()
