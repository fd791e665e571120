"""Sent to the board at the start of a flash, and run there. Long jobs print dots, so that the host keeps waiting."""

# mypy: ignore-errors
# ruff: noqa: ANN

import binascii
import hashlib
import os
import sys

_chunk = memoryview(bytearray(1024))


def facts():
    import vfs

    try:
        mounts = {point: type(system).__name__ for system, point in vfs.mount()}
    except TypeError:  # too old to say, and refused for that
        mounts = {}
    implementation = sys.implementation
    chip = os.uname()[4] if hasattr(os, "uname") else sys.platform
    return chip, tuple(implementation.version[:3]), getattr(implementation, "_mpy", 0), mounts.get("/")


def free_blocks():
    stat = os.statvfs("/")
    return stat[3], stat[0]


def _chunks(path):
    with open(path, "rb") as stream:
        while size := stream.readinto(_chunk):
            yield _chunk[:size]
    print(".")


def digest(path):
    summary = hashlib.sha256()
    for chunk in _chunks(path):
        summary.update(chunk)
    return binascii.hexlify(summary.digest()[:8]).decode()


def _entries(folder):
    try:
        return [(folder + "/" + entry[0], entry[1] == 0x4000) for entry in os.ilistdir(folder)]
    except OSError:
        return []


def digests(folder):
    found = {}
    for path, is_folder in _entries(folder):
        found.update(digests(path) if is_folder else {path: digest(path)})
    return found


def prune(folder, keep=()):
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
        pass


def make_folder(path):
    try:
        os.stat(path)
    except OSError:
        make_folder(path.rsplit("/", 1)[0] or "/")
        os.mkdir(path)


def create(path):
    make_folder(path.rsplit("/", 1)[0])
    return open(path, "wb")


def put(stream, text):
    stream.write(binascii.a2b_base64(text))


def copy(source, target):
    with create(target) as stream:
        for chunk in _chunks(source):
            stream.write(chunk)


def back_up(draft):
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


def identity(slot):
    """The site's name and the node's id, without the key that lies beside them."""
    import json

    try:
        with open(slot + "/config.json") as stream:
            config = json.load(stream)
    except (OSError, ValueError):
        config = {}
    return config.get("site"), config.get("id")
