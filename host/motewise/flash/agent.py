"""Sent to the board at the start of a flash, and run there. Long jobs print dots, so that the host keeps waiting."""

import binascii
import hashlib
import io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

os: "Any" = __import__("os")  # MicroPython's, which differs from the host's
_chunk = memoryview(bytearray(1024))


def facts() -> tuple:
    try:
        import vfs

        mounts = {point: type(system).__name__ for system, point in vfs.mount()}
    except (ImportError, TypeError):  # too old to say, and refused for that
        mounts = {}
    implementation = sys.implementation
    chip = os.uname()[4] if hasattr(os, "uname") else sys.platform
    return chip, tuple(implementation.version[:3]), getattr(implementation, "_mpy", 0), mounts.get("/")


def free_blocks() -> tuple:
    stat = os.statvfs("/")
    return stat[3], stat[0]


def _chunks(path: str) -> "Any":
    with open(path, "rb") as stream:
        while size := stream.readinto(_chunk):
            yield _chunk[:size]
    print(".")


def digest(path: str) -> str:
    summary = hashlib.sha256()
    for chunk in _chunks(path):
        summary.update(chunk)
    return binascii.hexlify(summary.digest()[:8]).decode()


def block_digests(path: str) -> str:
    try:
        return " ".join(binascii.hexlify(hashlib.sha256(chunk).digest()[:5]).decode() for chunk in _chunks(path))
    except OSError:  # there is no such file
        return ""


def _entries(folder: str) -> list:
    try:
        return [(folder + "/" + entry[0], entry[1] == 0x4000) for entry in os.ilistdir(folder)]
    except OSError:
        return []


def digests(folder: str) -> dict:
    found: dict = {}
    for path, is_folder in _entries(folder):
        found.update(digests(path) if is_folder else {path: digest(path)})
    return found


def matching(slot: str, wanted: list) -> tuple:
    """The indices of those names and digests that a slot has, and the number of its files. Short, for the radio."""
    found = digests(slot)
    return [at for at, (name, summary) in enumerate(wanted) if found.get(slot + "/" + name) == summary], len(found)


def prune(folder: str, keep: "Any" = ()) -> None:
    """Remove all but the files in `keep`, and the folders that this leaves empty."""
    for path, is_folder in _entries(folder):
        if is_folder:
            prune(path, keep)
        elif path not in keep:
            os.remove(path)
            print(".")
    try:
        os.rmdir(folder)
    except OSError:
        return  # not empty, or never there


def make_folder(path: str) -> None:
    try:
        os.stat(path)
    except OSError:
        make_folder(path.rsplit("/", 1)[0] or "/")
        os.mkdir(path)


def create(path: str) -> "Any":
    make_folder(path.rsplit("/", 1)[0])
    return open(path, "wb")


def put(stream: "Any", text: bytes) -> None:
    import deflate  # only now: a MicroPython too old to have it must still give its `facts`

    stream.write(deflate.DeflateIO(io.BytesIO(binascii.a2b_base64(text)), deflate.RAW, 12).read())


def reuse(stream: "Any", source: str, block: int) -> None:
    with open(source, "rb") as old:
        old.seek(block * len(_chunk))
        stream.write(_chunk[: old.readinto(_chunk)])


def copy(source: str, target: str) -> None:
    with create(target) as stream:
        for chunk in _chunks(source):
            stream.write(chunk)


def discard(*paths: str) -> None:
    for path in paths:
        try:
            os.remove(path)
        except OSError:
            continue


def back_up(draft: str) -> str:
    """Keep `main.py` under a name that is free or already holds the same, and return that."""
    name, number, wanted = "main.py.bak", 1, digest("/main.py")
    while name in os.listdir("/"):
        if digest("/" + name) == wanted:
            return name
        number += 1
        name = "main.py.bak" + str(number)
    copy("/main.py", draft)
    if digest(draft) != wanted:
        raise OSError("the copy of main.py is wrong")
    os.rename(draft, "/" + name)
    return name


def settings(slot: str, *names: str) -> list:
    import json

    try:
        with open(slot + "/config.json") as stream:
            config = json.load(stream)
    except (OSError, ValueError):
        config = {}
    return [config.get(name) for name in names]
