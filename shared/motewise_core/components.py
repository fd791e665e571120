"""Builds the parts that a board's settings choose: its program, radio, policy and fuser."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeAlias

    # A factory; or what JSON can hold: "module:name", and the attributes of an object if one is to be restored.
    Spec: TypeAlias = "Callable[..., Any] | tuple[str, dict[str, Any] | None]"


def find(reference: str) -> "Any":
    """What "module:name" refers to."""
    module, name = reference.split(":")
    return getattr(__import__(module, None, None, (name,)), name)


def build(spec: "Spec", *arguments: "Any") -> "Any":
    if callable(spec):
        return spec(*arguments)
    reference, attributes = spec
    if attributes is None:
        return find(reference)(*arguments)
    restored = object.__new__(find(reference))
    for name, value in attributes.items():
        setattr(restored, name, value)
    return restored
