"""Heap, flashing and speed on virtual boards: python -m tools.benchmark.boards [MODEL [POLICY]]"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from motewise.flash import build_bundle, connect, flash_board
from motewise.road import load_road_model
from motewise.runtimes import host_arch, micropython_path
from motewise.site import Site, make_site
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from motewise.virtual.board import VirtualBoard
from motewise_core.model import Model

_UART_BYTES_PER_S = 11_520
_IN_USE = "(__import__('gc').collect(), __import__('gc').mem_alloc())[1]"


def _site(nodes: int, policy: str) -> Site:
    return make_site(street(nodes=nodes).model_dump(exclude_unset=True) | {"key": "ab" * 16, "policy": policy})


def doubles_bytes(board: VirtualBoard) -> int:
    """What the doubles take of the heap before any firmware is loaded."""
    bare = subprocess.check_output([micropython_path(), "-c", f"print({_IN_USE})"])
    with connect(board.port) as link:
        return link.value(_IN_USE) - int(bare)


def least_heap_kb(cluster: VirtualCluster, board: VirtualBoard) -> int:
    """The smallest heap, in steps of 2 kB, in which the board boots and works for half a minute."""
    crash = board.folder / "motewise/data/crash.txt"
    low, high = 32, 96
    while high - low > 1:
        middle = (low + high) // 2
        board.power_off()
        crash.unlink(missing_ok=True)
        board.heap_kb, boots = 2 * middle, len(board.hardware.resets)
        board.power_on()
        cluster.run_for(30)
        failed = crash.exists() or board.at_repl or len(board.hardware.resets) > boots + 1
        low, high = (middle, high) if failed else (low, middle)
    board.heap_kb = 192
    board.reset()
    return 2 * high


def heaps(folder: Path, model: Model, policy: str) -> None:
    site = _site(16, policy)
    synthesise(folder / "road", site, Road(minutes=1, per_hour=900))
    with VirtualCluster(site, folder, folder / "road", speed=5) as cluster:
        print(f"the doubles' own heap: {doubles_bytes(cluster.head) / 1024:.1f} kB")
        cluster.speed = 0
        cluster.install(model)
        print(f"least heap of a 16-node head: {least_heap_kb(cluster, cluster.head)} kB")
        for node in list(cluster.nodes.values())[1:]:
            node.power_off()
        print(f"least heap of a node: {least_heap_kb(cluster, cluster.nodes[1])} kB")


def flashing(folder: Path, model: Model, policy: str) -> None:
    site = _site(1, policy)
    with VirtualCluster(site, folder, reboot_on_open=False) as cluster:
        node = cluster.nodes[1]
        files = build_bundle(site, model, 1, node.hardware.board, host_arch())
        for name, content in files.items():
            (folder / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "copy" / name).write_bytes(content)

        def row(title: str, job: Callable[[], object]) -> None:
            cluster.run_for(3)
            began_s, began_bytes = time.perf_counter(), node.line_bytes
            job()
            took_s, line_bytes = time.perf_counter() - began_s, node.line_bytes - began_bytes
            print(
                f"{title}: {took_s:.1f} s, {line_bytes / 1024:.0f} kB, {line_bytes / _UART_BYTES_PER_S:.1f} s of UART"
            )

        print(f"a node's {len(files)} files hold {sum(map(len, files.values())) / 1024:.0f} kB")
        copy = [sys.executable, "-m", "mpremote", "connect", node.port, "cp", "-r", "copy", ":"]
        row("mpremote cp -r", lambda: subprocess.run(copy, cwd=folder, check=True, capture_output=True))
        row("first flash", lambda: flash_board(site, model, 1, node.port))
        row("new channel", lambda: flash_board(site.model_copy(update={"channel": 6}), model, 1, node.port))


def speed(folder: Path, model: Model, policy: str) -> None:
    def cpu_s() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    site = _site(4, policy)
    synthesise(folder / "road", site, Road(minutes=5))
    began_s = cpu_s()
    with VirtualCluster(site, folder, folder / "road", speed=0) as cluster:
        cluster.install(model)
        cluster.run_for(600)
    print(f"four nodes and a head: {600 / (cpu_s() - began_s):.0f} times real time, by CPU time")


def main(model: str = "starter", policy: str = "thrifty") -> None:
    for job in (heaps, flashing, speed):
        with tempfile.TemporaryDirectory() as scratch:
            job(Path(scratch), load_road_model(model), policy)


if __name__ == "__main__":
    main(*sys.argv[1:])
