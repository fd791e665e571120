"""Writes a new site file, with comments and a fresh cluster key."""

import json
import os
import secrets
import zoneinfo
from pathlib import Path

from motewise.boards import board_names, load_board
from motewise.errors import MotewiseError
from motewise.sensors import SENSORS
from motewise.site import Site, wifi

_SITE = """\
# A Motewise site. Keep this file private: whoever has the key can command the cluster.

name = {name}  # tells this site from others in logs and reports
timezone = {timezone}  # for reports; a name such as Europe/Helsinki
{sensors}
key = "{key}"  # every board of this cluster gets it from `motewise flash`
channel = {channel}  # Wi-Fi channel, 1 to 11

# For every board, unless [head] or a [[node]] has its own line.
board = {board}  # {boards}, or your own .toml profile
battery_mah = {battery_mah}

[head]
ds3231 = {ds3231}  # true if a DS3231 clock is wired to it
power = {power}  # or {other_power}; on a battery, it sleeps when it can
{node}"""


def local_timezone() -> str:
    """This computer's time zone where the system names it (not on Windows), or else UTC."""
    name = os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime")
    try:
        return zoneinfo.ZoneInfo(name.rpartition("zoneinfo/")[2]).key
    except (KeyError, ValueError, OSError):
        return "UTC"


def create_site_file(site: Site, path: str | Path) -> None:
    """Write the site's main settings with a fresh key, readable by the owner only. Never replaces a file."""
    path = Path(path)
    load_board(site.board, path.parent)
    site.radio_channel()
    other_power = "mains" if site.head.power == "battery" else "battery"
    settings = site.model_dump(mode="json") | {"ds3231": site.head.ds3231, "power": site.head.power}
    settings["other_power"] = other_power
    values = {name: json.dumps(value, ensure_ascii=False) for name, value in settings.items()}
    sensors = "".join(sensor.site_template.format(**values) for sensor in site.sensors)
    shared = f"node = {site.head.node}  # the head runs on this node's board\n" if site.head.node else ""
    boards = ", ".join(board_names())
    text = _SITE.format(**values, sensors=sensors, key=secrets.token_hex(16), boards=boards, node=shared)
    for node in site.nodes:
        own = [f'board = "{node.board}"'] if node.board != site.board else []
        text += "\n".join(["", "[[node]]", f"id = {node.id}", *SENSORS[node.sensor].node_lines(node), *own, ""])
    text += wifi.TEMPLATE
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise MotewiseError(f"{path} exists, and its boards may depend on its key; name a new file") from None
    try:
        with open(descriptor, "w", encoding="utf-8") as stream:
            stream.write(text)
    except BaseException:
        path.unlink()
        raise
