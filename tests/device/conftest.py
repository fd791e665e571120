import numpy as np
import pytest

from motewise.road import load_road_model
from motewise.synth import Road, Scene
from motewise.virtual import VirtualCluster
from tests.device.bench import Bench, road_site


@pytest.fixture(scope="session")
def starter():
    return load_road_model("starter")


@pytest.fixture(scope="session")
def road():
    """Two minutes of well-spaced vehicles: the I2S words that one node hears, and when each is closest."""
    scene = Scene(
        road_site(),
        Road(minutes=2, per_hour=240, most_at_once=1, platoon=0, snr_db=25, ambient=["town"], distractors_per_hour=0),
    )
    words = np.concatenate([block[0] for block in scene.blocks()]).astype(np.int32) << 16
    return words, [label.middle_s for label in scene.labels]


@pytest.fixture
def bench(tmp_path, starter):
    return lambda *arguments, **options: Bench(tmp_path, starter, *arguments, **options)


@pytest.fixture
def no_naps(monkeypatch):
    monkeypatch.setattr("motewise_core.road.node.Node.sleep_ms", lambda node: 0)


@pytest.fixture
def cluster(tmp_path):
    """A blank head and node."""
    with VirtualCluster(road_site(), tmp_path / "boards", speed=10) as boards:
        yield boards
