"""Waiting for a socket, with a time limit."""

from motewise_core.ticks import ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any, Protocol, TypeAlias, TypeVar

    from motewise_core.radio.service import Clock

    T = TypeVar("T")
    Waiting: TypeAlias = Generator[bool, None, T]

    class Stream(Protocol):
        """A socket that does not block: None means not yet. A datagram socket moves one datagram in each call."""

        def read(self, size: int) -> bytes | None: ...

        def write(self, data: Any) -> int | None: ...

        def close(self) -> None: ...

    class Network(Protocol):
        def name_server(self) -> str: ...

        def ask(self, address: str, port: int, datagram: bytes) -> Stream:
            """Send it, and return the socket at which answers will arrive."""

        def connect(self, address: str, port: int) -> Stream:
            """To the broker, with TLS if that is set up."""

        def hang_up(self) -> None:
            """Close any connection, also after a `connect` that raised."""

        def set_clock(self, fields: tuple[int, ...]) -> None:
            """From `utc_fields`. A certificate's dates are checked against it."""


_ETIMEDOUT = const(116)
_HURRY_MS = const(2000)  # an answer that takes longer is looked for less often


def wait(clock: "Clock", poll: "Callable[[], T | None]", limit_ms: int) -> "Waiting[T]":
    """For a result other than None. It yields at least once, so that no turn does much."""
    began_ms, waited_ms = clock.now_ms(), 0
    while waited_ms <= limit_ms:
        yield waited_ms < _HURRY_MS
        result = poll()
        if result is not None:
            return result
        waited_ms = ticks_diff(clock.now_ms(), began_ms)
    raise OSError(_ETIMEDOUT)


def pause(clock: "Clock", duration_ms: int) -> "Waiting[None]":
    began_ms = clock.now_ms()
    while ticks_diff(clock.now_ms(), began_ms) < duration_ms:
        yield False
