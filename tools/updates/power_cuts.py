"""Cuts the power after one step of an update. The update changes the channel, so a node left behind is lost."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any
from unittest import mock

from motewise.errors import MotewiseError
from motewise.flash import HEAD, Link, Role, build_bundle
from motewise.runtimes import host_arch
from motewise.site import Site
from motewise.update import update_cluster
from motewise.update.radio_link import RadioLink
from motewise.update.watch import Watch
from motewise.virtual import VirtualCluster
from motewise_core.model import Model
from tools.updates.boards import BoardClock, await_rest, booted_files

_STEPS = ((Link, "run"), (RadioLink, "run"), (RadioLink, "close"), (Watch, "wait"))


def cut_update(
    cluster: VirtualCluster, site: Site, model: Model, roles: list[Role], is_due: Callable[[str], bool]
) -> str | None:
    """Cut those boards' power after the first step that `is_due`, and return that step. A cut head ends the command."""
    cuts: list[str] = []

    def watched(step: Callable[..., Any], name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            result = step(*arguments, **options)
            text = f"{arguments[0].port.rpartition('/')[2]} {arguments[1]}" if name == "run" else name
            if not cuts and is_due(text):
                cuts.append(text)
                for role in roles:
                    cluster.boards[role].power_off()
                    if role == HEAD:
                        cluster.head.unplug()
                    else:
                        cluster.boards[role].power_on()
            return result

        return call

    with ExitStack() as stack, suppress(MotewiseError):
        for owner, name in _STEPS:
            stack.enter_context(mock.patch.object(owner, name, watched(getattr(owner, name), name)))
        update_cluster(site, model, cluster.head.port, clock=BoardClock(cluster))
    cluster.head.plug()
    cluster.head.power_on()
    return cuts[0] if cuts else None


def version_of(cluster: VirtualCluster, sites: list[Site], model: Model) -> int:
    """The index of the site whose files every board boots, byte for byte."""
    for index, site in enumerate(sites):
        if all(
            booted_files(board) == build_bundle(site, model, role, board.hardware.board, host_arch())
            for role, board in cluster.boards.items()
        ):
            return index
    raise AssertionError("the boards are not all whole, and of one version")


def sweep(
    cluster: VirtualCluster, sites: list[Site], model: Model, roles: list[Role]
) -> Iterator[tuple[str, bool, float]]:
    """Each step, from a fresh installation of the first site; whether the second won; and the seconds to settle."""
    for number in itertools.count():
        cluster.install(model)
        steps = itertools.count()
        cut = cut_update(cluster, sites[1], model, roles, lambda text: next(steps) == number)  # noqa: B023
        if cut is None:
            return
        waited_s = await_rest(cluster)
        yield " ".join(cut.split()), version_of(cluster, sites, model) == 1, waited_s
