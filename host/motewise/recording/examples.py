"""Labelled band levels: what every part of a road model trains on."""

from dataclasses import dataclass, replace

import numpy as np

from motewise.recording import Label
from motewise.site import Site

_TYPICAL_SPEED_M_S = 45 / 3.6


@dataclass(frozen=True)
class Example:
    """`levels` has int16[slices, bands] for each node with a file; a slice not heard is all -1."""

    site: Site
    labels: list[Label]
    levels: dict[int, np.ndarray]

    @property
    def slices(self) -> int:
        return len(next(iter(self.levels.values())))

    def part(self, first: int, last: int, slice_s: float) -> "Example":
        """Slices first..last as an example of their own. Labels that cross an end keep their whole length."""
        start_s, end_s = first * slice_s, last * slice_s
        labels = [
            Label(label.start_s - start_s, label.end_s - start_s, label.name)
            for label in self.labels
            if label.end_s >= start_s and label.start_s < end_s
        ]
        return replace(self, labels=labels, levels={node: rows[first:last] for node, rows in self.levels.items()})


def zone_counts(site: Site, labels: list[Label], classes: list[str], times_s: np.ndarray) -> np.ndarray:
    """Vehicles in the zone, [time, class]. A point label is taken to cross at a usual town speed."""
    half_s = (site.zone_m[1] - site.zone_m[0]) / _TYPICAL_SPEED_M_S / 2
    counts = np.zeros((len(times_s), len(classes)), np.int16)
    for label in labels:
        margin_s = half_s if label.is_point else 0
        first, last = np.searchsorted(times_s, [label.start_s - margin_s, label.end_s + margin_s])
        counts[first:last, classes.index(label.name) if label.name in classes else 0] += 1
    return counts
