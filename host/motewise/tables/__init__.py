"""The one reader for every table that users save or type. See docs/files.md."""

from motewise.tables.rows import MAX_COLUMNS
from motewise.tables.table import MAX_LINES, MAX_MB, Column, Table, read_table

__all__ = ["MAX_COLUMNS", "MAX_LINES", "MAX_MB", "Column", "Table", "read_table"]
