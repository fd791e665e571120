"""The benchmark's files, each made on first use. A name is a kind and a size, such as `wav-40` or `flows-10000`."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import av
import numpy as np
import pandas as pd
import soundfile

from motewise.flash import build_bundle
from motewise.modelfile import save_model
from motewise.recording import Label, open_recording, write_labels
from motewise.road import load_road_model
from motewise.runtimes import cache_folder, host_arch
from motewise.site import load_site
from motewise.site.template import create_site_file
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from tools.benchmark.generated_log import make_log
from tools.road.bench import Bench
from tools.updates.changes import retrained

BOARD_SPEED = 50
_START_S = 1_700_000_000
_FIXTURES = {"tap": (12, 35), "shower": (150, 105), "cistern": (40, 80)}  # seconds, mL/s
_ACTIVITIES = ("cook", "eat", "wash", "dress", "read", "clean")


def _flow_table(rows: int) -> pd.DataFrame:
    flows_ml_s = np.random.default_rng(0).integers(0, 2000, rows) / 10
    return pd.DataFrame({"time": _START_S + np.arange(rows), "flow": flows_ml_s})


def _write_noise(path: Path, minutes: float, rate_hz: int, channels: int, subtype: str) -> None:
    second = np.random.default_rng(0).integers(-3000, 3000, (rate_hz, channels), np.int16)
    with soundfile.SoundFile(path, "w", rate_hz, channels, subtype, format="WAV") as sound:
        for _ in range(round(60 * minutes)):
            sound.write(second)


def write_bundle(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


class Inputs:
    """With `shared`, the roads are the road benchmark's `busy` and `train`. All else is generated."""

    def __init__(self, folder: Path, shared: Path | None) -> None:
        self.folder = folder
        self._scenes = Bench(shared, cache_folder() / "scenes/test", None) if shared else None

    def need(self, name: str) -> Path:
        path = self.folder / name
        if not path.exists():
            kind, size = name.split("-")
            draft = self.folder / f"draft of {name}"  # making one input may need another
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            getattr(self, "_" + kind)(draft / name, int(size))
            (draft / name).rename(path)
            draft.rmdir()
        return path

    def _flac(self, path: Path, minutes: int) -> None:
        if self._scenes:
            path.symlink_to(self._scenes.scene({40: "busy", 60: "train"}[minutes]))
        else:
            synthesise(path, road=Road(minutes=minutes, most_at_once=2, seed=minutes), flac=True)

    def _wav(self, path: Path, minutes: int) -> None:
        """The 40-minute road, cut short or repeated."""
        source = open_recording(self.need("flac-40"))
        path.mkdir()
        shutil.copy(source.path / "site.toml", path)
        for node_id, file in source.sources.items():
            samples, rate_hz = soundfile.read(file.path, 60 * minutes * 16000, dtype="int16")
            with soundfile.SoundFile(path / f"node{node_id}.wav", "w", rate_hz, 1) as sound:
                for _ in range(max(1, minutes // 40)):
                    sound.write(samples)
        labels = [
            Label(label.start_s + shift_s, label.end_s + shift_s, label.name)
            for shift_s in range(0, 60 * minutes, 2400)
            for label in source.require_labels()
        ]
        write_labels([label for label in labels if label.end_s < 60 * minutes], path / "labels.txt")

    def _pair(self, path: Path, minutes: int) -> None:
        synthesise(path, street(1, pair_m=0.2), Road(minutes=minutes, seed=minutes))

    def _phone(self, path: Path, minutes: int) -> None:
        """One node's sound as a phone would store it: AAC at 48 kHz."""
        path.mkdir()
        with av.open(self.need(f"wav-{minutes}") / "node1.wav") as source, av.open(path / "kerb.m4a", "w") as target:
            stream = target.add_stream("aac", 48_000, layout="mono")
            for frame in chain(source.decode(audio=0), [None]):
                target.mux(stream.encode(frame))

    def _street(self, path: Path, nodes: int) -> None:
        """A minute of traffic, and a site file with a key."""
        synthesise(path, street(nodes), Road(minutes=1, per_hour=360))
        create_site_file(load_site(path), path / "keyed.toml")

    def _retrained(self, path: Path, _: int) -> None:
        save_model(retrained(load_road_model("starter")), path)

    def _log(self, path: Path, days: int) -> None:
        make_log(path, days)

    def _epochs(self, path: Path, rows: int) -> None:
        _flow_table(rows).to_csv(path, index=False)

    def _commas(self, path: Path, rows: int) -> None:
        _flow_table(rows).to_csv(path, index=False, sep=";", decimal=",")

    def _iso(self, path: Path, rows: int, date_format: str | None = None) -> None:
        _flow_table(rows).astype({"time": "datetime64[s]"}).to_csv(path, index=False, date_format=date_format)

    def _dayfirst(self, path: Path, rows: int) -> None:
        self._iso(path, rows, "%d/%m/%Y %H:%M:%S")

    def _mono(self, path: Path, minutes: int) -> None:
        _write_noise(path, minutes, 16000, 1, "PCM_16")

    def _second(self, path: Path, seconds: int) -> None:
        path.mkdir()
        _write_noise(path / "node1.wav", seconds / 60, 16000, 1, "PCM_16")

    def _stereo(self, path: Path, minutes: int) -> None:
        _write_noise(path, minutes, 96000, 2, "PCM_24")

    def _flows(self, path: Path, readings: int) -> None:
        """A trace of each fixture, a reading a second."""
        rng = np.random.default_rng(readings)
        path.mkdir()
        for name, (usual_s, usual_ml_s) in _FIXTURES.items():
            flows_ml_s, at = np.zeros(readings // len(_FIXTURES), int), 30
            while (end := at + 3 + round(usual_s * rng.lognormal(0, 0.5))) < len(flows_ml_s):
                flows_ml_s[at:end] = usual_ml_s * rng.lognormal(0, 0.3) * rng.lognormal(0, 0.1, end - at)
                at = end + 30
            table = pd.DataFrame({"time": _START_S + np.arange(len(flows_ml_s)), "flow": flows_ml_s})
            table.to_csv(path / f"{name}.csv", index=False)
        house = pd.concat(pd.read_csv(path / f"{name}.csv") for name in _FIXTURES)
        house.assign(time=_START_S + np.arange(len(house))).to_csv(path / "house.csv", index=False)

    def _table(self, path: Path, rows: int) -> None:
        """Eight sensors that each follow a daily swing in their own way."""
        rng = np.random.default_rng(rows)
        field = 20 + 3 * np.sin(np.arange(rows) / 229) + np.sin(np.arange(rows) / 37)
        readings = field[:, None] + np.sin(field[:, None] * np.arange(8) / 9) + rng.normal(0, 0.3, (rows, 8))
        table = pd.DataFrame(readings, columns=[f"mote{at}" for at in range(8)]).assign(field=field)
        table.round(2).to_csv(path, index=False)

    def _home(self, path: Path, days: int) -> None:
        """A log for each day, of 300 events. Each activity sets off its own sensors, and some of its neighbours'."""
        rng = np.random.default_rng(days)
        path.mkdir()
        for day in range(days):
            doing = np.repeat(rng.permutation(len(_ACTIVITIES)), 50)
            sensors = np.repeat(np.rint(rng.normal(4 * doing[::2], 2)).astype(int) % 24, 2)
            columns = {
                "time": _START_S + 86400 * day + rng.integers(1, 12, len(doing)).cumsum(),
                "sensor": [f"M{sensor:02}" for sensor in sensors],
                "value": ["ON", "OFF"] * (len(doing) // 2),
                "activity": np.array(_ACTIVITIES)[doing],
            }
            pd.DataFrame(columns).to_csv(path / f"day{day}.csv", index=False)

    def _survey(self, path: Path, rows: int) -> None:
        """A source at known places among 16 receivers, with 4 dB of scatter."""
        rng = np.random.default_rng(rows)
        path.mkdir()
        names, places_m = [f"rx{at}" for at in range(16)], 33.0 * np.mgrid[:4, :4].reshape(2, -1).T
        sources_m = rng.uniform(2, 97, (rows, 2))
        levels_db = rng.normal(-30 - 26 * np.log10(1 + np.linalg.norm(sources_m[:, None] - places_m, axis=2)), 4)
        pd.DataFrame({"sensor": names, "x": places_m[:, 0], "y": places_m[:, 1]}).to_csv(
            path / "sensors.csv", index=False
        )
        table = pd.DataFrame(np.hstack([sources_m, levels_db]), columns=["x", "y", *names])
        table.round(2).to_csv(path / "readings.csv", index=False)

    @contextmanager
    def boards(self, nodes: int, flashed: bool = True, backlog_s: float = 0, speed: float = 1) -> Iterator[str]:
        """Run a street's virtual boards, and yield the head's port. A blank head's files are put in `out/bundle`."""
        road, model = self.need(f"street-{nodes}"), load_road_model("starter")
        site = load_site(road / "keyed.toml")
        with VirtualCluster(site, self.folder / "out/boards", road, reboot_on_open=False) as cluster:
            if flashed:
                cluster.install(model)
            else:
                files = build_bundle(site, model, "head", cluster.head.hardware.board, host_arch())
                write_bundle(files, self.folder / "out/bundle")
            cluster.run_for(5 + backlog_s)
            cluster.speed = speed
            yield cluster.head.port
