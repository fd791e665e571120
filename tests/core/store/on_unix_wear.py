"""MicroPython: the real journal on real littlefs, counting the erases of each block over one day."""

import random
import sys

import vfs

from motewise_core.store.journal import Journal
from motewise_device.drivers.segments import Segments

BLOCK_BYTES, BLOCKS = 4096, 512
FIRMWARE_BYTES = 240_000
CHECKPOINT_MS = 5120  # ten epochs
memory = memoryview(bytearray(BLOCK_BYTES * BLOCKS))
erases = [0] * BLOCKS


class Flash:
    def readblocks(self, block, buffer, offset=0):
        at = block * BLOCK_BYTES + offset
        buffer[:] = memory[at : at + len(buffer)]

    def writeblocks(self, block, buffer, offset=0):
        at = block * BLOCK_BYTES + offset
        memory[at : at + len(buffer)] = buffer

    def ioctl(self, operation, block):
        if operation == 6:
            erases[block] += 1
            self.writeblocks(block, b"\xff" * BLOCK_BYTES)
        return {4: BLOCKS, 5: BLOCK_BYTES}.get(operation, 0)


per_day, nodes = map(int, sys.argv[1:])
random.seed(1)
vfs.VfsLfs2.mkfs(Flash())
vfs.mount(vfs.VfsLfs2(Flash()), "/flash")
with open("/flash/firmware", "wb") as stream:
    stream.write(bytes(FIRMWARE_BYTES))
journal = Journal(Segments("/flash/journal"), bytes(100), bytes(8 + 9 * nodes), 0)
journal.state = bytes(200 + 45 * nodes)  # mostly what the tracker has learned
for step in range(86_400_000 // CHECKPOINT_MS):
    now_ms = step * CHECKPOINT_MS
    is_due = journal.advance(now_ms)
    if random.random() < per_day * CHECKPOINT_MS / 86_400_000:
        journal.add(90, now_ms, bytes(3))
    journal.save()
    if is_due:
        journal.sync()
print(sum(erases), sum(count > 2 for count in erases))
