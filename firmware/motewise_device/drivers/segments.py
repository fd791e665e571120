"""The journal's numbered files, in one folder."""

import os

_TAIL = "tail"


class Segments:
    """A journal `Store`. On littlefs a write is whole or absent once the file is closed."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        try:
            os.mkdir(folder)
        except OSError:  # it is there already, or appends will fail and say so
            pass

    def _path(self, segment: "int | str") -> str:
        return "%s/%s" % (self._folder, segment)

    def span(self, above: int = -1) -> "tuple[int, int]":
        try:
            numbers = [int(name) for name in os.listdir(self._folder) if name.isdigit() and int(name) > above]
        except OSError:
            numbers = []
        return (min(numbers), max(numbers)) if numbers else (0, 0)

    def size(self, segment: "int | str") -> int:
        try:
            return os.stat(self._path(segment))[6]
        except OSError:
            return 0

    def read(self, segment: "int | str", offset: int, size: int) -> bytes:
        try:
            with open(self._path(segment), "rb") as stream:
                stream.seek(offset)
                return stream.read(size)
        except OSError:
            return b""

    def append(self, segment: int, data: bytes) -> None:
        self._write(segment, "ab", data)

    def read_tail(self) -> bytes:
        return self.read(_TAIL, 0, self.size(_TAIL))

    def write_tail(self, data: bytes) -> None:
        self._write(_TAIL, "wb", data)

    def _write(self, segment: "int | str", mode: str, data: bytes) -> None:
        with open(self._path(segment), mode) as stream:
            if stream.write(data) != len(data):
                raise OSError(28)

    def remove(self, segment: int) -> None:
        try:
            os.remove(self._path(segment))
        except OSError:
            pass

    def free_kb(self) -> int:
        try:
            facts = os.statvfs(self._folder)
        except OSError:
            return 0
        return facts[1] * facts[4] >> 10
