"""Saves a matplotlib figure in the format that its file name gives."""

from pathlib import Path
from typing import TYPE_CHECKING

from motewise._common import kinds
from motewise._common.output import refuse_overwrite, whole_file
from motewise.errors import MotewiseError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg", ".pdf")


def check_figure_path(path: str | Path, kind: str, *inputs: str | Path) -> None:
    """`kind` is what the message calls the figure, such as "map"."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise MotewiseError(f"{path}: a {kind}'s name ends in {', '.join(_SUFFIXES)}; rename it")
    refuse_overwrite(path, *inputs, kind=kinds.FIGURE)


def save_figure(figure: "Figure", path: str | Path) -> None:
    with whole_file(path, kinds.FIGURE) as draft:
        figure.savefig(draft, dpi=110)
