"""Gateways, a broker that dies, and one collected log."""

import json
import os
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from motewise.errors import MotewiseError
from motewise.log import Coverage, Entry, Pass, Source, Undated, entry_to_json, open_log
from motewise.mqtt import Broker, Publisher, collect
from motewise.mqtt.session import Session
from tests.host.mqtt.conftest import await_
from tests.host.report.logs import ODD, SITE, autumn, ms, write

START = ms("2027-11-02T00:00Z")


def contents(*paths):
    entries = []
    for path in paths:
        with open_log(path, write=True) as log:
            entries += [entry for _, entry in log.since(0, 10**6)]
    return Counter(entries)


def count(path):
    with open_log(path, write=True) as log:
        return log.db.execute("SELECT count(*) FROM passes").fetchone()[0]


def more(path, site, serials):
    return write(
        path, site, [Pass(n, START + 1000 * n, site.classes[0], 1, 42.5) for n in serials], f"{site.name}:live"
    )


@contextmanager
def collecting(broker, path):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(collect, broker, path, stop=stop)
        try:
            yield
        finally:
            stop.set()
            running.result()


def test_the_collected_log_ends_complete_though_the_broker_is_killed(mosquitto, tmp_path):
    one, two, both = autumn(tmp_path / "one.db"), autumn(tmp_path / "two.db", ODD), tmp_path / "all.db"
    broker = mosquitto.start().broker
    with Publisher(one, SITE, broker) as first, Publisher(two, ODD, broker) as second, collecting(broker, both):
        await_(lambda: count(both) > 300)
        mosquitto.kill()  # in the middle of both backlogs
        more(one, SITE, range(400))
        mosquitto.start()
        await_(lambda: count(both) > count(one))
        more(two, ODD, range(700))
        mosquitto.kill()
        with open_log(one, write=True) as log:  # as when a run is dated, or a recording replayed again
            log.replace(f"{SITE.name}:live", SITE.name, [Pass(n, START + n, "heavy") for n in range(5)])
        mosquitto.start()
        await_(lambda: count(both) == count(one) + count(two))
        await_(lambda: contents(both) == contents(one, two))
    assert first.caught_up and second.caught_up


def test_what_the_broker_confirmed_and_then_lost_is_asked_for_again(cli, mosquitto, tmp_path):
    one, both = more(tmp_path / "one.db", SITE, range(300)), tmp_path / "all.db"
    broker = mosquitto.start().broker
    with Publisher(one, SITE, broker):
        assert collect(broker, both, once=True).gateways == 1
    more(one, SITE, range(300, 900))
    with Publisher(one, SITE, broker) as publisher:  # the broker now holds these for the collector
        pass
    assert publisher.caught_up
    mosquitto.kill()
    mosquitto.start()
    with Publisher(one, SITE, broker):
        done = cli("monitor", "--subscribe", mosquitto.url, "--log", both, "--once")
    assert "600 new records from 1 gateway" in done.stderr and contents(both) == contents(one)


def test_a_gateway_and_a_collector_need_not_be_online_together(mosquitto, tmp_path):
    one, both, said = more(tmp_path / "one.db", SITE, range(20)), tmp_path / "all.db", []
    with Publisher(one, SITE, mosquitto.broker, said.append) as publisher:
        pass
    assert not publisher.caught_up and "cannot be reached" in said[0]
    with pytest.raises(MotewiseError, match="cannot be reached"):
        collect(mosquitto.broker, both, once=True)
    assert collect(mosquitto.start().broker, both, seconds=0).records == 0
    with Publisher(one, SITE, mosquitto.broker):
        pass
    assert collect(mosquitto.broker, both, once=True).behind == [] and contents(both) == contents(one)


@pytest.mark.parametrize("limit_bytes", [8192, 600])
def test_a_gateway_keeps_under_the_brokers_packet_limit(mosquitto, tmp_path, limit_bytes):
    one, both, said = more(tmp_path / "one.db", SITE, range(300)), tmp_path / "all.db", []
    stretches = tuple((n, n + 1, (1, 2), False) for n in range(900))
    write(one, SITE, [Undated(0, None, None, 900, 0, stretches)], "a record of 20 kB")
    broker = mosquitto.start("allow_anonymous true", f"max_packet_size {limit_bytes}").broker
    collect(broker, both, seconds=0)
    with Publisher(one, SITE, broker, said.append) as publisher:
        pass
    assert publisher.caught_up and any("left out" in note for note in said) == (limit_bytes < 1000)
    assert not collect(broker, both, once=True).skipped and contents(both) == contents(one)


def test_a_back_dated_cause_reaches_the_collector(mosquitto, tmp_path):
    minutes = [Coverage(60_000 * n, START + 60_000 * n, START + 60_000 * (n + 1), (1, 2)) for n in range(5)]
    one, both = write(tmp_path / "one.db", SITE, minutes, "run"), tmp_path / "all.db"
    with Publisher(one, SITE, mosquitto.start().broker), collecting(mosquitto.broker, both):
        await_(lambda: contents(both) == contents(one))
        with open_log(one, write=True) as log:
            log.mark_unreliable("run", 140_000, 300_000, "queue")
            log.add(Source("run", SITE.name), minutes)  # as when the journal is read again
            ends = [(each.end_ms - START, each.cause) for each in log.coverage(SITE.name)]
            assert ends == [(140_000, None), (300_000, "queue")]
        await_(lambda: contents(both) == contents(one))


def test_bad_and_repeated_messages_change_nothing(mosquitto, tmp_path):
    broker, path = mosquitto.start().broker, tmp_path / "all.db"
    collect(broker, path, seconds=0)
    good, absurd = (
        entry_to_json(Entry(Source("a", "b"), Pass(n, START, speed_kmh=kmh))) for n, kmh in ((1, 50), (2, 9e9))
    )
    batch = "\n".join([json.dumps({"after": 0, "upto": 3}), absurd, '{"kind": "later"}', good])
    with Session(broker, "") as session:
        for payload in "junk", "[" * 5000, '{"after": -1, "upto": true}', batch, batch:
            session.publish(f"motewise/logs/{'a' * 32}/entries", payload)
        session.flush()
    collected = collect(broker, path, once=True)
    assert (collected.records, collected.skipped, count(path)) == (1, 7, 1)


def test_tls_and_credentials(cli, mosquitto, program, tmp_path):
    key, certificate, passwords = (tmp_path / name for name in ("key.pem", "cert.pem", "passwords"))
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *make.split(), "-keyout", key, "-out", certificate], check=True)
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", passwords, "ann", "open-sesame"], check=True)
    mosquitto.start(f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}")
    url, one = f"mqtts://127.0.0.1:{mosquitto.port}/town/roads", more(tmp_path / "one.db", SITE, range(9))
    right = {
        "MOTEWISE_MQTT_USERNAME": "ann",
        "MOTEWISE_MQTT_PASSWORD": "open-sesame",
        "MOTEWISE_MQTT_CA": str(certificate),
    }
    for name, value, words in ("CA", "", "not trusted"), ("PASSWORD", "wrong", "refused the connection"):
        broker = Broker.from_url(url, right | {f"MOTEWISE_MQTT_{name}": value})
        with pytest.raises(MotewiseError, match=words), Publisher(one, SITE, broker):
            pass
    with Publisher(one, SITE, Broker.from_url(url, right)):
        done = cli("monitor", "--subscribe", url, "--log", tmp_path / "all.db", "--once", env=os.environ | right)
    assert contents(tmp_path / "all.db") == contents(one)
    assert "open-sesame" not in done.stderr + repr(Broker.from_url(url, right))


def test_records_that_the_broker_refuses_are_not_taken_as_sent(mosquitto, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    mosquitto.start("allow_anonymous true", f"acl_file {tmp_path / 'acl'}")
    said = []
    with Publisher(more(tmp_path / "one.db", SITE, range(9)), SITE, mosquitto.broker, said.append) as publisher:
        pass
    assert not publisher.caught_up and "does not allow writing" in said[0]


@pytest.mark.parametrize(
    "url",
    [
        "mqtt://ann:secret@127.0.0.1",
        "http://127.0.0.1",
        "mqtt://",
        "mqtt://127.0.0.1:x",
        "mqtt://127.0.0.1/a/+",
        "mqtt://127.0.0.1/a/#",
    ],
)
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(MotewiseError) as refusal:
        Broker.from_url(url, {})
    assert "secret" not in str(refusal.value)
