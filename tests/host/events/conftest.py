import pytest

from motewise.events import from_class, train_events
from motewise.modelfile import save_model
from tests.host.events.house import SHAPES, house


@pytest.fixture(scope="session")
def trained():
    return train_events([from_class(house([name] * 40, seed), name) for seed, name in enumerate(SHAPES)])


@pytest.fixture(scope="session")
def model_file(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("water") / "water.mote"
    save_model(trained.model, path)
    return path
