"""A head on Wi-Fi against a real Mosquitto. The oracles are the journal by cable, and the host's state."""

import json
import subprocess
from collections import Counter

import pytest

from motewise.log import Coverage, Pass, open_log
from motewise.mqtt import collect
from motewise.mqtt.messages import count_state
from motewise.mqtt.session import Session
from motewise_core.radio import peer, status
from motewise_core.store import journal
from tests.core.publishing.rig import ROOT, wifi_site
from tests.core.store.rig import SITE, START_S, worst_error_s
from tests.host.mqtt.conftest import await_
from tests.host.mqtt.test_collect import collecting, count
from tests.host.mqtt.test_home_assistant import shown
from tools.road.wifi_outages import apart_ms, records

HOUR_S = 3600


def retained(mosquitto, *topics):
    return mosquitto.listen(*topics, f"{ROOT}/status").until(lambda got: f"{ROOT}/status" in got)


def state(mosquitto):
    return json.loads(retained(mosquitto, f"{ROOT}/state")[f"{ROOT}/state"])


def catch_up(rig, mosquitto, path):
    with collecting(mosquitto.broker, path):
        await_(lambda: rig.live(2) or count(path) == len(rig.truth))
        rig.live(1)


def by_cable(rig, path):
    with open_log(path, write=True) as log:
        rig.fetch(log, site=rig.info)
    return path


def test_the_collected_log_equals_the_journal_after_the_broker_and_the_network_go_away(head, mosquitto, tmp_path):
    rig, both = head(drift_ppm=40), tmp_path / "all.db"
    collect(mosquitto.start().broker, both, seconds=0)
    rig.live(300, 20)
    catch_up(rig, mosquitto, both)
    rig.gateway.unreliable(rig.ticks_ms(200), 2)  # back-dated, into coverage that has been collected
    rig.live(120, 20)  # the broker confirms these, and dies with them
    mosquitto.kill()
    rig.live(HOUR_S, 20)
    assert rig.faults == ("no_broker",)
    mosquitto.start()
    rig.live(90, 20)
    rig.point.is_on = False
    rig.live(HOUR_S / 2, 20)
    rig.gateway.stop(False)
    rig.boot(20)  # so this run has no time for half an hour
    rig.live(HOUR_S / 2, 20)
    assert rig.faults == ("no_network", "no_time")
    rig.point.is_on, rig.point.channel = True, 11
    rig.live(400)
    assert rig.faults == () and rig.hardware.radio.channel == 11 and not rig.hardware.station.saves_power
    catch_up(rig, mosquitto, both)

    segments, collected, fetched = set(rig.flash.files), records(both), records(by_cable(rig, tmp_path / "cable.db"))
    assert len(segments) > 1 and segments <= set(rig.flash.files)
    assert max(apart_ms(record, fetched[key]) for key, record in collected.items()) < 200
    latest = [record for key, record in fetched.items() if key not in collected]
    assert all(record.end_ms > 1000 * rig.now_s - 150_000 for record in latest)
    with open_log(both) as log:
        assert worst_error_s(log, rig.truth) < 0.2 and log.sites() == [rig.info]
    assert state(mosquitto)["today"]["count"] == len(rig.truth) > 2000


def test_home_assistant_gets_what_a_host_would_give_it(head, mosquitto, tmp_path):
    rig, listener = head(nodes=3), mosquitto.start().listen(f"{ROOT}/pass")
    rig.live(HOUR_S, 5)
    rig.gateway.unreliable(rig.ticks_ms(400), 2)
    rig.live(60, 5)
    rig.gateway.unreliable(rig.ticks_ms(), 0)
    rig.dead = {3}
    rig.live(84, 5)
    payloads = retained(mosquitto, "homeassistant/#", f"{ROOT}/state")
    configs = {topic: json.loads(text) for topic, text in payloads.items() if topic.endswith("/config")}
    states = shown(configs, payloads)
    assert (states["Node 2 link"], states["Node 3 link"], states["Nodes down"]) == ("ON", "OFF", "ON")
    assert (states["Count unreliable"], states["Head voltage"], states["Head fault"]) == ("ON", "3.9", "OFF")

    rig.live(100)
    before = state(mosquitto)
    rig.gateway.stop(False)
    rig.boot(5)
    rig.live(100)
    after = state(mosquitto)
    assert after["last_hour"] == before["last_hour"] and after["today"]["classes"] == before["today"]["classes"]
    with open_log(by_cable(rig, tmp_path / "cable.db")) as log:
        expected = count_state(log, rig.info, round(1000 * rig.now_s))
        ids = [f"{source.name}/{record.serial}" for _, (source, record) in log.since(0) if isinstance(record, Pass)]
    for period, counts in expected.items():
        close = {name: pytest.approx(counts[name], abs=0.02) for name in ("coverage", "nodes_up")}
        close["v85_kmh"] = pytest.approx(counts["v85_kmh"], abs=0.9) if period == "today" else None
        assert after[period] == counts | close
    listener.until(lambda got: len(listener.messages) >= len(ids))
    assert [json.loads(message.payload)["id"] for message in listener.messages] == ids


def test_a_node_that_missed_an_update_shows_why_it_is_not_used(head, mosquitto):
    rig = head()
    mosquitto.start()
    rig.live(20)
    rig.dead, node = {2}, rig.gateway.head.peers[1]
    node.condition, node.status[status.VERSION] = peer.DEAF, 7
    rig.live(3)
    assert [(each["up"], each["faults"]) for each in state(mosquitto)["nodes"]] == [
        (True, []),
        (False, ["other_model"]),
    ]


def test_a_backlog_goes_through_a_broker_with_a_packet_limit(head, mosquitto, tmp_path):
    rig = head(nodes=16)
    rig.live(1200, 60)
    mosquitto.start("allow_anonymous true", "max_packet_size 4096")
    rig.live(100)
    catch_up(rig, mosquitto, tmp_path / "all.db")
    assert rig.faults == () and len(state(mosquitto)["nodes"]) == 16


def test_counts_restart_at_the_sites_midnight_and_an_outage_is_not_zero(head, mosquitto):
    rig = head()
    mosquitto.start()
    rig.boot(16 * HOUR_S - 200)  # START_S is 08:00
    rig.live(190, 30)
    assert state(mosquitto)["today"]["count"] > 50 and state(mosquitto)["last_15_min"]["count"] is None
    rig.live(20)
    rig.truth.clear()
    rig.live(100, 30)
    rig.live(10)
    today = state(mosquitto)["today"]
    assert (today["start"], today["count"]) == ("2027-01-16T00:00:00+00:00", len(rig.truth))


def test_a_slow_network_states_its_error_and_loses_nothing(head, mosquitto, tmp_path):
    rig = head()
    rig.point.round_trip_ms, rig.point.window_bytes = 1500, 300
    mosquitto.start()
    rig.live(400, 4)
    rig.point.forwards = False
    rig.live(120, 4)
    assert rig.faults == ("no_broker",)
    rig.point.forwards = True
    rig.live(500)
    catch_up(rig, mosquitto, tmp_path / "all.db")
    with open_log(tmp_path / "all.db") as log:
        stated_ms = min(each.clock_error_ms for each in log.records(Coverage, SITE.name))
        assert 750 <= stated_ms < 1000 and 1000 * worst_error_s(log, rig.truth) < stated_ms


def test_without_ntp_nothing_is_dated_until_it_answers(head, mosquitto, tmp_path):
    rig, said = head(), []
    rig.point.has_time = False
    collect(mosquitto.start().broker, tmp_path / "all.db", seconds=0)
    rig.live(120, 10)
    assert state(mosquitto)["head"]["faults"] == ["no_time"] and state(mosquitto)["today"]["count"] is None
    assert collect(mosquitto.broker, tmp_path / "all.db", seconds=0.5, say=said.append).behind == ["'Mill Lane'"]
    assert "no time from NTP" in said[-1] and not records(tmp_path / "all.db")
    rig.point.has_time = True
    rig.live(80)
    rig.host_error_s = -7200  # and a laptop with a wrong clock is not believed
    rig.connect()
    rig.live(60, 10)
    rig.live(10)
    catch_up(rig, mosquitto, tmp_path / "all.db")
    with open_log(tmp_path / "all.db") as log:
        assert worst_error_s(log, rig.truth) < 0.2
    assert state(mosquitto)["today"]["count"] == len(rig.truth)


def test_a_run_that_never_had_a_time_is_dated_through_the_nodes_clocks(head, mosquitto, tmp_path):
    rig, path = head(), tmp_path / "all.db"
    rig.point.is_on = False
    collect(mosquitto.start().broker, path, seconds=0)
    rig.live(200, 10)
    moment = rig.gateway.journal.moment(rig.ticks_ms())
    rig.gateway.stop(True)  # to flash it with the right password, say
    rig.point.is_on = True
    rig.boot(30)
    rig.live(20)
    assert rig.faults == () and not collect(mosquitto.broker, path, seconds=0.5).records
    rig.gateway.journal.start_from(rig.ticks_ms(50), moment)
    rig.live(10)
    catch_up(rig, mosquitto, path)
    with open_log(path) as log:
        assert worst_error_s(log, rig.truth) < 1


@pytest.mark.parametrize(
    ("fault", "change"), [("no_network", {"password": "another one"}), ("network_channel", {"channel": 13})]
)
def test_a_network_that_cannot_be_used_leaves_the_head_with_its_nodes(head, fault, change):
    rig, channels = head(), Counter()
    vars(rig.point).update(change)
    for _ in range(1800):
        rig.live(1)
        channels[rig.hardware.radio.channel] += 1
    assert fault in rig.faults and channels[1] > 0.95 * channels.total()


def test_what_the_broker_refuses_is_a_fault_and_is_not_taken_as_sent(head, mosquitto, program, tmp_path):
    passwords, acl = tmp_path / "passwords", tmp_path / "acl"
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", passwords, "ann", "sésame"], check=True)
    acl.write_text("user ann\ntopic read #\n")
    rig = head(wifi={"broker_username": "ann", "broker_password": "sésame"})
    for settings in ["allow_anonymous false"], [f"password_file {passwords}", f"acl_file {acl}"]:
        mosquitto.start(*settings)
        rig.live(330, 2)
        assert "broker_refused" in rig.faults and rig.wifi.publisher._sent == 0
        mosquitto.kill()
    mosquitto.start(f"password_file {passwords}", "allow_anonymous true", "max_packet_size 1000")
    rig.live(330)
    assert rig.faults == ("broker_refused",)  # the state is too long, and the rest goes on
    catch_up(rig, mosquitto, tmp_path / "all.db")


def test_a_full_journal_drops_what_was_sent_and_a_long_outage_is_a_gap(head, mosquitto, monkeypatch, tmp_path):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 600)
    monkeypatch.setattr(journal, "MAX_SEGMENTS", 8)
    rig = head()
    mosquitto.start()
    rig.live(1200, 20)
    rig.live(10)
    assert rig.faults == () and min(rig.flash.files) > 0
    mosquitto.kill()
    rig.live(2400, 20)
    assert "journal_full" in rig.faults
    fetched = records(by_cable(rig, tmp_path / "cable.db"))
    assert "was full" in rig.notes[0]
    unsent = {key for key in fetched if key[1] is Pass and key[2] >> 20 in sorted(rig.flash.files)[1:]}
    collect(mosquitto.start().broker, tmp_path / "all.db", seconds=0)
    rig.live(200)  # it drops some of these again, which the broker holds for the collector
    assert min(rig.flash.files) > min(unsent)[2] >> 20 and rig.faults == ()
    with collecting(mosquitto.broker, tmp_path / "all.db"):
        await_(lambda: rig.live(2) or unsent <= set(records(tmp_path / "all.db")))
    with open_log(tmp_path / "all.db") as log:
        assert log.coverage(SITE.name)[0].start_ms > 1000 * (START_S + 1800)


def test_bad_requests_and_pieces_change_nothing(head, mosquitto, tmp_path):
    rig, path = head(), tmp_path / "all.db"
    collect(mosquitto.start().broker, path, seconds=0)
    rig.live(60, 20)
    (site_topic,) = set(retained(mosquitto, "motewise/logs/+/site")) - {f"{ROOT}/status"}
    with Session(mosquitto.broker, "") as session:
        for payload in "junk", "[]", '{"after": -1}', '{"after": "x"}', '{"after": 3}', '{"after": 1e99}', "x" * 5000:
            for leaf in "resend", "journal":
                session.publish(site_topic.replace("/site", f"/{leaf}"), payload)
            session.flush()
            rig.live(3)
            assert rig.faults == ()
    rig.live(10)
    assert collect(mosquitto.broker, path, once=True).skipped == 7 and count(path) == len(rig.truth)


def test_the_entities_of_a_node_that_left_are_removed(head, mosquitto):
    rig = head(nodes=3)
    mosquitto.start()
    rig.live(20)
    before = retained(mosquitto, "homeassistant/#")
    rig.install(wifi_site(mosquitto.port, 2))
    rig._nodes = 2
    rig.boot()
    assert rig.hardware.radio.channel == 6  # where the nodes are
    rig.live(20)
    assert (
        set(retained(mosquitto, "homeassistant/#"))
        == {topic for topic in before if "_node3_" not in topic}
        != set(before)
    )
