from tests.device.conftest import bench, cluster, no_naps, road, starter  # noqa: F401
