"""The settings that the core's nodes and head take, and their form on MicroPython."""

import hmac
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from motewise.cluster.extensions import PACKAGE, Extension
from motewise.cluster.methods import Methods
from motewise.errors import MotewiseError
from motewise.pair import pair_config, pair_head_config

if TYPE_CHECKING:
    from motewise.site import Node, Site

_BOARD_KEY_BYTES = 16
_WINDOWS = "motewise_core.radio.windows:Windows"
_WINDOWED_UPLINK = "motewise_core.radio.windowed_uplink:WindowedUplink"


def board_key(site: "Site") -> bytes:
    """The key that the site's boards share. It depends on the name, so a copied site file makes a separate cluster."""
    return hmac.digest(site.key_bytes(), site.name.encode(), "sha256")[:_BOARD_KEY_BYTES]


def node_config(
    node_id: int, key: bytes, methods: Methods, settle_ms: int, place: "Node | None" = None
) -> dict[str, Any]:
    """`place` is the site's node, which matters if it has two microphones."""
    own = {"id": node_id, "key": key.hex(), "policy_spec": methods.policy_spec, "settle_ms": settle_ms}
    windows = {"uplink_spec": (_WINDOWED_UPLINK, None)} if methods.windows else {}
    return own | windows | (pair_config(place) if place else {})


def head_config(site: "Site", key: bytes, methods: Methods) -> dict[str, Any]:
    chosen = {name: value for name, value in vars(methods).items() if name not in ("site_folder", "windows")}
    head: dict[str, Any] = {"head_node": site.head.node}
    if methods.windows:
        head |= {"windows_spec": (_WINDOWS, None)}
    return {"key": key.hex(), "layout": site.layout(), **head, **chosen, **pair_head_config(site)}


def sleep_clock(site: "Site") -> str:
    """Whether other nodes keep a head with windows on time as it sleeps."""
    return "free" if site.is_one_box else "calibrated"


def settings_json(settings: dict[str, Any]) -> str:
    return json.dumps(settings, ensure_ascii=False, default=lambda extension: extension.spec())


def references(settings: dict[str, Any]) -> Iterator[str]:
    """The "module:name" of each policy or fuser that a board builds from these settings."""
    for name, spec in settings.items():
        if name.endswith("_spec") and spec:
            yield (spec.spec() if isinstance(spec, Extension) else spec)[0]


def user_sources(settings: dict[str, Any]) -> dict[str, Path]:
    """The user's own files among them, by path on the board."""
    sources: dict[str, Path] = {}
    for spec in settings.values():
        if isinstance(spec, Extension) and spec.module.startswith(PACKAGE):
            other = sources.setdefault(spec.module.replace(".", "/") + ".py", spec.file)
            if other != spec.file:
                raise MotewiseError(f"{other} and {spec.file} would have the same name on a board; rename one")
    return sources
