"""Runs on the unix port: a board whose files are on real littlefs, and which imagines a power cut at every write.

It runs length-prefixed commands from its input. `outcomes` counts what each cut would have left to boot from.
"""

import os
import sys
from binascii import crc32

import vfs

BLOCK_BYTES, BLOCKS = 4096, 160
memory = memoryview(bytearray(b"\xff" * (BLOCK_BYTES * BLOCKS)))
outcomes = {}


class Flash:
    def readblocks(self, block, buffer, offset=0):
        at = block * BLOCK_BYTES + offset
        buffer[:] = memory[at : at + len(buffer)]

    def writeblocks(self, block, buffer, offset=0):
        at = block * BLOCK_BYTES + offset
        for size in (len(buffer) // 2, len(buffer)):  # torn, then whole
            memory[at : at + size] = buffer[:size]
            cut()

    def ioctl(self, operation, block):
        if operation == 6:
            self.writeblocks(block, b"\xff" * BLOCK_BYTES)
        return {4: BLOCKS, 5: BLOCK_BYTES}.get(operation, 0)


def checksums(system, path):
    if system.stat(path)[0] & 0x4000:
        return [found for entry in system.ilistdir(path) for found in checksums(system, path + "/" + entry[0])]
    with system.open(path, "rb") as stream:
        return [(path, crc32(stream.read()))]


def cut():
    if not mounted:
        return
    system = vfs.VfsLfs2(Flash(), readsize=1024)
    with system.open("/main.py", "rb") as stream:
        script = stream.read()
    paths = ["/main.py", "/notes.txt"] + [slot for slot in ("/motewise/a", "/motewise/b") if slot.encode() in script]
    outcome = tuple(sorted(found for path in paths for found in checksums(system, path)))
    outcomes[outcome] = outcomes.get(outcome, 0) + 1


mounted = False
vfs.VfsLfs2.mkfs(Flash())
vfs.umount("/")
vfs.mount(vfs.VfsLfs2(Flash()), "/")
os.chdir("/")
for name in ("main.py", "notes.txt"):
    with open(name, "w") as stream:
        stream.write("# mine")
mounted = True
names = {"outcomes": outcomes}
while size := sys.stdin.readline():
    exec(sys.stdin.read(int(size)), names)
    print("\x04")
