"""The simulator's clock: hands each node one slice at a time, and never anything from the future."""

import itertools
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from motewise._common.output import Advance
from motewise.boards import load_board
from motewise.boards.energy import as_run
from motewise.cluster import Methods, choose_methods, head_config, node_config
from motewise.cluster.classes import for_classes
from motewise.errors import MotewiseError
from motewise.recording import Recording
from motewise.replay.air import Air, Radio
from motewise.replay.head_board import HeadBoard
from motewise.replay.in_process import HostNode, HostRuntime
from motewise.replay.results import NodeResult, Replay
from motewise.site import Node, Site
from motewise_core.features.timing import slice_ms, slice_samples
from motewise_core.model import Model
from motewise_core.radio import wire
from motewise_core.ticks import TICKS_MASK

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

if TYPE_CHECKING:
    from motewise.replay.processes import MicroPythonRuntime, ProcessNode

    Runtime = HostRuntime | MicroPythonRuntime

RUNTIMES = ("host", "micropython")
SLEEP_CLOCK_ERROR = 0.01
_KEY = bytes(16)  # the packets never leave this machine, and the site's key never enters a replay
_PROGRESS_SLICES = 256


def replay(
    model: Model,
    recording: Recording,
    *,
    policy: object = None,
    fusion: object = None,
    idle_nodes: int | None = None,
    idle_epochs: tuple[int, int] | None = None,
    runtime: str | HostRuntime = "host",
    loss: float = 0.0,
    seed: int = 0,
    fail_s: Mapping[int, float] | None = None,
    advance: Advance | None = None,
) -> Replay:
    """Stream a recording through a cluster. `fail_s` says which nodes die, and when; `advance` gets seconds.

    `policy` and `fusion` are each a name, "FILE.py:NAME", or the user's own class or object.
    """
    if isinstance(runtime, str) and runtime not in RUNTIMES:
        raise MotewiseError(f"unknown runtime '{runtime}'; use {' or '.join(RUNTIMES)}")
    signal, site = model.meta["signal"], recording.site
    methods = choose_methods(model, site, policy, fusion, idle_nodes=idle_nodes, idle_epochs=idle_epochs)
    with ExitStack() as stack:
        boards: Runtime = HostRuntime() if isinstance(runtime, str) else runtime
        if runtime != "micropython":
            feeds = {node: recording.rows(node, signal) for node in recording.node_ids}
        else:
            from motewise.replay.processes import MicroPythonRuntime

            feeds = {node: _word_rows(recording, node, signal) for node in recording.node_ids}
            boards = stack.enter_context(MicroPythonRuntime())
        folder = recording.path if recording.path.is_dir() else recording.path.parent
        cluster = _Cluster(model, site, methods, boards, feeds, loss, seed, fail_s or {}, folder)
        result = cluster.run(recording.slice_count(signal), advance)
    result.labelled = recording
    return result


def replay_levels(
    model: Model,
    site: Site,
    levels: Mapping[int, np.ndarray],
    methods: Methods | None = None,
    *,
    loss: float = 0.0,
    seed: int = 0,
    fail_s: Mapping[int, float] | None = None,
    folder: Path = Path(),
    runtime: HostRuntime | None = None,
) -> Replay:
    """The same from band levels in memory, int16[slices, bands] by node. The site's board files are in `folder`.

    A pair that is given only its levels, and not its whole rows, counts as one microphone.
    """
    narrow = [node for node, rows in levels.items() if rows.shape[1] < len(model.meta["signal"]["band_edges"])]
    nodes = [node.model_copy(update={"pair_m": None}) if node.id in narrow else node for node in site.nodes]
    site = site.model_copy(update={"nodes": nodes})
    feeds = {node: [np.ascontiguousarray(rows)] for node, rows in levels.items()}
    methods = methods or choose_methods(model, site)
    cluster = _Cluster(model, site, methods, runtime or HostRuntime(), feeds, loss, seed, fail_s or {}, folder)
    return cluster.run(min(map(len, levels.values())), None)


def _word_rows(recording: Recording, node_id: int, signal: "Signal") -> Iterator[np.ndarray]:
    """A row per slice. After its file ends, a microphone gives zeros, as an unplugged one does."""
    blocks = recording.words(node_id, signal)
    samples = slice_samples(signal) * (2 if recording.site.node(node_id).pair_m else 1)
    return itertools.chain((b.reshape(-1, samples) for b in blocks), itertools.repeat(np.zeros((1, samples), np.int32)))


def _slices(blocks: Iterable[np.ndarray]) -> Iterator[memoryview]:
    for block in blocks:
        if len(block):
            flat, size = memoryview(block).cast("B"), block[0].nbytes  # type: ignore[arg-type]
            for at in range(0, len(flat), size):
                yield flat[at : at + size]


@dataclass(slots=True)
class _Station:
    """A node, with what the simulator knows about it and it does not."""

    node: "HostNode | ProcessNode"
    radio: Radio
    sound: Iterator[memoryview]
    result: NodeResult
    dies_ms: float
    sleep_stretch: float  # true time per unit of its own clock, while asleep
    clock_ahead_ms: float
    has_head: bool  # on its board
    hears_from_ms: int = 0
    slice_bytes: int = 0


class _Cluster:
    def __init__(
        self,
        model: Model,
        site: Site,
        methods: Methods,
        runtime: "Runtime",
        feeds: Mapping[int, Iterable[np.ndarray]],
        loss: float,
        seed: int,
        fail_s: Mapping[int, float],
        folder: Path,
    ) -> None:
        if not 0 <= loss <= 1:
            raise MotewiseError(f"a loss of {loss:g} is not a chance; give 0 to 1, such as 0.2 for 20%")
        for node_id in fail_s:
            site.node(node_id)
        model = for_classes(model, site.classes)
        self._slice_ms = slice_ms(model.meta["signal"])
        nodes = [_node_result(site, node, methods, folder) for node in site.nodes]
        self._result = result = Replay(
            site, list(model.meta["classes"]) or ["unknown"], methods, nodes, load_board(site.head.board, folder)
        )
        rng = random.Random(seed)
        head = runtime.head(model.for_head(), head_config(site, _KEY, methods), rng.randbytes(16), result)
        self._head = HeadBoard(head, result, 1 + (-1) ** seed * SLEEP_CLOCK_ERROR)
        self._air = Air(result, self._head, loss, seed)
        self._stations = [
            _Station(
                runtime.node(model.for_node(node.id), _node_config(site, node, methods), rng.randbytes(16)),
                self._air.radios[node.id],
                _slices(feeds[node.id]),
                node,
                dies_ms=fail_s.get(node.id, float("inf")) * 1000,
                sleep_stretch=1 + rng.choice((-1, 1)) * SLEEP_CLOCK_ERROR,
                clock_ahead_ms=rng.randrange(TICKS_MASK),
                has_head=node.id == site.head.node,
            )
            for node in nodes
            if node.id in feeds
        ]

    def run(self, slices: int, advance: Advance | None) -> Replay:
        result, step_ms = self._result, self._slice_ms
        end_ms = slices * step_ms
        for index in range(1, slices + 1):
            self._start_slice(now_ms := index * step_ms)
            for station in self._stations:
                heard = next(station.sound)
                station.slice_bytes = len(heard)
                if station.hears_from_ms < now_ms <= station.dies_ms and (asleep_ms := self._step(station, heard)):
                    self._sleep(station, asleep_ms, end_ms)
            if now_ms + 1 >= self._head.due_ms:  # the head's turn comes just after the nodes'
                self._air.from_head(self._head.turn(now_ms + 1))
            if advance and index % _PROGRESS_SLICES == 0:
                advance(_PROGRESS_SLICES * step_ms / 1000)
        result.head_usage = self._head.usage(end_ms)
        self._drain(end_ms)
        for station in self._stations:
            station.result.usage.total_ms = int(min(end_ms, max(0, station.dies_ms)))
            if station.has_head:
                station.result.usage = result.head_usage
        result.now_ms = end_ms
        result.finish()
        return result

    def _start_slice(self, now_ms: int) -> None:
        """A head with windows keeps its own times."""
        self._result.now_ms = now_ms
        while self._result.methods.windows and self._head.due_ms <= now_ms:
            self._air.from_head(self._head.turn(self._head.due_ms))

    def _step(self, station: _Station, heard: memoryview) -> int:
        now_ms = self._result.now_ms
        ticks_ms = self._head.time_ms(now_ms) if station.has_head else now_ms + int(station.clock_ahead_ms)
        return station.node.step(heard, ticks_ms & TICKS_MASK, station.radio)

    def _drain(self, end_ms: int) -> None:
        """Bring in what the nodes still hold, which with windows takes one more of them."""
        living = [station for station in self._stations if end_ms <= station.dies_ms]
        for station in living:  # silence makes a node report on its last seconds
            self._step(station, memoryview(bytes(station.slice_bytes)))
        last_ms = end_ms + self._result.methods.windows * (wire.WINDOW_PERIOD_MS + wire.RETRIES_MS)
        for now_ms in range(end_ms + self._slice_ms, last_ms + 1, self._slice_ms):
            self._start_slice(now_ms)
            for station in living:
                if station.hears_from_ms < now_ms:
                    self._step(station, memoryview(b""))
        self._head.flush(self._result.now_ms + 1)

    def _sleep(self, station: _Station, asleep_ms: int, end_ms: int) -> None:
        """The node is deaf while asleep and while its microphone settles, to the nearest slice."""
        now_ms, settle_ms = self._result.now_ms, station.result.board.settle_ms
        true_ms = asleep_ms * (1 if station.has_head else station.sleep_stretch)
        station.clock_ahead_ms -= true_ms - asleep_ms
        station.hears_from_ms = now_ms + round((true_ms + settle_ms) / self._slice_ms) * self._slice_ms
        wakes_ms = int(min(station.hears_from_ms - settle_ms, end_ms, station.dies_ms))
        station.result.usage.asleep_ms += wakes_ms - now_ms
        station.result.asleep_spans_ms.extend((now_ms, wakes_ms))
        if station.has_head:
            self._head.nap(now_ms, wakes_ms)


def _node_result(site: Site, node: Node, methods: Methods, folder: Path) -> NodeResult:
    board = load_board(node.board, folder)
    is_slow = methods.windows if node.id == site.head.node else methods.fuser_spec is None
    return NodeResult(node.id, board, node.battery_mah, as_run(board.currents, is_slow, bool(node.pair_m)))


def _node_config(site: Site, node: NodeResult, methods: Methods) -> dict[str, Any]:
    own = replace(methods, windows=False) if node.id == site.head.node else methods  # its head hears it at any time
    return node_config(node.id, _KEY, own, node.board.settle_ms, site.node(node.id))
