"""Common to all pages: auto-escaping templates, and embedded images."""

import base64
import functools
import io
from collections.abc import Sequence
from typing import NamedTuple

import jinja2
import numpy as np

from motewise.report import tables
from motewise.report.clock import duration

_PHONE_CHARACTERS = 52  # across a table
_PAGE_CHARACTERS = 120
_MAX_PARTS = 6  # the style sheet orders so many


class Fit(NamedTuple):
    """A phone shows a wide table in parts, one under another, each with the rows' labels."""

    across: int  # columns of figures in a part; 0 if the table fits whole
    label_characters: int
    breaks: list[int]  # the figures that start a further part
    wide: bool  # even on paper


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
        number=lambda value, places=0: tables.number(value, places).text,
        duration=duration,
        at=lambda x: f"{x:.5g}%",
        css_string=_css_string,
        fit=_fit,
    )
    return templates


def _css_string(text: str) -> str:
    """For use between quotes in a style sheet. Nothing is left that CSS or HTML could act on."""
    return "".join(letter if letter.isalnum() else f"\\{ord(letter):06x}" for letter in text)


def _fit(table: tables.Table) -> Fit:
    widths = []
    for at, title in enumerate(table.header):
        longest = max((len(row.cells[at].text) for row in table.rows), default=0)
        word = min(10, max(map(len, title.text.split()), default=0))
        widths.append(
            1 + max(word, min(longest, 16 if longest > 20 else 10) if not at or "text" in title.state else longest)
        )
    figures = [width for width, title in zip(widths[1:], table.header[1:], strict=True) if "text" not in title.state]
    if sum(widths) <= _PHONE_CHARACTERS or not figures:
        return Fit(0, 0, [], False)
    for parts in range(1, _MAX_PARTS + 1):
        across = -(-len(figures) // parts)
        if widths[0] + sum(max(figures[column::across]) for column in range(across)) <= _PHONE_CHARACTERS:
            break
    return Fit(across, widths[0], list(range(across, len(figures), across)), sum(widths) > _PAGE_CHARACTERS)


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(**values)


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
