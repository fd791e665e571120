"""Judges a node's two microphones: whether both work, their spacing, and which is which."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from motewise.check.findings import FAIL, OK, UNKNOWN, WARN, Finding, NodeSamples, board_name
from motewise.recording.levels import NOT_HEARD
from motewise.site import Node, Site
from motewise_core.features.timing import slice_ms
from motewise_core.radio import wire

if TYPE_CHECKING:
    from motewise.pair.findings import PairFindings
    from motewise_core.features.timing import Signal

HISS_S = 8
_SOME_ERROR, _LARGE_ERROR = 0.12, 0.25  # of the spacing
_MAX_SKEW_DEG = 15
_MIN_VOTES = 3
_MIN_APART_M = 5
_MIN_SPEED_M_S = 4
_SHOWN_SWEEPS = 5
_SWAP = "turn the bar end for end, or swap the two L/R wires"


def examine_heard(node: Node, heard: NodeSamples, signal: "Signal", since_ms: int | None = None) -> "PairFindings":
    """The times of its sweeps are on the head's clock."""
    from motewise.pair.findings import examine

    ends_ms = np.array(heard.slice_ends_ms)
    used = np.flatnonzero(ends_ms >= (ends_ms.min() if since_ms is None else min(since_ms, ends_ms.max())))
    used = used[np.argsort(ends_ms[used])]
    steps = np.rint(np.diff(ends_ms[used], prepend=ends_ms[used[0]]) / slice_ms(signal)).astype(int)
    rows = np.full((steps.sum() + 1, len(heard.rows[0])), NOT_HEARD, np.int16)
    rows[steps.cumsum()] = np.array(heard.rows)[used]
    assert node.pair_m
    found = examine(rows, signal, node.pair_m, node.y_m)
    start_s = (ends_ms[used[0]] - slice_ms(signal)) / 1000
    return found._replace(sweeps=[(start_s + time_s, direction) for time_s, direction in found.sweeps])


def pair_findings(
    site: Site, node: Node, flags: int, found: "PairFindings", heard: Mapping[int, NodeSamples], hiss_side: int | None
) -> Iterator[Finding]:
    """`flags` are the node's own. `hiss_side` is where the user's hiss seemed to be, if it was asked for."""
    name = board_name(node.id)
    if found.dead_channel is not None:
        pin = ("GND", "3V3")[found.dead_channel]
        cure = f"check its power, its SD wire and its sound hole, and that its L/R pin is on {pin}"
        yield Finding(
            name, "pair", FAIL, f"the microphone at the {('smaller', 'larger')[found.dead_channel]} x is dead; {cure}"
        )
        return
    if flags & wire.FLAG_DEAD_CHANNEL:
        yield Finding(name, "pair", FAIL, "it hears one microphone only; see that one L/R pin is on GND and one on 3V3")
        return
    yield Finding(name, "pair", OK, "both microphones hear")
    yield Finding(name, "spacing", *_spacing(node, found))
    yield Finding(name, "channels", *_channels(site, node, found.sweeps, heard, hiss_side))


def _spacing(node: Node, found: "PairFindings") -> tuple[str, str]:
    assert node.pair_m
    if found.spacing_m is None:
        return (
            UNKNOWN,
            "too few vehicles swept past; if some did, see that the bar lies along the road; else --wait longer",
        )
    error, text = abs(found.spacing_m / node.pair_m - 1), f"vehicles show {found.spacing_m:.2f} m"
    if error > _SOME_ERROR:
        cure = "measure between the sound holes, correct pair_m, and flash again"
        return FAIL if error > _LARGE_ERROR else WARN, f"{text}, and pair_m is {node.pair_m:g}; {cure}"
    if found.skew_deg is not None and abs(found.skew_deg) > _MAX_SKEW_DEG:
        return WARN, f"{text}, with the bar {abs(found.skew_deg):.0f} degrees askew; turn it parallel to the road"
    return OK, text


def _channels(
    site: Site, node: Node, sweeps: Sequence[tuple[float, int]], heard: Mapping[int, NodeSamples], hiss_side: int | None
) -> tuple[str, str]:
    """One pair cannot tell a mirrored road from the true one. It takes the user, or another node."""
    if hiss_side:
        return (OK, "the hiss came from the right end") if hiss_side < 0 else (FAIL, f"swapped, by the hiss; {_SWAP}")
    votes = _votes(site, node, sweeps, heard)
    if abs(sum(votes)) >= max(_MIN_VOTES, len(votes) / 2):
        if sum(votes) > 0:
            return OK, f"{votes.count(1)} vehicles' directions fit the next node's timing"
        return FAIL, f"swapped, by the next node's timing of {votes.count(-1)} vehicles; {_SWAP}"
    if hiss_side == 0:
        return WARN, "the hiss was not heard from either end; try again nearer, between vehicles"
    names = ", ".join(site.directions[direction < 0] for _, direction in sweeps[-_SHOWN_SWEEPS:])
    seen = f"the last vehicles went {names}; if that is wrong, {_SWAP}. " if names else ""
    return UNKNOWN, f"{seen}--hiss tests which way round the bar is"


def _votes(site: Site, node: Node, sweeps: Sequence[tuple[float, int]], heard: Mapping[int, NodeSamples]) -> list[int]:
    """For each sweep, 1 if the nearest node's nearest sighting lies on the side in time that its direction implies."""
    others = [
        each
        for each in site.nodes
        if abs(each.x_m - node.x_m) >= _MIN_APART_M and each.id in heard and heard[each.id].sightings_s
    ]
    if not others:
        return []
    other = min(others, key=lambda each: abs(each.x_m - node.x_m))
    ahead_m, votes = other.x_m - node.x_m, []
    for time_s, direction in sweeps:
        later_s = min((each - time_s for each in heard[other.id].sightings_s), key=abs)
        if abs(later_s) < abs(ahead_m) / _MIN_SPEED_M_S:
            votes.append(1 if later_s * ahead_m * direction > 0 else -1)
    return votes
