"""The journal's numbered files, in one folder."""

import os


class Segments:
    """A journal `Store`. On littlefs an append is whole or absent once the file is closed."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        try:
            os.mkdir(folder)
        except OSError:  # it is there already, or appends will fail and say so
            pass

    def _path(self, segment: int) -> str:
        return "%s/%d" % (self._folder, segment)

    def span(self) -> "tuple[int, int]":
        try:
            numbers = [int(name) for name in os.listdir(self._folder) if name.isdigit()]
        except OSError:
            numbers = []
        return (min(numbers), max(numbers)) if numbers else (0, 0)

    def size(self, segment: int) -> int:
        try:
            return os.stat(self._path(segment))[6]
        except OSError:
            return 0

    def read(self, segment: int, offset: int, size: int) -> bytes:
        try:
            with open(self._path(segment), "rb") as stream:
                stream.seek(offset)
                return stream.read(size)
        except OSError:
            return b""

    def append(self, segment: int, data: bytes) -> None:
        with open(self._path(segment), "ab") as stream:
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
