"""The type of a site's geometry, as a head is given it. Import it under TYPE_CHECKING: boards do not load it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NotRequired, TypedDict

    class Layout(TypedDict):
        """x runs along the road, and y across it from the centre line."""

        zone_cm: list[int]  # x of the zone's two ends
        nodes: list[list[int]]  # id, x_cm and y_cm of each node; its position in this list is its index
        pairs_mm: NotRequired[list[int]]  # by index, the spacing of a node's two microphones or 0; only if some has two
