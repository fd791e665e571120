"""Reads a user's text file, within a size limit."""

import json
import re
from pathlib import Path
from typing import Any

from motewise.errors import MotewiseError


def read_text(path: Path, max_mb: int) -> str:
    """The text of a UTF-8 file, with every line ending in a line feed."""
    max_bytes = max_mb * 1_000_000
    too_large = MotewiseError(f"{path} is larger than the limit of {max_mb} MB; check the name, or split the file")
    not_text = MotewiseError(f"{path} is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')")
    if path.is_dir():
        raise MotewiseError(f"{path} is a folder; name a file")
    try:
        if path.stat().st_size > max_bytes:
            raise too_large
        text = ""
        with path.open(encoding="utf-8-sig") as stream:
            while len(text) <= max_bytes and (piece := stream.read(1 << 24)):  # a pipe does not tell its size
                text += piece
    except FileNotFoundError:
        raise MotewiseError(f"{path}: no such file; check the name") from None
    except UnicodeDecodeError:
        raise not_text from None
    if len(text) > max_bytes:
        raise too_large
    if "\0" in text:
        raise not_text
    return text


def toml_value(value: Any) -> str:
    """TOML writes all but a table as JSON does."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else toml_value(key) for key in value)
    return (
        "{ " + ", ".join(f"{key} = {toml_value(item)}" for key, item in zip(keys, value.values(), strict=True)) + " }"
    )
