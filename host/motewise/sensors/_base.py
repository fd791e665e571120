"""What the host must know of a kind of node."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from motewise.cluster import Methods
from motewise_core.model import Model

if TYPE_CHECKING:
    from collections.abc import Callable

    from motewise.boards import Board
    from motewise.site import Node, Site


class Sensor(ABC):
    model_kind: str
    program: str  # "module:function" in the firmware
    repl_functions: tuple[str, ...] = ()  # that the host calls at a node's REPL, so that they must be flashed too
    gateway = "motewise_core.store.gateway:Gateway"  # the head's class

    @abstractmethod
    def settings(self, site: "Site", node: "Node", board: "Board", model: Model, methods: Methods) -> dict[str, Any]:
        """What the program finds in `board.config`. Raises for anything that cannot work."""

    @abstractmethod
    def objects(self, read_model: "Callable[..., Model]", settings: dict[str, Any]) -> list[object]:
        """Build what the program builds, for the memory budget."""

    def trim(self, part: Model, methods: Methods, is_head: bool) -> None:  # noqa: B027
        """Take out of a board's part of the model what it will not run, since it loads all that it is given."""
