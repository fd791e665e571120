"""Thirty days of a cluster on the unix port, with a host that comes, goes and is killed."""

import json
import random
from bisect import bisect
from collections import defaultdict

import numpy as np
import pytest

from motewise.cluster import choose_methods, head_config, node_config
from motewise.cluster.settings import sleep_clock
from motewise.link import Link, LinkLost
from motewise.log import Pass, SiteInfo, open_log
from motewise.monitor import JournalDownload
from motewise.road.models import load_road_model
from motewise.site import make_site
from tests.core.store import unix
from tests.core.store.mutations import mutated
from tests.core.store.rig import DAY_S, START_S, Killed

SITE = make_site({"classes": ["car"], "zone_m": [-10, 30], "node": [{"id": 1, "x_m": 0}, {"id": 2, "x_m": 20}]})


class Cluster:
    """The host's port and clock, and its record of what the head was given and what reached flash."""

    name = "month"

    def __init__(self, process):
        self.now_s = 0.0
        self.writes_left = float("inf")
        self.given, self.saved = defaultdict(list), defaultdict(int)
        self.sighted_ms = defaultdict(lambda: defaultdict(list))  # by node and run
        self._process = process
        self._unread = b""

    def do(self, verb, argument="-"):
        self._process.stdin.write(f"{round(1000 * self.now_s)} {verb} {argument}\n".encode())
        self._process.stdin.flush()
        while (line := self._process.stdout.readline()) != b".\n":
            if line.startswith(b"#"):
                self._unread += mutated(line) if random.random() < 0.03 else line * random.choice([1, 1, 1, 2])
                continue
            word, *facts = line.decode().split() or ["ended"]
            if word == "boot":
                self._run = facts[0]
            elif word == "pass":
                self.given[self._run].append(tuple(map(int, facts)))
            elif word == "sighted":
                self.sighted_ms[facts[0]][self._run].append(int(facts[1]))
            elif word == "saved":
                self.saved[self._run] = len(self.given[self._run])
            else:
                assert word == "measured", line + self._process.stdout.read()
                self.heap_bytes, self.vehicles, self.sequence = map(int, facts)

    def time(self):
        return START_S + self.now_s

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds

    def write(self, data):
        self.writes_left -= data != b"\n"  # which only wakes the head
        if self.writes_left < 0:
            raise Killed
        if random.random() > 0.03:
            self.do("line", data.decode().strip())

    def read(self):
        self.now_s += 0.02
        data, self._unread = self._unread, b""
        return data

    def visit(self, path, reboots, commands=float("inf")):
        self.writes_left = commands
        if reboots:
            self.do("boot")
        with open_log(path, write=True) as log:
            try:
                download = JournalDownload(Link(self, self, port_existed=True), log, SiteInfo.of(SITE))
                for _ in range(10):
                    download.poll()
                    self.now_s += 100
                download.finish()
            except (Killed, LinkLost):
                assert commands < float("inf")


def prepare(folder, power):
    model, key = load_road_model("starter"), bytes(range(16))
    site = make_site(SITE.model_dump(exclude_unset=True) | {"head": {"power": power}})
    methods = choose_methods(model, site)
    (folder / "head.bin").write_bytes(model.for_head().to_bytes())
    (folder / "node.bin").write_bytes(model.for_node(1).to_bytes())
    nodes = [(node_config(node.id, key, methods, 256), node.x_m) for node in SITE.nodes]
    head = head_config(site, key, methods) | {"site": SITE.name}
    if methods.windows:
        head["about"] = {"sleep_clock": sleep_clock(site)}
    settings = {"head": head, "nodes": nodes, "drift_ppm": 45, "longest_gap_ms": 550_000}
    (folder / "settings.json").write_text(json.dumps(settings))


@pytest.mark.slow
@pytest.mark.parametrize("power", ["mains", "battery"])
def test_a_month_of_wraps_reboots_and_bad_links_loses_and_doubles_nothing(tmp_path, power):
    random.seed(3)
    prepare(tmp_path, power)
    path, heaps_bytes, sequences = tmp_path / "count.db", [], []
    with unix.start("on_unix_month.py", tmp_path) as process:
        cluster = Cluster(process)
        cluster.do("boot")
        cluster.visit(path, reboots=True)
        for day in range(1, 31):
            cluster.now_s = day * DAY_S - random.uniform(3600, 80_000)
            if day in (2, 24, 25):
                cluster.do("boot", "watchdog")
            elif day in (4, 5, 27):
                cluster.do("off")
                cluster.now_s += 3000
                cluster.do("boot")
            elif day == 12:
                cluster.do("skip", 0)
            elif day % 3 == 0:
                cluster.do("node", 1 if day < 22 else day % 2)
            cluster.now_s = day * DAY_S
            if day in (1, 6, 8, 21, 22, 26, 28):  # from day 8 to day 21 no host comes, and all ticks wrap
                cluster.visit(path, reboots=day in (1, 22, 28), commands=random.randrange(5, 40))
            if day in (3, 7, 21, 23, 29, 30):
                cluster.visit(path, reboots=day in (3, 29))
            cluster.do("measure")
            heaps_bytes.append(cluster.heap_bytes)
            sequences.append(cluster.sequence)
        cluster.visit(path, reboots=False)

    assert sequences[11] < sequences[10] < sequences[19], "node 1's session should have been renewed on day 12"
    assert max(heaps_bytes[7:21]) - min(heaps_bytes[7:21]) < 2048 and max(heaps_bytes) < heaps_bytes[0] + 4096
    logged_in_all = undated = worst_ms = 0
    with open_log(path) as log:
        dated_ms = log.passes(SITE.name).time_ms
        ends_ms, errors_ms = zip(*((each.end_ms, each.clock_error_ms) for each in log.coverage(SITE.name)), strict=True)
        stated_ms = max(errors_ms)
        assert set(log.sources(SITE.name, Pass)) <= set(cluster.given)
        for run, given in cluster.given.items():
            logged = sorted(log.records(Pass, SITE.name, run))
            # The last may have been provisional, or left to the next run.
            assert cluster.saved[run] <= len(logged) <= len(given) + 1
            for each, (true_ms, *facts) in zip(logged, given, strict=False):
                assert [each.direction or 0, round(10 * (each.speed_kmh or 0)), each.confidence] == facts
                undated += each.time_ms is None
                error_ms = abs(each.time_ms - 1000 * START_S - true_ms) if each.time_ms else 0
                assert error_ms <= errors_ms[min(bisect(ends_ms, each.time_ms or 0), len(ends_ms) - 1)]
                worst_ms = max(worst_ms, error_ms)
            logged_in_all += len(logged)
    print(f"{cluster.vehicles=} {logged_in_all=} {undated=} {worst_ms=} {stated_ms=} {heaps_bytes=}")
    assert logged_in_all == pytest.approx(cluster.vehicles, rel=0.03)
    # Vehicles are 30 s apart, so anything nearer came twice.
    assert np.diff(dated_ms).min() > 10_000
    for by_run in cluster.sighted_ms.values():
        assert sum(map(len, by_run.values())) > 0.98 * cluster.vehicles
        assert all(np.diff(sorted(times_ms)).min(initial=30_000) > 20_000 for times_ms in by_run.values())
    assert not undated, "the nodes' clocks bridge the power cuts"
    assert worst_ms <= stated_ms < {"mains": 120_000, "battery": 180_000}[power]
