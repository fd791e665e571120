"""One question in a datagram: a host's address by DNS or multicast DNS, and the time by NTP."""

import struct

from motewise_core.publishing.waiting import wait
from motewise_core.ticks import ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.publishing.waiting import Network, Waiting
    from motewise_core.radio.service import Clock

_ANSWER_MS = const(5000)
_MAX_BYTES = const(512)
_MDNS_ADDRESS = "224.0.0.251"  # asked from another port than 5353, a responder answers as a DNS server does
_ADDRESS_TYPE = const(1)
_NTP_BYTES = const(48)
_NTP_1970_S = 2_208_988_800
_YEAR_2025_S = 1_735_689_600
_PLAUSIBLE_S = 75 * 365 * 86_400  # from then; a DS3231's calendar ends with 2099


def _ask(
    network: "Network", clock: "Clock", address: str, port: int, question: bytes, echo: bytes, echo_at: int
) -> "Waiting[bytes]":
    """The first answer that repeats `echo`."""
    stream = network.ask(address, port, question)

    def poll() -> "bytes | None":
        answer = stream.read(_MAX_BYTES)
        return answer if answer and answer[echo_at : echo_at + len(echo)] == echo else None

    try:
        return (yield from wait(clock, poll, _ANSWER_MS))
    finally:
        stream.close()


def resolve(network: "Network", clock: "Clock", host: str, nonce: bytes) -> "Waiting[str]":
    """An IPv4 address. Raises OSError, ValueError or IndexError if there is none."""
    labels = host.split(".")
    if len(labels) == 4 and all(label.isdigit() for label in labels):
        return host
    is_local = labels[-1] == "local"
    question = nonce[:2] + struct.pack(">5H", 0 if is_local else 0x100, 1, 0, 0, 0)  # 0x100 asks for recursion
    question += b"".join(bytes((len(label),)) + label.encode() for label in labels) + b"\0\0\1\0\1"
    server, port = (_MDNS_ADDRESS, 5353) if is_local else (network.name_server(), 53)
    answer = yield from _ask(network, clock, server, port, question, nonce[:2], 0)
    at = 12
    for _ in range(answer[5]):
        at = _after_name(answer, at) + 4
    for _ in range(answer[7]):  # any aliases come first
        at = _after_name(answer, at) + 10
        size = answer[at - 2] << 8 | answer[at - 1]
        if answer[at - 10] << 8 | answer[at - 9] == _ADDRESS_TYPE and size == 4 <= len(answer) - at:
            return ".".join(map(str, answer[at : at + 4]))
        at += size
    raise ValueError("no such host")


def _after_name(message: bytes, at: int) -> int:
    while 0 < message[at] < 0xC0:
        at += message[at] + 1
    return at + (2 if message[at] else 1)  # a pointer, or the root


def ask_time(network: "Network", clock: "Clock", address: str, nonce: bytes) -> "Waiting[tuple[int, int, int]]":
    """The ticks at which it asked, the UTC then, and the most by which that is out, in ms. `nonce` is 8 bytes."""
    asked_ms = clock.now_ms()
    answer = yield from _ask(network, clock, address, 123, b"\x23" + bytes(39) + nonce, nonce, 24)
    half_ms = ticks_diff(clock.now_ms(), asked_ms) >> 1
    if len(answer) < _NTP_BYTES or answer[0] >> 6 == 3 or answer[0] & 7 != 4 or not 0 < answer[1] < 16:
        raise ValueError("the server has no time")
    delay_q16, dispersion_q16 = struct.unpack_from(">II", answer, 4)  # between it and its own source
    seconds, fraction_q16 = struct.unpack_from(">IH", answer, 40)
    since_2025_s = (seconds - _NTP_1970_S - _YEAR_2025_S) & 0xFFFFFFFF  # NTP's seconds wrap in 2036
    error_ms = half_ms + 1 + (((delay_q16 >> 1) + dispersion_q16) * 1000 >> 16)
    if since_2025_s > _PLAUSIBLE_S or error_ms > 0xFFFF:
        raise ValueError("the server has no time")
    return asked_ms, 1000 * (_YEAR_2025_S + since_2025_s) + (fraction_q16 * 1000 >> 16) - half_ms, error_ms
