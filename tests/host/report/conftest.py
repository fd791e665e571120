import pytest

from motewise.synth import Road, street, synthesise


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene") / "street"
    synthesise(folder, street(nodes=3), Road(minutes=2.5, per_hour=400, most_at_once=2, seed=2))
    return folder
