"""The FS-BP paper's other two experiments: living nodes over time, and energy against node count. Modelled.

    python -m tools.papers.fusion_lifetime [--seeds 20] [--plot FILE]

The field, range, battery and energy per bit are the paper's. It gives no traffic, routing or cost of computing,
so these are assumed: a node makes 4000 bits a second; it sends to a neighbour one hop nearer the sink, drawn by
remaining energy every 20 s; and fusing a stream costs 5 nJ a bit. Forwarding raw readings is also what fusing at
the sink costs. The trainer does not appear: BP and FS-BP give networks of one shape, which send the same bits.
"""

import argparse
from pathlib import Path

import numpy as np

from tools.markdown import print_header

FIELD_M, RANGE_M, BATTERY_J = 50, 20, 0.7
SEND_J, RECEIVE_J, FUSE_J = 20e-9, 12e-9, 5e-9  # a bit
BITS_PER_S = 4000
ROUTE_S = 20
SINKS_M = {"centre": (25, 25), "corner": (0, 0)}
SCHEMES = {"forward raw": False, "fuse in the network": True}
NODE_COUNTS = range(90, 151, 10)


def links(places_m: np.ndarray) -> np.ndarray:
    """Who is in range of whom. The sink is place 0."""
    return np.linalg.norm(places_m[:, None] - places_m, axis=2) <= RANGE_M


def route(linked: np.ndarray, energy_j: np.ndarray, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """(nodes, their parents) for each hop count, nearest the sink first. A dead or cut-off node is in none."""
    waiting, ring, rings = energy_j > 0, np.array([0]), []
    waiting[0] = False
    while len(nodes := np.flatnonzero(waiting & linked[ring].any(axis=0))):
        cumulative_j = np.cumsum(linked[np.ix_(nodes, ring)] * energy_j[ring], axis=1)
        rings.append((nodes, ring[(cumulative_j <= rng.random((len(nodes), 1)) * cumulative_j[:, -1:]).sum(axis=1)]))
        waiting[nodes], ring = False, nodes
    return rings


def power_w(rings: list[tuple[np.ndarray, np.ndarray]], places: int, fuse: bool) -> np.ndarray:
    """What each node spends. One that fuses sends a single stream, however many it receives."""
    received, watts = np.zeros(places), np.zeros(places)
    for nodes, parents in reversed(rings):
        sent = np.ones(len(nodes)) if fuse else received[nodes] + 1
        fused = (received[nodes] + 1) * (received[nodes] > 0) * fuse
        watts[nodes] = BITS_PER_S * (sent * SEND_J + received[nodes] * RECEIVE_J + fused * FUSE_J)
        np.add.at(received, parents, sent)
    return watts


def deploy(nodes: int, sink: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
    rng = np.random.default_rng(seed)
    return links(np.vstack([SINKS_M[sink], rng.uniform(0, FIELD_M, (nodes, 2))])), np.full(nodes + 1, BATTERY_J), rng


def living(nodes: int, sink: str, fuse: bool, seed: int) -> np.ndarray:
    """How many nodes are alive and can reach the sink, every ROUTE_S, for as long as any battery can last."""
    linked, energy_j, rng = deploy(nodes, sink, seed)
    counts = np.zeros(int(BATTERY_J / (SEND_J * BITS_PER_S) / ROUTE_S) + 2, int)
    step = 0
    while rings := route(linked, energy_j, rng):
        counts[step] = sum(len(ring) for ring, _ in rings)
        energy_j -= ROUTE_S * power_w(rings, nodes + 1, fuse)
        step += 1
    return counts


def network_mw(nodes: int, sink: str, fuse: bool, seed: int) -> float:
    """What all nodes spend together while all are alive."""
    return 1000 * power_w(route(*deploy(nodes, sink, seed)), nodes + 1, fuse).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    alive, spent = figure.subplots(1, 2)
    print_header("Sink", "Scheme", "First / half / all of 120 nodes lost, s", "mW for 90 / 120 / 150 nodes")
    for sink in SINKS_M:
        for scheme, fuse in SCHEMES.items():
            counts = np.array([living(120, sink, fuse, seed) for seed in range(args.seeds)])
            lost_s = [ROUTE_S * np.median((counts <= left).argmax(axis=1)) for left in (119, 60, 0)]
            mw = [np.mean([network_mw(nodes, sink, fuse, seed) for seed in range(args.seeds)]) for nodes in NODE_COUNTS]
            cells = " / ".join(f"{s:.0f}" for s in lost_s), " / ".join(f"{power:.1f}" for power in mw[::3])
            print(f"| {sink} | {scheme} | {cells[0]} | {cells[1]} |")
            alive.plot(ROUTE_S * np.arange(counts.shape[1]), np.median(counts, axis=0))
            spent.plot(NODE_COUNTS, mw, label=f"{scheme}, sink at {sink}")
    alive.set(xlabel="seconds", ylabel="living, connected nodes")
    spent.set(xlabel="nodes", ylabel="whole network, mW", ylim=(0, 65))
    spent.legend(fontsize="small")
    if args.plot:
        figure.savefig(args.plot, dpi=80)


if __name__ == "__main__":
    main()
