"""Runs one example, unedited, with stand-ins for the hardware and the network that its reader would have.

python run_example.py FILE [--head PORT] [--broker PORT] [--given FILE]
"""

import argparse
import runpy
import socket

MONITOR_S = 2
BROKER = ("broker.example.org", 8883)


def plug_in(port):
    """List a virtual head's pseudo-terminal as the only USB board, and end each `monitor` after MONITOR_S."""
    from serial.tools import list_ports
    from serial.tools.list_ports_common import ListPortInfo

    import motewise.monitor

    board = ListPortInfo(port, skip_link_detection=True)
    board.vid = 0x303A  # Espressif
    list_ports.comports = lambda: [board]
    monitor = motewise.monitor.monitor
    motewise.monitor.monitor = lambda *given, **options: monitor(*given, **options | {"seconds": MONITOR_S})


def resolve_only_broker(port):
    """The docs' broker is the test's own, on loopback. No other name resolves, so nothing leaves this machine."""
    lookup = socket.getaddrinfo

    def resolve(host, service, *rest, **options):
        assert port and (host, service) == BROKER, f"the example looked up {host}:{service}"
        return lookup("127.0.0.1", port, *rest, **options)

    socket.getaddrinfo = resolve


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    parser.add_argument("--head")
    parser.add_argument("--broker", type=int)
    parser.add_argument("--given", help="code that defines the names which a fragment assumes")
    arguments = parser.parse_args()
    resolve_only_broker(arguments.broker)
    if arguments.head:
        plug_in(arguments.head)
    runpy.run_path(arguments.file, runpy.run_path(arguments.given) if arguments.given else None, "__main__")
