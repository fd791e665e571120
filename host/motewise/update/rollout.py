"""The order of an update. The head's switch decides it: until then every board counts with its old version."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from motewise import link
from motewise.check.wifi import is_starting, wifi_problem
from motewise.cluster import choose_methods
from motewise.errors import MotewiseError
from motewise.flash.board import check_board
from motewise.flash.bundle import HEAD, Bundle, Role, board_for, class_warning, role_name, roles
from motewise.flash.link import connect
from motewise.flash.slots import main_script
from motewise.flash.transfer import Transfer, load_agent, put_on_trial, stage, switch
from motewise.link import LinkLost, NodeStatus
from motewise.link.messages import node_faults
from motewise.link.ports import find_port
from motewise.link.stream import JOIN_S as _WAKE_S
from motewise.site import Site
from motewise.update.radio_link import NodeLost, RadioLink
from motewise.update.watch import Watch
from motewise_core.model import Model
from motewise_core.radio import wire
from motewise_core.update.trial import PATIENCE_MS

Report = Callable[[Role, str, float], None]  # a board, what it is doing, and the share of its files that has arrived

INTERRUPTED = "The nodes take the head's version by themselves; run the update again to finish"
_JOIN_S = PATIENCE_MS // 1000 + 60  # for a node on trial to try its other version
_CALL_S = 30
_STEADY_S = 4  # by then a node has found out whether its microphone works
_SETTLE_S = 30
_NETWORK_POLL_S = 0.2
_VISITS = 3
_NODE_SECRETS = ("key", "update_key")
_VERSION = "cluster_version"
_OLDER = "was flashed by an older Motewise"


@dataclass
class Updated:
    """A board that already had these files has no transfer."""

    transfers: dict[Role, Transfer | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"{role_name(role)}: {done or 'up to date'}" for role, done in self.transfers.items()]
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])


def update_cluster(
    site: Site,
    model: Model,
    port: str | None = None,
    *,
    folder: str | Path = ".",
    without: Collection[int] = (),
    report: Report = lambda role, state, share: None,
    clock: link.Clock = time,
) -> Updated:
    """Bring the head at `port`, and every node but those `without`, to this site file, model and firmware."""
    for node_id in without:
        if site.node(node_id).id == site.head.node:
            raise MotewiseError(f"node {node_id} is on the head's board, so it cannot be left out")
    methods = choose_methods(model, site, site_folder=Path(folder))
    bundles = {
        role: Bundle(site, model, role, board_for(site, role, folder), methods)
        for role in roles(site)
        if role not in without
    }
    for bundle in bundles.values():  # refuse before any board is disturbed
        bundle.files(bundle.board.arch)
    rollout = _Rollout(find_port(port), bundles, report, clock)
    rollout.updated.warnings += filter(None, [class_warning(site, model)])
    try:
        return rollout.run(without)
    except LinkLost as error:
        raise LinkLost(f"{error}. {INTERRUPTED}") from error


class _Rollout:
    def __init__(self, port: str, bundles: dict[Role, Bundle], report: Report, clock: link.Clock) -> None:
        self.updated = Updated(dict.fromkeys(bundles))
        self._port = port
        self._head_bundle = bundles[HEAD]
        self._bundles = {role: bundle for role, bundle in bundles.items() if role != HEAD}
        self._report = report
        self._clock = clock
        self._before: dict[int, NodeStatus] = {}
        self._old_slots: dict[Role, str] = {}
        self._new_head_slot = ""
        self._stranding = ""  # what a node that is left out will need, if it cannot find the new head

    def run(self, without: Collection[int]) -> Updated:
        version = self._stage_head()
        wanted = self._head_bundle
        with self._attach() as watch:
            # Nodes that the old head would not accept must wait for the new one.
            has_model = watch.head.description.identity == wanted.model.identity()
            together = not has_model or version != wanted.settings[_VERSION]
            self._call_the_roll(watch)
            for node_id, node in self._before.items():
                if node.build == self._build(node_id):
                    self._report(node_id, "up to date", 1)
                else:
                    self._stage_node(watch, node_id, together)
            if together:  # steadily, since a node follows at once only if it has heard this head accept it
                self._expect(watch, self._before, "no longer heard, so nothing has changed", _STEADY_S)
            else:
                self._settle(watch)
        if transfer := self.updated.transfers[HEAD]:
            self._report(HEAD, "restarting", 1)
            self.updated.transfers[HEAD] = replace(transfer, backup=self._start_head_from(self._new_head_slot))
            self._confirm(together)
        cure = self._stranding or "run the update again when it is back"
        self.updated.warnings += [f"node {node_id} was left out; {cure}" for node_id in without]
        return self.updated

    def _build(self, node_id: int) -> int:
        return self._bundles[node_id].settings["build"]

    def _stage_head(self) -> int:
        """Returns the cluster's version so far. The nodes keep what they hear meanwhile."""
        bundle, port = self._head_bundle, self._port
        self._report(HEAD, "receiving", 0)
        with connect(port) as board:
            load_agent(board)
            slot = board.installed_folder()
            name, node_id, key, version, own_node, channel, publisher = board.value(
                f"settings({slot or ''!r},'site','id','key',{_VERSION!r},'head_node','channel','publisher_spec')"
            )
            if not slot or name is None:
                raise MotewiseError(f"{port}: this board has no Motewise; plug in the head, or flash this one")
            if node_id is not None:
                raise MotewiseError(f"{port}: this board is node {node_id}; plug in the head")
            if version is None:
                raise MotewiseError(f"{port}: this head {_OLDER}, which has no updates; flash every board once more")
            if key != bundle.settings["key"]:
                whose = f"is for the site {name!r}" if name != bundle.site.name else "has another key"
                raise MotewiseError(
                    f"{port}: this head {whose}; use its site file, or flash every board: no key goes over the air"
                )
            if own_node != bundle.node_id:  # two boards would have one id, or the head would call itself
                has = f"runs node {own_node}" if own_node else "runs no node"
                raise MotewiseError(
                    f"{port}: this head {has}, and the site file's [head] says otherwise; "
                    "put that back, or flash by cable each board whose part changes"
                )
            files = bundle.files(check_board(board, bundle.board, f"{port}, the head")[0])
            _, self._new_head_slot, transfer = stage(board, files, self._advance(HEAD))
        self._old_slots[HEAD] = slot
        self.updated.transfers[HEAD] = None if self._new_head_slot == slot else transfer
        self._report(HEAD, "up to date" if self._new_head_slot == slot else "ready", 1)
        # The nodes of a head on Wi-Fi search every channel, and others only their own.
        if not publisher and (bundle.site.wifi or channel != bundle.settings["channel"]):
            self._stranding = (
                f"it stays on channel {channel}, so flash it by cable, or update back to there to fetch it"
            )
        return version

    def _advance(self, role: Role) -> Callable[[float], None]:
        share = 0.0

        def advance(more: float) -> None:
            nonlocal share
            share += more
            self._report(role, "receiving", share)

        return advance

    @contextmanager
    def _attach(self) -> Iterator[Watch]:
        """If the block fails, nodes on trial are told to keep the version that this head accepts."""
        with link.connect(self._port, self._clock) as head:
            try:
                yield Watch(head)
            except BaseException:
                with suppress(LinkLost):  # then they do so after a minute
                    head.relay(wire.MODE_SETTLE)
                raise

    def _call_the_roll(self, watch: Watch) -> None:
        """Wakes the sleepers, and ends the trials of an update that was cut off."""
        known = [node.id for node in watch.head.latest.nodes if node.id in self._bundles]
        for node_id in self._bundles:
            self._report(node_id, "waiting for it to wake" if node_id in known else "new to the head", 0)
            if node_id not in known:
                del self.updated.transfers[node_id]
                self.updated.warnings.append(f"node {node_id} is new to the head; flash it, or run the update again")
        missing = watch.wait(known, _WAKE_S, lambda node: not (node.up and node.build & 1), mode=wire.MODE_SETTLE)
        if missing:
            raise self._out_of_reach(missing, f"not heard for {_WAKE_S} s, so nothing has changed")
        self._before = {node.id: node for node in watch.head.latest.nodes if node.id in known}

    def _stage_node(self, watch: Watch, node_id: int, together: bool) -> None:
        """One at a time, and back at work before the next, so that the others go on counting."""
        bundle = self._bundles[node_id]

        def fill(node: RadioLink) -> None:
            files = bundle.files(check_board(node, bundle.board, node.port)[0])
            secrets = {name: bundle.settings[name] for name in _NODE_SECRETS}
            old, new, transfer = stage(node, files, self._advance(node_id), secrets)
            if old and old != new:
                self._old_slots[node_id] = old
                backup = put_on_trial(node, old, new, not together)
                self.updated.transfers[node_id] = replace(transfer, backup=backup)

        self._visit(watch, node_id, fill)
        self._report(node_id, "restarting", 1)
        self._expect(watch, [node_id], "has not come back, so the update has stopped there")
        if together:
            self._report(node_id, "ready", 1)
        elif failed := watch.wait([node_id], _CALL_S, self._runs_new, steady_s=_STEADY_S):
            why = self._failures(watch, failed)
            if watch.node(node_id).build & ~1 == self._build(node_id):
                self._visit(watch, node_id, lambda node: switch(node, main_script(self._old_slots[node_id])))
            raise MotewiseError(f"{why}; it has its old version again, and the update stopped there")
        else:
            self._report(node_id, "updated", 1)

    def _visit(self, watch: Watch, node_id: int, work: Callable[[RadioLink], object]) -> None:
        """A visit that is cut short, as by a power cut, is made again, and finds the files that had arrived."""
        key = bytes.fromhex(self._bundles[node_id].settings["update_key"])
        for visit in range(_VISITS):
            if visit:  # it may be in a receiver that is about to time out, which would cut this visit short too
                watch.wait([node_id], 2 * _CALL_S)
            node = RadioLink(watch.head, node_id, key)
            self._report(node_id, "calling", 0)
            with suppress(NodeLost):
                node.open(_CALL_S)
                try:
                    load_agent(node)
                    work(node)
                finally:
                    with suppress(LinkLost):
                        node.close()
                return
        raise self._out_of_reach([node_id], "does not take the update, which has stopped there")

    def _confirm(self, together: bool) -> None:
        """After the head's switch. It goes back only while every node still can."""
        followers = [node_id for node_id in self._before if together and self.updated.transfers[node_id]]
        for node_id in followers:
            self._report(node_id, "switching", 1)
        with ExitStack() as stack:
            try:
                watch = stack.enter_context(self._attach())
            except LinkLost:
                why = "the head does not start with the new version"
            else:
                failed = watch.wait(self._before, _JOIN_S, self._runs_new, steady_s=_STEADY_S)
                if not failed:
                    self._settle(watch)
                    self._check_network(watch.head)
                    self._report(HEAD, "updated", 1)
                    for node_id in followers:
                        self._report(node_id, "updated", 1)
                    return
                why = self._failures(watch, failed)
                if any(watch.node(node_id).build == self._build(node_id) for node_id in followers):
                    raise MotewiseError(f"{why}; the others have kept it, so check that board and run the update again")
        self._report(HEAD, "going back", 1)
        self._start_head_from(self._old_slots[HEAD])
        with self._attach() as watch:
            self._settle(watch)
        raise MotewiseError(f"{why}; so the {'cluster' if together else 'head'} has gone back to its old version")

    def _start_head_from(self, slot: str) -> str | None:
        with connect(self._port) as board:
            load_agent(board)
            return switch(board, main_script(slot))

    def _runs_new(self, node: NodeStatus) -> bool:
        """With the new files, and with no fault that it did not have before."""
        faults = node.flags & ~self._before[node.id].flags & wire.FLAGS_DEAF
        return node.build & ~1 == self._build(node.id) and not faults

    def _failures(self, watch: Watch, node_ids: Collection[int]) -> str:
        def failure(node: NodeStatus) -> str:
            if watch.is_heard(node) and node.build & ~1 == self._build(node.id):
                return f"reports {', '.join(node_faults(node.flags)) or 'faults'} with the new version"
            return "did not rejoin with the new version"

        return "; ".join(f"node {node_id} {failure(watch.node(node_id))}" for node_id in node_ids)

    def _expect(self, watch: Watch, ids: Collection[int], or_else: str, steady_s: int = 0) -> None:
        if missing := watch.wait(ids, _JOIN_S, steady_s=steady_s):
            raise MotewiseError(f"{_names(missing)}: {or_else}; check its power, and run the update again")

    def _settle(self, watch: Watch) -> None:
        if late := watch.wait(self._before, _SETTLE_S, lambda node: not node.build & 1, mode=wire.MODE_SETTLE):
            self.updated.warnings.append(f"{_names(late)}: still on trial, which ends by itself when the head is heard")
        else:
            watch.head.relay(wire.MODE_COUNT)

    def _check_network(self, head: link.Link) -> None:
        """Only a warning: the cluster counts all the same, and the network may just be down."""
        if not self._head_bundle.site.wifi:
            return
        self._report(HEAD, "joining the network", 1)
        while is_starting((status := head.status()).flags, status.uptime_s):
            self._clock.sleep(_NETWORK_POLL_S)
        if problem := wifi_problem(status.flags):
            self.updated.warnings.append(f"the head is not publishing: {problem}")

    def _out_of_reach(self, node_ids: Collection[int], what: str) -> MotewiseError:
        options = " ".join(f"--without {node_id}" for node_id in node_ids)
        return MotewiseError(
            f"{_names(node_ids)}: {what}. Check its power and range; if it {_OLDER}, flash it by cable; "
            f"or go on with {options}{self._stranding and f' ({self._stranding})'}"
        )


def _names(node_ids: Collection[int]) -> str:
    return ", ".join(map(role_name, node_ids))
