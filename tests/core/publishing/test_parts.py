"""The calendar against the standard library, lookups against damaged answers, and tallies against the host's state."""

import json
import math
import struct
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.flash.wifi import zone_changes
from motewise.link import messages
from motewise.log import Coverage, NodeInfo, SiteInfo, open_log
from motewise.mqtt.messages import count_state
from motewise.mqtt.today import iso_time
from motewise.report.clock import Clock
from motewise.sensors import SENSORS, Stamp
from motewise_core.components import find
from motewise_core.flow import record as flow
from motewise_core.publishing.dates import QUARTER_MS, Zone, chip_registers, utc_fields
from motewise_core.publishing.lookup import ask_time, resolve
from motewise_core.sampling import record as sampling
from motewise_core.store import journal
from tests.host.report.logs import HOUR, ms, write

NOW = ms("2027-06-14T09:05+01:00")


@given(st.integers(ms("2001-01-01T00:00Z"), ms("2099-12-31T23:59Z")))
def test_the_calendar_is_the_standard_librarys(time_ms):
    when = datetime.fromtimestamp(time_ms // 1000, UTC)
    assert utc_fields(time_ms) == (*when.timetuple()[:3], when.weekday(), *when.timetuple()[3:6], time_ms % 1000 * 1000)
    assert messages.chip_utc_ms(chip_registers(time_ms)) == time_ms // 1000 * 1000 + 500


@pytest.mark.parametrize(
    "name", ["Europe/London", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu"]
)
def test_days_begin_where_the_reports_do_though_the_clocks_change(name):
    changes, clock = zone_changes(name, NOW // 1000), Clock(name)
    assert changes[-2] * QUARTER_MS > NOW + 9 * 365 * 24 * HOUR or len(changes) == 2
    for change in [NOW // QUARTER_MS, *changes[2:10:2]]:
        for time_ms in range(change * QUARTER_MS - 26 * HOUR, change * QUARTER_MS + 26 * HOUR, QUARTER_MS - 1):
            assert Zone(changes).midnight_ms(time_ms) == clock.time_ms(clock.at(time_ms).date())
            assert Zone(changes).iso(time_ms) == iso_time(clock, time_ms)


def answered(lookup, answer, *arguments):
    ticks = iter(range(0, 10**6, 100))
    stream = SimpleNamespace(read=lambda size: answer, close=int)
    network = SimpleNamespace(name_server=str, ask=lambda *question: stream)
    waiting = lookup(network, SimpleNamespace(now_ms=lambda: next(ticks)), *arguments)
    with pytest.raises(StopIteration) as end:
        while True:
            next(waiting)
    return end.value.value


def test_a_multicast_answer_may_leave_out_the_question():
    answer = b"id\x84\0\0\0\0\1\0\0\0\0\2ha\5local\0\0\1\x80\1\0\0\0\x78\0\4\xc0\0\2\7"
    assert answered(resolve, answer, "ha.local", b"id") == "192.0.2.7"
    for damaged in [answer[:end] for end in range(len(answer))] + [b"xx" + answer[2:]]:
        with pytest.raises((OSError, ValueError, IndexError)):
            answered(resolve, damaged, "ha.local", b"id")


def test_ntp_is_read_across_2036_and_only_from_a_server_that_has_the_time():
    def answer(first=0x24, stratum=2, nonce=b"12345678", seconds=100):
        return struct.pack(">BB2xII12x8s8xII", first, stratum, 0x2000, 0x1000, nonce, seconds, 1 << 31)

    _, utc_ms, error_ms = answered(ask_time, answer(), "192.0.2.123", b"12345678")
    assert (utc_ms, error_ms) == (ms("2036-02-07T06:29:56.400Z"), 101 + 125)
    in_1970 = answer(seconds=2_208_988_900)  # would be 2106
    for bad in answer(first=0xE4), answer(stratum=0), answer(nonce=b"87654321"), answer()[:40], in_1970:
        with pytest.raises((OSError, ValueError)):
            answered(ask_time, bad, "192.0.2.123", b"12345678")


def values(*pairs):
    return b"".join(struct.pack(sampling.VALUE, *pair) for pair in pairs)


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        (
            "flow",
            [(journal.RECORD, bytes((1, flow.KIND)) + struct.pack(flow.LAYOUT, 9, 2517, 0, 90, n)) for n in (0, 1)],
        ),
        ("switch", [(journal.RECORD, b"\1\6node1\t" + state) for state in (b"open", b"closed")]),
        ("readings", [(sampling.FUSED_NUMBER_TAG, struct.pack(sampling.FUSED_NUMBER, 3, 21.5))]),
        ("readings", [(sampling.FUSED_NUMBER_TAG, struct.pack(sampling.FUSED_NUMBER, 0, 21.5))]),
        ("readings", [(sampling.FUSED_CLASS_TAG, bytes((2, 1)))]),
        ("signal", [(sampling.SIGNAL_TAG, values((1, -71.25), (2, math.nan)))]),
        *((name, []) for name in SENSORS),
    ],
)
def test_each_sensors_state_is_the_hosts(name, entries, tmp_path):
    sensor, names = SENSORS[name], ["target", "dry", "wet"]
    site = SiteInfo("s", "Europe/London", nodes=(NodeInfo(1), NodeInfo(2)), sensor=name, inputs=("node1", "node2"))
    settings = site._asdict() | {"zone": zone_changes(site.timezone, NOW // 1000)}
    tally = find(sensor.tally)(settings | {"record_kind": sensor.record.kind if sensor.record else 0})
    tally.advance(NOW, 0)
    tally.names, records = names, []
    for serial, (tag, body) in enumerate(entries):
        stamp = Stamp(serial, NOW - HOUR + serial, None, names)
        tally.take(tag, stamp.time_ms, body)
        is_record = tag == journal.RECORD
        records += sensor.read_record(stamp, 1, body[2:], True) if is_record else sensor.read_entry(stamp, tag, body)
    if entries:
        tally.cover(NOW - 2 * HOUR, NOW, 2, 0)
        records.append(Coverage(0, NOW - 2 * HOUR, NOW, (1, 2)))
    with open_log(write(tmp_path / "count.db", site, records)) as log:
        assert json.loads(json.dumps(tally.state(NOW))) == count_state(log, site, NOW)
