"""The settings by which boards tell their versions apart, and by which a node can be updated through its head."""

import hashlib
import hmac
from functools import cache
from typing import Any

from motewise.cluster import Methods, settings_json
from motewise.cluster.settings import user_sources
from motewise.runtimes.compiler import device_sources
from motewise.site import Site

RECEIVER_MODULE = "motewise_device.programs.receiver"  # runs in place of a node's program, and never beside it
TRIAL_MODULES = ("motewise_device.programs.on_trial", "motewise_core.update.trial")  # 1 kB, until a trial ends
_UPDATE_KEY_BYTES = 16


def update_key(site: Site, node_id: int) -> bytes:
    """Only this node and the site file have it, so a stolen board cannot put code on another."""
    purpose = b"\xffupdate" + bytes([node_id])  # no site's name starts so, and the boards' key is from the name alone
    return hmac.digest(site.key_bytes(), purpose + site.name.encode(), "sha256")[:_UPDATE_KEY_BYTES]


def cluster_version(site: Site, methods: Methods) -> int:
    """16 bits for what a head and its nodes must share, beside the model."""
    radio = (site.radio_channel(), site.head.power, bool(site.wifi))
    return _digest({"radio": radio, "policy_spec": methods.policy_spec})


def with_updates(site: Site, settings: dict[str, Any], model_bytes: bytes) -> dict[str, Any]:
    """A node's `settings`, with what updates need. `build` is even, and the same for every chip's compiled files."""
    return settings | {
        "build": _digest(settings, model_bytes) & ~1,
        "update_key": update_key(site, settings["id"]).hex(),
        "receiver_spec": (f"{RECEIVER_MODULE}:run", None),
        "trial_spec": (f"{TRIAL_MODULES[0]}:OnTrial", None),
    }


def _digest(settings: dict[str, Any], more: bytes = b"") -> int:
    own_code = b"".join(path.read_bytes() for path in user_sources(settings).values())
    summary = hashlib.sha256(_firmware_digest() + settings_json(settings).encode() + own_code + more)
    return int.from_bytes(summary.digest()[:2])


@cache
def _firmware_digest() -> bytes:
    texts = (path.read_text(encoding="utf-8") for _, path in sorted(device_sources().items()))
    return hashlib.sha256("".join(texts).encode()).digest()
