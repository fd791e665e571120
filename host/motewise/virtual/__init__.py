"""Virtual boards, and the hardware doubles inside them. See docs/flashing.md."""

from typing import TYPE_CHECKING, Any

from motewise.virtual.hardware import Hardware
from motewise.virtual.mcu import Reset
from motewise.virtual.radio import Air

if TYPE_CHECKING:
    from motewise.virtual.cluster import VirtualCluster

__all__ = ["Air", "Hardware", "Reset", "VirtualCluster"]


def __getattr__(name: str) -> Any:
    """The cluster needs pseudo-terminals, which Windows lacks; the doubles work anywhere."""
    if name != "VirtualCluster":
        raise AttributeError(name)
    from motewise.runtimes import micropython_path

    micropython_path()  # explains itself on Windows
    from motewise.virtual.cluster import VirtualCluster

    return VirtualCluster
