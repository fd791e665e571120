"""Classification metrics, all from one confusion matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: np.ndarray  # [true, predicted]

    @classmethod
    def of(cls, classes: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> "Confusion":
        """From indices into `classes`."""
        size = len(classes)
        return cls(list(classes), np.bincount(truth * size + predicted, minlength=size * size).reshape(size, size))

    @classmethod
    def of_pairs(cls, pairs: Mapping[tuple[str, str], int]) -> "Confusion":
        """From the count of each (true, predicted) pair of names. The classes are sorted."""
        classes = sorted({name for pair in pairs for name in pair})
        counts = np.array([pairs.get((true, predicted), 0) for true in classes for predicted in classes], int)
        return cls(classes, counts.reshape(len(classes), len(classes)))

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.counts) / max(self.counts.sum(), 1))

    @property
    def precision(self) -> np.ndarray:
        """Of each class; 0 for one that is never predicted."""
        return np.diag(self.counts) / np.maximum(self.counts.sum(axis=0), 1)

    @property
    def recall(self) -> np.ndarray:
        """Of each class; 0 for one that never occurs."""
        return np.diag(self.counts) / np.maximum(self.counts.sum(axis=1), 1)

    @property
    def f1(self) -> np.ndarray:
        """Of each class; NaN for one that neither occurs nor is predicted."""
        both = self.counts.sum(axis=0) + self.counts.sum(axis=1)
        return 2 * np.diag(self.counts) / np.where(both > 0, both, np.nan)

    @property
    def macro_f1(self) -> float:
        return float(np.nanmean(self.f1))

    def merged(self, name: str, members: Sequence[str]) -> "Confusion":
        """The same predictions, with `members` counted as one class."""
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


def macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean F1 of the classes that occur in either array. Labels may be numbers or strings."""
    classes, codes = np.unique(np.concatenate([truth, predicted]), return_inverse=True)
    return Confusion.of(list(map(str, classes)), *codes.reshape(2, -1)).macro_f1
