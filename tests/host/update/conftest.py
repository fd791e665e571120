from tests.device.conftest import starter  # noqa: F401
