"""The host's side of a pair of microphones: the settings that choose its code. See docs/pair.md."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from motewise.site import Node, Site


def pair_config(node: "Node") -> dict[str, Any]:
    """What a node's settings gain if it has two microphones. Only these bring the pair's code to a board."""
    if not node.pair_m:
        return {}
    return {
        "channels": 2,
        "pair_mm": node.pair_mm,
        "y_cm": round(100 * node.y_m),
        "node_spec": ("motewise_core.road.pair_node:PairNode", None),
        "front_end_spec": ("motewise_core.pair.front_end:pair_front_end", None),
    }


def pair_head_config(site: "Site") -> dict[str, Any]:
    """What the head's settings gain if its only node is a pair."""
    return {"tracker_spec": ("motewise_core.road.lone_pair:LonePair", None)} if site.is_lone_pair else {}
