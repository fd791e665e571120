"""Every Python example of the released docs runs, unedited and in a new process, on today's code."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import soundfile

from motewise.road import load_road_model
from motewise.site import load_site
from motewise.synth import Road, Scene, street, synthesise
from motewise.virtual import VirtualCluster
from tests.host.activity import homes
from tests.host.events import house
from tests.host.locate import worlds
from tests.host.mqtt.conftest import Mosquitto
from tests.release.docs import examples
from tests.release.run_example import BROKER

SITE = f"""name = "Mill Lane"
classes = ["light", "heavy"]
zone_m = [-10, 30]
key = "{"5e" * 16}"
node = [{{id = 1, x_m = 0, y_m = 6}}, {{id = 2, x_m = 20, y_m = -6}}]
"""


class Setup:
    """Prepares what an example assumes. Each public method is named in EXAMPLES."""

    def __init__(self, folder, request, cleanup):
        self.folder, self._request, self._cleanup = folder, request, cleanup
        self.options, self.env = [], dict(os.environ)

    def _released(self, *names):
        return [self._request.getfixturevalue("released")(name) for name in names]

    def home_logs(self):
        (self.folder / "labelled").mkdir()
        for day, plan in enumerate(homes.days(4)):
            (self.folder / f"labelled/{day}.csv").write_text(homes.csv_text(homes.rows_of(plan, day)))
        (self.folder / "today.csv").write_text(homes.csv_text(homes.rows_of(["read"], 9)))

    def kerbside(self):
        scene = Scene(street(nodes=1), Road(minutes=1, per_hour=300))
        soundfile.write(self.folder / "kerbside.wav", np.concatenate([block[0] for block in scene.blocks()]), 16000)

    def flows(self):
        for name, uses in {"shower": ["shower"] * 10, "tap": ["tap"] * 10, "house": ["tap", "shower"]}.items():
            house.write(self.folder / f"{name}.csv", house.house(uses))

    def street(self):
        synthesise(self.folder / "street", street(nodes=2), Road(minutes=0.5, per_hour=600))

    def demo(self):
        (self.folder / "motewise-demo").mkdir()
        for name, minutes in ("train", 3), ("street", 1):
            road = Road(minutes=minutes, per_hour=400, mix={"light": 0.5, "heavy": 0.5}, most_at_once=2, seed=minutes)
            synthesise(self.folder / "motewise-demo" / name, street(nodes=2), road)

    def site(self):
        (self.folder / "site.toml").write_text(SITE)

    def tables(self):
        readings = np.random.default_rng(0).uniform(15, 25, (60, 2))
        rows = np.column_stack([readings, readings.mean(axis=1)])
        worlds.write_table(self.folder / "readings.csv", ["north", "south", "field_mean"], rows)
        worlds.write_table(self.folder / "today.csv", ["north", "south"], [(18.5, 22.5)])

    def field_model(self):
        self._released("fuse.model")[0].rename(self.folder / "field.model")

    def hall(self):
        names, survey = list(worlds.SENSORS.names), worlds.survey(0.5, rows=40)
        worlds.write_sensors(self.folder / "sensors.csv")
        rows = np.hstack([survey.places_m, survey.levels_db])
        worlds.write_table(self.folder / "survey.csv", ["x", "y", *names], rows)
        worlds.write_table(self.folder / "readings.csv", names, worlds.levels_db([[[20.5, 70.5]]]))
        synthesise(self.folder / "recording", street(nodes=4), Road(minutes=0.5, per_hour=600))

    def theta_and_y(self):
        (self.folder / "given.py").write_text(
            "import numpy\n"
            "from motewise import locate\n"
            "theta = numpy.random.default_rng(0).normal(size=(20, 50))\n"
            "y = theta[:, 7] + theta[:, 30]\n"
        )
        self.options += ["--given", "given.py"]

    def head(self):
        """Running virtual boards, whose head is the one board that is plugged in."""
        self.site()
        self.street()
        site = load_site(self.folder / "site.toml")
        cluster = VirtualCluster(site, self.folder / "boards", self.folder / "street", speed=25)
        self._cleanup.enter_context(cluster).install(load_road_model("starter"))
        self.options += ["--head", cluster.head.port]

    def broker(self):
        """Mosquitto on loopback, with a certificate for the docs' host name."""
        program = self._request.getfixturevalue("program")
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-keyout", key]
        request += ["-addext", f"subjectAltName=DNS:{BROKER[0]}", "-out", certificate]
        subprocess.run([program("openssl"), *request], check=True, capture_output=True)
        server = Mosquitto(program("mosquitto"), self.folder)
        self._cleanup.callback(server.kill)
        server.start("allow_anonymous true", f"certfile {certificate}", f"keyfile {key}")
        self.options += ["--broker", str(server.port)]
        self.env["MOTEWISE_MQTT_CA"] = str(certificate)

    def log(self):
        self._released("count.db")

    def model_and_levels(self):
        self._released("road.model", "street")


# Each example's preparations, a pattern for what it prints, and the files that it writes.
EXAMPLES = {
    "activity-1": ([Setup.home_logs], r"^read\n\[.*'read'\]$", ""),
    "api-1": ([], r"\A(\d+\.\d+ -?1 \d+\.\d+\n){3}\Z", "lane.db lane.html"),
    "counting-1": ([], r"\A6600 1 45\.0\n\Z", ""),
    "detection-1": ([Setup.kerbside], r"^a vehicle at \d+\.\d\d s$", ""),
    "events-1": ([Setup.flows], r"\A1\.0\n\S+ tap .*\n\S+ shower .*\n\Z", "days.png"),
    "evidence-1": ([], r"\A\{2: 1\.0\}\n0\.495 0\.505\n\Z", ""),
    "files-1": ([Setup.street], r"zone_cm.*Label\(", "copy/node1.levels copy/labels.txt"),
    "flashing-1": ([Setup.site], r"\Ahead on .*\n\[.*'journal'.*\]$", "virtual/head/main.py virtual/node2/main.py"),
    "fuse-1": ([Setup.tables], r"\Alinear \{.*\n\[20\.[45]\d*\]\n\Z", "field.model"),
    "fuse-2": ([Setup.field_model], r"\A17\.\d+\n\Z", ""),
    "fuse-3": ([], r"\A\Z", ""),
    "hardware-1": ([], r"\Axtensawin .*\d", ""),
    "locate-1": ([Setup.hall], r"\A0 (19|2[01])\.\d+ (69|7[01])\.\d+\n", "hall.model"),
    "locate-2": ([Setup.theta_and_y], r"\A\Z", ""),
    "monitoring-1": ([Setup.head], r"^Coverage\(", "count.db all-sites.db"),
    "mqtt-1": ([Setup.head, Setup.broker], r"^Collected\(.*gateways=1", "all.db"),
    "report-1": ([Setup.log], r"\A48 ", "report.html"),
    "report-2": ([Setup.model_and_levels], r"\A\Z", "count.db diagnostic.html"),
    "road-1": ([Setup.demo], r" Pass\(time_s=.*\) \d+\.\d+$", "road.model"),
    "signal-1": ([], r"\A-20\.0\n\Z", ""),
    "signal-2": ([], r"\A\Z", ""),
    "synth-1": ([], r"\AVehicle\(.*\n(\(3, \d+\)\n)+\Z", "three-nodes/site.toml three-nodes/node3.wav"),
}


def test_no_example_is_left_out(first_release):
    assert sorted(examples(first_release.folder)) == sorted(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, first_release, tmp_path, request):
    preparations, printed, written = EXAMPLES[name]
    (tmp_path / "example.py").write_text(examples(first_release.folder)[name], "utf-8")
    with ExitStack() as cleanup:
        setup = Setup(tmp_path, request, cleanup)
        for prepare in preparations:
            prepare(setup)
        command = [sys.executable, "-P", Path(__file__).with_name("run_example.py"), "example.py", *setup.options]
        done = subprocess.run(command, cwd=tmp_path, env=setup.env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert re.search(printed, done.stdout, re.M), done.stdout
    assert all((tmp_path / file).stat().st_size for file in written.split())
