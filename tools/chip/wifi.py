"""A head joins an emulated access point and publishes, with and without TLS, on stock MicroPython's own Wi-Fi stack.

The emulator must have an open access point, and QEMU's `user` network. That is restricted to one Mosquitto on loopback.
It is a switch site's head, since a road's does not fit this chip.
"""

import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from motewise.boards import Board, load_board
from motewise.flash import HEAD
from motewise.flash.budget import KB, Budget
from motewise.flash.bundle import Bundle
from motewise.mqtt import Broker
from motewise.mqtt.session import Session
from motewise.site import make_site
from tools.chip.emulator import Emulator, powered
from tools.chip.memory import MAX_ERROR_BYTES
from tools.mosquitto import Mosquitto

TITLES = "System heap that it holds, kB", "Budgeted", "Python's heap in use", "Budgeted", "Longest step, ms"
_BROKER = "10.0.2.100"  # as the chip sees it
_NTP_1970_S = 2_208_988_800
_CERTIFY = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{_BROKER},IP:127.0.0.1"
_LENT_BYTES = 32 * KB


class _Unrefused(Bundle):
    """With TLS, this chip runs, but lacks the room that `flash` insists on."""

    def budget(self, board: Board | None = None) -> Budget:
        budget = super().budget(board)
        lent_bytes = _LENT_BYTES * bool(budget.short_bytes)
        return replace(budget, chip=replace(budget.chip, system_free_bytes=budget.chip.system_free_bytes + lent_bytes))


def measure(emulator: Emulator, folder: Path, server: Mosquitto, network: str, has_tls: bool) -> tuple[bool, list[str]]:
    """Whether it published within its budget, and the cells under TITLES."""
    wifi, broker = {"network": network, "broker": f"mqtt://{_BROKER}", "ntp": "127.0.0.1"}, server.broker
    settings = ["allow_anonymous true"]
    if has_tls:
        key, certificate = str(folder / "key.pem"), str(folder / "cert.pem")
        command = ["openssl", *_CERTIFY.split(), "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        wifi |= {"broker": f"mqtts://{_BROKER}:1883", "broker_ca": certificate}
        broker = Broker.from_url(f"mqtts://127.0.0.1:{server.port}", {"MOTEWISE_MQTT_CA": certificate})
        settings += [f"certfile {certificate}", f"keyfile {key}"]
    server.start(*settings)
    node = {"id": 1, "sensor": "switch", "inputs": {"door": {"pin": 4}}}
    site = make_site({"key": "5a" * 16, "wifi": wifi, "node": [node]})
    bundle = _Unrefused(site, site.sensor.board_model(site, None), HEAD, load_board())
    probe = Path(__file__).with_name("wifi_probe.py").read_text()
    probe = probe.replace("NTP_S = 0", f"NTP_S = {round(time.time()) + 60 + _NTP_1970_S}")
    board = emulator.flashed_board(folder / "head", 1, bundle.files(bundle.board.arch), probe.encode())
    board.nic = f"user,model=esp32_wifi,restrict=on,guestfwd=tcp:{_BROKER}:1883-tcp:127.0.0.1:{server.port}"
    with Session(broker, "") as session, powered([board]):
        session.subscribe("motewise/logs/+/journal")
        board.wait_until(12)
        has_published = bool(session.receive(1))
    rows = [list(map(int, row)) for row in re.findall(r"PROBE (\d+) (\d+) (\d+)\n", board.console)]
    system_bytes, python_bytes = rows[0][0] - min(row[0] for row in rows), max(row[1] for row in rows)
    demand = bundle.budget().demand
    sizes = [f"{size / KB:.1f}" for size in (system_bytes, demand.network, python_bytes, demand.python)]
    fits = system_bytes <= demand.network and python_bytes <= demand.python + MAX_ERROR_BYTES
    return has_published and fits, [*sizes, str(max(row[2] for row in rows))]
