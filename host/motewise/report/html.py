"""Common to all pages: auto-escaping templates, and embedded images."""

import base64
import functools
import io
from collections.abc import Sequence

import jinja2
import numpy as np

from motewise.report import formatting
from motewise.report.clock import duration


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("motewise.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=formatting.number, percent=formatting.percent, duration=duration, at=lambda x: f"{x:.5g}%"
    )
    return templates


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(formatting=formatting, **values)


def ramp(colours: Sequence[str], steps: int = 256) -> np.ndarray:
    """uint8[steps, 3], blending through colours such as #22577a."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    places = np.linspace(0, len(stops) - 1, steps)
    return np.column_stack([np.interp(places, range(len(stops)), channel) for channel in stops.T]).astype(np.uint8)


def picture(pixels: np.ndarray, palette: np.ndarray | None = None) -> str:
    """RGBA rows, or rows of indices into `palette`, as a PNG data URI."""
    from PIL import Image

    image, file = Image.fromarray(np.ascontiguousarray(pixels)), io.BytesIO()
    if palette is not None:
        image.putpalette(palette.tobytes())
    image.save(file, "png")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
