"""The one reader for every table that users save or type. See docs/files.md."""

from motewise.tables.blocks import MOST_COLUMNS
from motewise.tables.table import MOST_MB, Column, Table, read_table

__all__ = ["MOST_COLUMNS", "MOST_MB", "Column", "Table", "read_table"]
