"""Bad serial lines, for any interpreter."""

import random

BANNER = b"ets Jul 29 2019 12:21:46\r\nrst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\r\n"
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="


def noise(size):
    return bytes(random.getrandbits(8) for _ in range(size))


def mutated(line):
    at = random.randrange(len(line))
    other = (noise(1), bytes([random.choice(_ALPHABET)]), b"#", b"\n")[random.randrange(4)]
    ways = (line[:at] + other + line[at + 1 :], line[:at] + other + line[at:], line[:at] + line[at + 1 :], line[:at])
    return ways[random.randrange(4)].rstrip(b"\n") + b"\n"


def bad_line(history):
    """Random, or one of `history` replayed, mutated or spliced."""
    way, old = random.randrange(8), random.choice(history)
    if way == 0:
        return noise(random.randrange(24)) + b"\n"
    if way == 1:
        return b"#" + bytes(random.choice(_ALPHABET) for _ in range(random.randrange(40))) + b"\n"
    if way == 2:
        return old[: random.randrange(len(old))] + random.choice([BANNER, random.choice(history)[5:]])
    return old if way < 5 else mutated(old)
