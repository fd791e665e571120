"""A map of the sensors and the sources found."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from motewise._common.figures import check_figure_path, save_figure
from motewise.locate.field import Field

if TYPE_CHECKING:
    from motewise.locate.finder import Source

_MAX_ELLIPSES = 40
_MAX_NAMES = 40
_CHI2_95 = 5.99  # the 95% point of χ² with two degrees of freedom


def draw_map(field: Field, sources: Sequence["Source"], path: str | Path) -> None:
    """Draw every source, coloured by its row, and the 95% region of an even selection of them."""
    check_figure_path(path, "map")
    from matplotlib.figure import Figure
    from matplotlib.patches import Ellipse

    figure = Figure(figsize=(8, 6.5), layout="constrained")
    axes = figure.subplots()
    for source in sources[:: len(sources) // _MAX_ELLIPSES + 1]:
        xy = source.correlation * source.sd_x * source.sd_y
        variances, directions = np.linalg.eigh([[source.sd_x**2, xy], [xy, source.sd_y**2]])
        width, height = 2 * np.sqrt(_CHI2_95 * np.maximum(variances, 0))
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        axes.add_patch(Ellipse((source.x, source.y), width, height, angle=angle, fill=False, color="0.7", lw=0.6))
    if sources:
        rows, x_m, y_m = np.array([source[:3] for source in sources]).T
        dots = axes.scatter(x_m, y_m, c=rows, s=14, zorder=2, rasterized=len(rows) > 5000, label="source, 95% region")
        if np.ptp(rows):
            figure.colorbar(dots, label="row", shrink=0.7)
    axes.plot(*field.sensors.places_m.T, "^", color="crimson", label="sensor")
    if len(field.sensors.names) <= _MAX_NAMES:
        for place_m, name in dict(zip(map(tuple, field.sensors.places_m), field.sensors.names, strict=True)).items():
            axes.annotate(name[:30], place_m, (4, 4), textcoords="offset points", fontsize=6, parse_math=False)
    corners_m = np.vstack([np.reshape(field.grid.area, (2, 2)), field.sensors.places_m])
    low, high = corners_m.min(axis=0) - field.grid.cell_m, corners_m.max(axis=0) + field.grid.cell_m
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="x (m)", ylabel="y (m)", aspect="equal")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    save_figure(figure, path)
