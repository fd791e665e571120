"""A head joins an emulated access point and publishes, with and without TLS, on stock MicroPython's own Wi-Fi stack.

    python -m tools.chip.wifi QEMU ESP32_GENERIC.bin --roms FOLDER [--network NAME]

The emulator must have an open access point, and QEMU's `user` network. That is restricted to one Mosquitto on loopback.
It is a switch site's head, since a road's does not fit this chip. It exits 1 if more is used than the budget says.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from motewise.boards import Board, load_board
from motewise.flash import HEAD
from motewise.flash.budget import KB, Budget
from motewise.flash.bundle import Bundle
from motewise.flash.slots import DATA_FOLDER, SLOTS, main_script
from motewise.mqtt import Broker
from motewise.mqtt.session import Session
from motewise.site import make_site
from tools.chip.emulator import Emulator, powered
from tools.chip.memory import MAX_ERROR_BYTES
from tools.mosquitto import Mosquitto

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


def measure(emulator: Emulator, folder: Path, server: Mosquitto, network: str, has_tls: bool) -> bool:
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
    files = {f"{SLOTS[0]}/{path}": content for path, content in bundle.files(bundle.board.arch).items()}
    files |= {"/main.py": main_script(SLOTS[0]), f"{DATA_FOLDER}/boots": b"0"}
    files["/boot.py"] = probe.replace("NTP_S = 0", f"NTP_S = {round(time.time()) + 60 + _NTP_1970_S}").encode()
    board = emulator.new_board(folder / "head", 1, files)
    board.nic = f"user,model=esp32_wifi,restrict=on,guestfwd=tcp:{_BROKER}:1883-tcp:127.0.0.1:{server.port}"
    with Session(broker, "") as session, powered([board]):
        session.subscribe("motewise/logs/+/journal")
        board.wait_until(12)
        has_published = bool(session.receive(1))
    rows = [list(map(int, row)) for row in re.findall(r"PROBE (\d+) (\d+) (\d+)\n", board.console)]
    system_bytes, python_bytes = rows[0][0] - min(row[0] for row in rows), max(row[1] for row in rows)
    demand = bundle.budget().demand
    print(
        f"{'TLS' if has_tls else 'Plain'}: {'published' if has_published else 'DID NOT PUBLISH'};",
        f"the connection holds {system_bytes / KB:.1f} kB of the system heap (budget {demand.network / KB:.1f});",
        f"Python used {python_bytes / KB:.1f} kB (budget {demand.python / KB:.1f});",
        f"longest step {max(row[2] for row in rows)} ms",
    )
    return has_published and system_bytes <= demand.network and python_bytes <= demand.python + MAX_ERROR_BYTES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qemu", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--roms", type=Path, required=True)
    parser.add_argument("--network", default="Espressif")
    arguments = parser.parse_args()
    emulator = Emulator(arguments.qemu.resolve(), arguments.roms.resolve(), arguments.image)
    passed = []
    for has_tls in False, True:
        with tempfile.TemporaryDirectory() as scratch, Mosquitto.installed(Path(scratch)) as server:
            passed.append(measure(emulator, Path(scratch), server, arguments.network, has_tls))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
