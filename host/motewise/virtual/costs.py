"""How long an ESP32 takes to compute, and to write to its flash. Modelled."""

_CYCLES_PER_INSTRUCTION = 1.5  # assumed: the interpreter branches often, and runs from flash through a cache
_INSTRUCTIONS_PER_JUMP = 700  # measured on an emulated chip: 440 in a tight loop, and 750 to 1000 in a head

BLOCK_BYTES = 4096
_PAGE_BYTES = 256
_INLINE_BYTES = 128  # littlefs keeps a file this small in its folder's block
# Assumed, as typical of a 4 MB serial NOR flash.
_ERASE_US = 45_000
_PROGRAM_US = 700


def computing_us(jumps: int, clock_mhz: int = 160) -> int:
    """For bytecode that made this many jumps, taken or not."""
    return round(jumps * _INSTRUCTIONS_PER_JUMP * _CYCLES_PER_INSTRUCTION / clock_mhz)


def commit_us(size_bytes: int, written_bytes: int) -> int:
    """For littlefs to commit the last `written_bytes` of a file. It copies a partly filled block to a fresh one."""
    if size_bytes <= _INLINE_BYTES:
        return _PROGRAM_US
    programmed_bytes = max(0, size_bytes - written_bytes) % BLOCK_BYTES + written_bytes
    blocks, pages = -(-programmed_bytes // BLOCK_BYTES), -(-programmed_bytes // _PAGE_BYTES)
    return blocks * _ERASE_US + (pages + 1) * _PROGRAM_US  # and one page of the folder
