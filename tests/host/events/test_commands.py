import csv
import io
from datetime import datetime

import numpy as np
import pytest

from motewise.errors import MotewiseError
from motewise.events import classify, from_class, train_events
from motewise.flash import build_bundle
from motewise.flash.bundle import board_for
from motewise.log import FlowEvent, open_log
from motewise.monitor import monitor
from motewise.site import load_site, make_site
from motewise.virtual import VirtualCluster
from tests.host.events.house import SHAPES, every_second, flows, house, write


def rows(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_train_classify_and_plot(cli, tmp_path):
    tap, shower = (write(tmp_path / f"{name}.csv", house([name] * 10)) for name in ("tap", "shower"))
    done = cli("events", "train", tap, f"@$1+\\x$={shower}", "-o", tmp_path / "m")
    assert "Learnt from 10 tap, 10 @" in done.stdout and "HMMs alone" in done.stdout and "Confusion" in done.stdout

    trace = every_second(flows(["shower", "tap"], seed=5, rest_s=2000) + 1)
    stamps = [
        f"{datetime.fromordinal(738_000):%d.%m.%Y};{at // 3600}:{at // 60 % 60:02}:{at % 60:02}" for at in range(9000)
    ]
    lines = [
        f"{stamp};{flow * 3.6:.1f};x".replace(".0;x", ";x")
        for stamp, flow in zip(stamps, trace.flows_ml_s, strict=False)
    ]
    (tmp_path / "day.csv").write_text("\n".join(["Date;Time;Flow [L/h];class", *lines, f"{stamps[-1]};-5;x"]))
    done = cli("events", "classify", tmp_path / "m", tmp_path / "day.csv", "--plot", tmp_path / "days.png")
    assert [row["class"] for row in rows(done)] == ["leak", "'@$1+\\x$", "tap"]
    assert rows(done)[1]["start"] == "29.07.2021 0:33:20" and float(rows(done)[1]["confidence"]) > 0.5
    assert "rejected 1 readings: 1 negative" in done.stderr and "LEAK" in done.stderr
    assert (tmp_path / "days.png").read_bytes().startswith(b"\x89PNG")


def test_an_input_is_never_overwritten(cli, tmp_path):
    tap = write(tmp_path / "tap.csv", house(["tap"]))
    assert "is also an input" in cli("events", "train", f"a={tap}", "b.csv", "-o", tap, status=2).stderr


@pytest.mark.parametrize(
    ("node", "message"), [({"board": "esp32c3"}, "no pulse counter"), ({"pulses_per_litre": 1.0}, "too coarse")]
)
def test_a_node_that_cannot_work_is_not_flashed(trained, node, message):
    site = make_site({"key": "5e" * 16, "nodes": [{"id": 1, "sensor": "flow", **node}]})
    with pytest.raises(MotewiseError, match=message):
        build_bundle(site, trained.model, 1, board_for(site, 1))


def test_init_flash_and_monitor_a_virtual_flow_meter(cli, trained, model_file, tmp_path):
    cli("init", "--flow", cwd=tmp_path)
    site, trace = load_site(tmp_path), house(SHAPES, seed=7, rest_s=20)
    water = write(tmp_path / "water.csv", trace)
    with VirtualCluster(site, tmp_path / "boards", speed=1, loss=0.1) as cluster:
        cli("flash", model_file, "--head", "--port", cluster.head.port, cwd=tmp_path)
        cli("flash", model_file, "--node", 1, "--port", cluster.nodes[1].port, cwd=tmp_path)
    with VirtualCluster(site, tmp_path / "boards", water, speed=1, loss=0.1) as cluster:
        cluster.run_for(len(trace.times_s) + 40)
        done = cli("monitor", "--port", cluster.head.port, "--once", cwd=tmp_path)
    assert not list(tmp_path.rglob("crash.txt"))

    expected = classify(trained.model, trace).events
    assert [row["class"] for row in rows(done)][:4] == list(SHAPES)
    with open_log(tmp_path / "count.db") as log:
        logged = list(log.records(FlowEvent, site.name))[:4]
    assert [event.volume_l for event in logged] == pytest.approx([event.volume_l for event in expected], abs=0.01)
    assert [event.duration_ms / 1000 for event in logged] == pytest.approx(
        [e.end_s - e.start_s + 1 for e in expected], abs=1.1
    )


def test_a_leak_reaches_the_log_with_its_start_while_it_goes_on(tmp_path):
    examples = [from_class(house([name] * 4), name) for name in ("tap", "shower")]
    model = train_events(examples, compare=False, leak_s=300).model
    site = make_site({"key": "5e" * 16, "nodes": [{"id": 1, "sensor": "flow"}]})
    water = write(tmp_path / "water.csv", every_second(np.repeat([0, 1], [20, 3000])))
    with VirtualCluster(site, tmp_path / "boards", water, speed=1, reboot_on_open=False) as cluster:
        cluster.install(model)
        cluster.run_for(650)
        monitor(site, tmp_path / "count.db", cluster.head.port, seconds=0)
    with open_log(tmp_path / "count.db") as log:
        first, second = log.records(FlowEvent, site.name)
    assert first.leak and second.leak and first.class_name is None
    assert second.start_ms - first.start_ms == pytest.approx(300_000, abs=1500)
    assert (first.volume_l, second.volume_l) == pytest.approx((0.3, 0.3), abs=0.01)
