"""What a head on Wi-Fi is given, beside what any head is."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from motewise.site import Site
from motewise_core.model import Model


@dataclass(frozen=True)
class WifiPart:
    """Empty for any other board."""

    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    objects: list[object] = field(default_factory=list)  # for the memory budget
    system_bytes: int = 0


def wifi_part(site: Site, model: Model, site_folder: Path) -> WifiPart:
    return WifiPart()
