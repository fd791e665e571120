"""A table's rows in blocks of a few megabytes.

`split_block` defines how rows are read. For a large file, pandas is a fast path that takes only regular blocks:
the csv module is several times slower on numbers, and importing pandas takes longer than reading a small file.
"""

import io
import warnings
from dataclasses import dataclass

import numpy as np

from motewise.tables.layout import Layout
from motewise.tables.numbers import NO_NUMBER, CellError, is_number
from motewise.tables.rows import MAX_COLUMNS, SPACES, SUMMARY, is_comment, split_rows

BLOCK_CHARS = 2_000_000
BULK_CHARS = 1_500_000  # a smaller file is split before pandas could be imported
_MAX_LINE_CHARS = 1_000_000
_MISSING_SPELLINGS = sorted(
    {transform(word) for word in NO_NUMBER for transform in (str, str.upper, str.title)} | {"NaN"}
)


@dataclass
class Block:
    text: str
    first_line: int
    lines: np.ndarray  # each row's line in the file
    columns: list[np.ndarray]  # float64 where pandas has read numbers, otherwise str objects

    def column(self, index: int) -> np.ndarray:
        return self.columns[index] if index < len(self.columns) else np.full(len(self.lines), "", object)


def read_blocks(text: str, layout: Layout, decimal: str | None) -> list[Block]:
    start = 0
    for _ in range(layout.first_line - 1):
        start = text.find("\n", start) + 1 or len(text)
    blocks = []
    line = layout.first_line
    while start < len(text):
        piece = text[start : _block_end(text, start)]
        start += len(piece)
        if len(piece) > 2 * BLOCK_CHARS + _MAX_LINE_CHARS:
            raise CellError("this row is far too long; check the line breaks", line + piece.count("\n", 0, -1))
        line_count = piece.count("\n") + (not piece.endswith("\n"))
        block = _parse_bulk(piece, line, line_count, layout, decimal) if len(text) > BULK_CHARS else None
        blocks.append(block or split_block(piece, line, layout))
        line += line_count
    return blocks


def _block_end(text: str, start: int) -> int:
    """The end of a line that is not inside a quoted cell."""
    end = text.find("\n", start + BLOCK_CHARS) + 1 or len(text)
    quotes = text.count('"', start, end) if text.find('"', start, end) >= 0 else 0  # find is far quicker
    for _ in range(100):  # past that, take the unpaired quote as literal, such as an inch sign
        if quotes % 2 == 0:
            break
        previous, end = end, text.find("\n", end) + 1 or len(text)
        quotes += text.count('"', previous, end)
    return end


def split_block(text: str, first_line: int, layout: Layout) -> Block:
    """Every cell as text. Raises CellError with a line number in place of a row."""
    lines, rows = [], []
    max_cells = len(layout.header) if layout.header else MAX_COLUMNS
    for line, row in split_rows(text, layout.separator, first_line):
        if layout.padded:
            row = list(filter(None, row))
        # Files that were joined repeat the header.
        if is_comment(row) or row == layout.header or layout.is_summary(row):
            continue
        if layout.padded and len(row) < max_cells:
            raise CellError(f"{len(row)} cells, where the other rows have {max_cells}; fill in the rest", line)
        if len(row) > max_cells:
            hint = "name every column, and put quotes around a cell that holds the separator"
            raise CellError(f"{len(row)} cells, where there can be {max_cells}; {hint}", line)
        lines.append(line)
        rows.append(row)
    width = max(map(len, rows), default=0)
    if width * len(rows) > 10 * len(text) + 100_000:
        raise CellError(
            f"one row has {width} cells and most have few; correct it", lines[rows.index(max(rows, key=len))]
        )
    seen: dict[str, str] = {}  # one copy of each repeated cell
    columns = [
        np.array([seen.setdefault(row[at], row[at]) if at < len(row) else "" for row in rows], object)
        for at in range(width)
    ]
    return Block(text, first_line, np.array(lines, np.int32), columns)


def _parse_bulk(text: str, first_line: int, line_count: int, layout: Layout, decimal: str | None) -> Block | None:
    """The same rows as `split_block`, or None if the block has anything irregular."""
    import pandas as pd

    if not layout.sample or layout.padded or "#" in text or "\\" in text:
        return None
    width = len(layout.header or max(layout.sample, key=len))
    numeric = [at for at in range(width) if decimal and _holds_numbers(layout, at)]
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if layout.separator == SPACES else layout.separator,
                names=range(width),
                index_col=False,
                dtype={at: np.float64 if at in numeric else object for at in range(width)},
                na_values=dict.fromkeys(numeric, _MISSING_SPELLINGS),  # type: ignore[arg-type]
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                decimal=decimal or ".",
            )
    except (ValueError, pd.errors.ParserWarning):
        return None
    if len(frame) != line_count:  # a cell spans lines
        return None
    columns = []
    filled = np.zeros(len(frame), bool)
    for at in range(width):
        cells = frame[at].to_numpy()
        if at in numeric:
            if np.isinf(cells).any():
                return None
            filled |= ~np.isnan(cells)
        else:
            cells = np.fromiter(map(str.strip, cells.tolist()), object, len(cells))
            if layout.header and layout.header[at] and (cells == layout.header[at]).any():
                return None
            if at in layout.value_columns[:2] or not at:
                words = {cell for cell in cells.tolist() if cell and not cell[-1].isdigit() and cell[-1] != "Z"}
                if any(is_comment([word]) or SUMMARY.fullmatch(word[:200]) for word in words):
                    return None
            filled |= cells != ""
        columns.append(cells)
    if not filled.all():
        lines = text.split("\n")
        if any(lines[row].strip(layout.separator + " \t") for row in np.flatnonzero(~filled)):
            return None  # a row of words for "missing" is still a row
        columns = [cells[filled] for cells in columns]
    return Block(text, first_line, (first_line + np.flatnonzero(filled)).astype(np.int32), columns)


def _holds_numbers(layout: Layout, index: int) -> bool:
    return all(row[index].lower() in NO_NUMBER or is_number(row[index]) for row in layout.sample if index < len(row))
