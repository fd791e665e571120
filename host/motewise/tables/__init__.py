"""The one reader for every table that users save or type. See docs/files.md."""

from motewise.tables.layout import MOST_COLUMNS
from motewise.tables.table import MOST_LINES, MOST_MB, Column, Table, read_table

__all__ = ["MOST_COLUMNS", "MOST_LINES", "MOST_MB", "Column", "Table", "read_table"]
