import pytest

from motewise.modelfile import load_model
from motewise.synth import Road, street, synthesise


@pytest.fixture(scope="session")
def model_file(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    synthesise(folder / "train", street(nodes=4), Road(minutes=8, per_hour=360, most_at_once=2, seed=1))
    said = cli("train", folder / "train", "-o", folder / "road.model").stdout
    assert "Held out" in said and "fixed point" not in said
    return folder / "road.model"


@pytest.fixture(scope="session")
def model(model_file):
    return load_model(model_file)


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene") / "street"
    synthesise(folder, street(nodes=4), Road(minutes=3, per_hour=400, most_at_once=2, seed=2))
    return folder
