"""Talking to a head over its serial port.

    with connect("/dev/ttyUSB0") as link:
        print(link.status().nodes)

Connecting waits out any reboot and boot noise, and sets the head's time.
"""

from motewise.link.messages import Description, HeadStatus, LiveRecord, NodeStatus
from motewise.link.protocol import Clock, Link, LinkLost, Port
from motewise.link.serial_port import SerialPort, connect

__all__ = [
    "Clock",
    "Description",
    "HeadStatus",
    "Link",
    "LinkLost",
    "LiveRecord",
    "NodeStatus",
    "Port",
    "SerialPort",
    "connect",
]
