import json
import struct

from motewise_core.flow import record as flow
from motewise_core.flow.tally import FlowTally
from motewise_core.publishing.dates import Zone
from motewise_core.road import records
from motewise_core.road.tally import RoadTally
from motewise_core.sampling import record as sampling
from motewise_core.sampling.tally import ReadingsTally, SignalTally
from motewise_core.store import journal
from tests.core.portable.gateway_doubles import CLASSES, Vehicle

NOW = 1_800_000_000_000  # 08:00 UTC
HOUR = 3_600_000
SETTINGS = {"zone": [0, -14], "nodes": list(range(16)), "classes": CLASSES, "directions": ["east", "west"]}
SETTINGS.update({"inputs": ["node1", "node2"], "record_kind": flow.KIND})


def state(kind, entries):
    tally = kind(SETTINGS)
    tally.names = CLASSES[::-1]
    tally.advance(NOW, 0)
    tally.cover(NOW - 24 * HOUR, NOW, 16, 0)
    for tag, body in entries:
        tally.take(tag, NOW - 1000, body)
    return json.loads(json.dumps(tally.state(NOW)))


def test_a_time_is_written_with_its_offset():
    assert Zone([0, -14]).iso(NOW + 7) == "2027-01-15T04:30:00.007-03:30"


def test_passes_are_counted_by_the_names_of_their_run():
    counts = state(RoadTally, [(90, records.pack_pass(Vehicle(0, 0, -1, 10 * kmh + 5))) for kmh in range(1, 101)])
    today = counts["today"]
    assert (today["count"], today["v85_kmh"], today["nodes_up"], today["coverage"]) == (100, 85.5, 16, 1)
    assert [each["count"] for each in today["classes"] + today["directions"]] == [0, 0, 100, 0, 100]
    assert counts["last_hour"]["complete"] and counts["last_15_min"]["count"] == 100


def test_the_other_sensors_have_their_values():
    use = bytes((1, flow.KIND)) + struct.pack(flow.LAYOUT, 9, 2500, 0, 90, 1)
    assert state(FlowTally, [(journal.RECORD, use)])["today"]["volume_l"] == 2.5
    fused = sampling.FUSED_NUMBER_TAG, struct.pack(sampling.FUSED_NUMBER, 3, 21.5)
    assert state(ReadingsTally, [fused])["latest"]["value"] == 21.5
    levels = struct.pack(sampling.VALUE, 1, sampling.MISSING) + struct.pack(sampling.VALUE, 2, -70)
    latest = state(SignalTally, [(sampling.SIGNAL_TAG, levels)])["latest"]
    assert (latest["nearest"], latest["levels_dbm"]) == ("node2", [None, -70])
