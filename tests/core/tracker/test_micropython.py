"""The same sightings give the same passes and states on MicroPython, in a small heap."""

import json

import pytest

from tests.core.tracker.street import Street
from tools.targets.ports import run_unix

SCRIPT = """
import json
from motewise_core.model import Model
from motewise_core.sighting import Sighting
from motewise_core.tracker import Tracker

with open("street") as lines:
    meta = {"classes": ["a", "b"], "tracker": {"louder_q4": [-20, 60], "rarity_q4": [0, 18]}}
    tracker = Tracker(Model("road", meta), json.loads(lines.readline()))
    sighting, counts, now_ms = Sighting(2), [0, 0], 0
    for line in lines:
        sent_ms, node, *fields, costs = json.loads(line)
        sighting.time_ms, sighting.odds_q4, sighting.width_ms, sighting.level_q4 = fields
        while now_ms < sent_ms:
            now_ms += 512
            for p in tracker.advance(now_ms):
                print("pass", p.time_ms, p.class_index, p.direction, p.speed_dkmh, p.confidence, p.nodes, p.level_q4)
            tracker.occupancy(max(now_ms - 2000, 0), counts)
            print(counts)
        sighting.class_costs_q4[:] = bytes(costs)
        tracker.sight(node, sighting, now_ms)
"""


@pytest.mark.parametrize("nodes", [4, 16])
def test_dense_traffic_and_a_flood(nodes, tmp_path, monkeypatch, capsys):
    street = Street(list(range(0, 20 * nodes, 20)))
    heard = street.hear(street.traffic(20, gap_s=4, platoon=0.4), miss=0.05)
    for node in range(nodes):
        heard += street.clutter(node, 40, 30, odds=3)
    rows = [street.layout]
    for each in sorted(heard, key=lambda each: each.time_s + each.late_s):
        said = street.sighting(each)
        fields = [said.time_ms, said.odds_q4, said.width_ms, said.level_q4, list(said.class_costs_q4)]
        rows.append([round(1000 * (each.time_s + each.late_s)), each.node, *fields])
    text = "\n".join(map(json.dumps, rows))
    (tmp_path / "street").write_text(text)
    monkeypatch.chdir(tmp_path)
    exec(SCRIPT, {})
    expected = capsys.readouterr().out
    assert expected.count("pass") > 10
    assert run_unix(SCRIPT, {"street": text.encode()}, heap="77k").decode() == expected
