"""The radio of a head whose only node is on its own board. Wi-Fi is never started, which saves 43 kB."""

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_device.drivers.power import Clock


class NoRadio:
    deaf = False
    start_ms = 0

    def __init__(self, channel: int, clock: "Clock") -> None:
        self._clock = clock

    def off(self) -> None:
        pass

    def receive(self, wait_ms: int) -> None:
        self._clock.feed()
        time.sleep_ms(wait_ms)
