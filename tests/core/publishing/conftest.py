import pytest

from tests.core.publishing.rig import WifiRig
from tests.host.mqtt.conftest import mosquitto as mosquitto


@pytest.fixture
def head(mosquitto, tmp_path):
    return lambda **options: WifiRig(tmp_path / "board", mosquitto.port, **options)
