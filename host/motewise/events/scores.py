"""How well a method names held-out uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: np.ndarray  # [true, named]

    @classmethod
    def of(cls, classes: Sequence[str], truth: np.ndarray, named: np.ndarray) -> "Confusion":
        size = len(classes)
        return cls(list(classes), np.bincount(truth * size + named, minlength=size * size).reshape(size, size))

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.counts) / self.counts.sum())

    @property
    def f1(self) -> np.ndarray:
        """Of each class; NaN for one that neither occurs nor is named."""
        both = self.counts.sum(axis=0) + self.counts.sum(axis=1)
        return 2 * np.diag(self.counts) / np.where(both > 0, both, np.nan)

    @property
    def macro_f1(self) -> float:
        return float(np.nanmean(self.f1))

    def merged(self, name: str, members: Sequence[str]) -> "Confusion":
        """The same answers, with `members` counted as one class."""
        renamed = [name if each in members else each for each in self.classes]
        classes = list(dict.fromkeys(renamed))
        joining = np.eye(len(classes), dtype=int)[[classes.index(each) for each in renamed]]
        return Confusion(classes, joining.T @ self.counts @ joining)

    def __str__(self) -> str:
        side = max(map(len, self.classes)) + 4
        width = len(str(self.counts.max())) + 2
        lines = [" " * side + "".join(f"{at + 1:>{width + 1}}" for at in range(len(self.classes))) + "    F1"]
        for at, (name, row, f1) in enumerate(zip(self.classes, self.counts, self.f1, strict=True)):
            cells = "".join(f"{count:>{width + 1}}" for count in row)
            lines.append(f"{at + 1:>2} {name:{side - 3}}{cells}{'' if np.isnan(f1) else f'{f1:6.2f}'}")
        return "\n".join(lines)
