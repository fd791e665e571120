"""What a head on Wi-Fi is given, beside what any head is. All that never changes is worked out here, on the host."""

import base64
import json
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from motewise._common.textfile import read_text
from motewise.errors import MotewiseError
from motewise.site import Site
from motewise_core.model import Model

if TYPE_CHECKING:
    from motewise.log import SiteInfo
    from motewise.mqtt import Broker
    from motewise.site.wifi import Wifi

_PROGRAM = "motewise_device.programs.wifi:WifiHead"
_ZONE_YEARS = 10
_MAX_AUTHORITIES = 3
# Of the system heap: what `python -m tools.chip.wifi` measures, and more for segments in flight and for a handshake.
_NETWORK_BYTES, _TLS_BYTES = 12 * 1024, 34 * 1024
_WORKING_BYTES = 3000  # of Python's heap: the station, the sockets, and the generators that wait


@dataclass(frozen=True)
class WifiPart:
    """Empty for any other board."""

    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    objects: list[object] = field(default_factory=list, repr=False)  # for the memory budget
    system_bytes: int = 0


def wifi_part(site: Site, model: Model, site_folder: Path | None) -> WifiPart:
    wifi = site.wifi
    if wifi is None:
        return WifiPart()
    from motewise.log import SiteInfo

    broker, info = _broker(wifi), SiteInfo.of(site, model.meta.get("classes"))
    files, tls = _tls(wifi, site_folder or Path()) if wifi.has_tls else ({}, None)
    settings = _topics(broker, info) | _names(site, info)
    settings |= {"network": wifi.network, "passphrase": wifi.password.get_secret_value(), "ntp": wifi.ntp, "tls": tls}
    settings |= {"username": wifi.broker_username, "password": wifi.broker_password.get_secret_value()}
    tally = site.sensor.tally
    return WifiPart(
        {"wifi": settings, "publisher_spec": [_PROGRAM, None], "tally_spec": [tally, None]},
        files | {"announcements.txt": _announcements(broker, info)},
        [_publisher(settings, tally), bytes(_WORKING_BYTES)],
        _NETWORK_BYTES + (_TLS_BYTES + sum(map(len, files.values())) if tls else 0),
    )


def wifi_node_settings(site: Site) -> dict[str, Any]:
    """Nodes look for their head on every channel. They are told nothing of the network."""
    return {"uplink_spec": ("motewise_core.radio.searching:RoamingUplink", None)} if site.wifi else {}


def _broker(wifi: "Wifi") -> "Broker":
    from motewise.mqtt.broker import VARIABLE, Broker

    try:
        broker = Broker.from_url(wifi.broker_url, {VARIABLE + "DISCOVERY": wifi.discovery})
    except MotewiseError as error:
        raise MotewiseError(f"[wifi]: {str(error).replace(VARIABLE + 'DISCOVERY', 'discovery')}") from None
    if ":" in broker.host:
        raise MotewiseError("[wifi]: a head has no IPv6; give the broker's name or its IPv4 address")
    return broker


def _topics(broker: "Broker", info: "SiteInfo") -> dict[str, Any]:
    from motewise.mqtt import topics

    return {
        "host": broker.host.rstrip(".").encode("idna").decode(),
        "port": broker.port,
        "site_topic": topics.site_topic(broker.prefix, info.name, ""),
        "event_topic": info.sensor_description.topic,
        "logs_topic": topics.log_topic(broker.prefix, "", "")[:-1],
    }


def _names(site: Site, info: "SiteInfo") -> dict[str, Any]:
    from motewise.boards.faults import LOW_MV, not_measured
    from motewise.link.messages import head_faults, node_faults

    nodes, record = len(site.nodes), site.sensor.record
    return {
        "site": info.name,
        "nodes": site.node_ids,
        "classes": info.classes,
        "directions": info.directions,
        "inputs": info.inputs or (),
        "record_kind": record.kind if record else 0,
        "zone": zone_changes(info.timezone, round(time.time())),
        "low_mv": LOW_MV,
        "not_measured": [not_measured(up, nodes, site.is_road) for up in range(nodes + 1)],
        "head_faults": ["".join(head_faults(1 << bit)) for bit in range(16)],
        "node_faults": ["".join(node_faults(1 << bit)) for bit in range(16)],
    }


def zone_changes(timezone: str, now_s: int) -> list[int]:
    """For the core's `Zone`: from the start of last year, for as long as a head may go without flashing."""
    import numpy as np

    from motewise.report.clock import DAY_MS, QUARTER_MS, Clock

    clock = Clock(timezone)
    start_ms = clock.time_ms(clock.at(1000 * now_s).date().replace(time.gmtime(now_s).tm_year - 1, 1, 1))
    times_ms = np.arange(start_ms, start_ms + (_ZONE_YEARS + 2) * 366 * DAY_MS, QUARTER_MS)
    offsets_ms = clock.local_ms(times_ms) - times_ms
    changes = np.flatnonzero(np.diff(offsets_ms, prepend=DAY_MS))
    return (np.column_stack([times_ms[changes], offsets_ms[changes]]) // QUARTER_MS).ravel().tolist()


def _announcements(broker: "Broker", info: "SiteInfo") -> bytes:
    """The line with no topic describes the site to collectors. Only the head knows where that goes."""
    from motewise.log import Entry, Source, entry_to_json
    from motewise.mqtt.discovery import discovery_messages

    lines = [f"\t{entry_to_json(Entry(Source(f'site:{info.name}', info.name), info))}\n"]
    lines += [f"{topic}\t{json.dumps(message)}\n" for topic, message in discovery_messages(broker, info).items()]
    return "".join(lines).encode()


def _tls(wifi: "Wifi", folder: Path) -> tuple[dict[str, bytes], dict[str, list[str]]]:
    """The files, and their names as the firmware takes them. Every build of MicroPython reads DER."""
    import ssl

    authorities = _der_blocks(folder / wifi.broker_ca, "CERTIFICATE", _MAX_AUTHORITIES)
    files = {f"authority{at}.der": each for at, each in enumerate(authorities)}
    client = {}
    if wifi.broker_cert:
        client["broker.crt"] = _der_blocks(folder / wifi.broker_cert, "CERTIFICATE", 1)[0]
        client["broker.key"] = _der_blocks(folder / wifi.broker_key, "(?:RSA |EC )?PRIVATE KEY", 1)[0]
    try:
        context = ssl.create_default_context(cadata=b"".join(authorities))
        if client:
            context.load_cert_chain(folder / wifi.broker_cert, folder / wifi.broker_key, password="")
    except OSError as error:
        raise MotewiseError(
            f"[wifi]: the certificates or the key cannot be used: {error.strerror}; check them"
        ) from None
    return files | client, {"authorities": list(files), "client": list(client)}


def _der_blocks(path: Path, label: str, most: int) -> list[bytes]:
    blocks = re.findall(f"-----BEGIN {label}-----([A-Za-z0-9+/=\\s]+)-----END", read_text(path, max_mb=1))
    what = "certificate" if label == "CERTIFICATE" else "key with no passphrase"
    try:
        if 0 < len(blocks) <= most:
            return list(map(base64.b64decode, blocks))
    except ValueError:
        blocks = []
    raise MotewiseError(
        f"{path} has {len(blocks)} such blocks, and [wifi] needs a PEM {what}, of which a head takes at most {most}"
    )


def _publisher(settings: dict[str, Any], tally: str) -> object:
    from motewise_core.publishing.publisher import Publisher

    nothing: Any = SimpleNamespace(journal=None, read_progress=bytes, now_ms=int, flags=0)
    return Publisher(nothing, settings, tally, nothing, nothing, nothing, bytes)
