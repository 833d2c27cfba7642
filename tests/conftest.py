import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.zoos import save_convnet
from zooport.isolation import NO_TELEMETRY
from zooport_codecs.storage import Location

os.environ.update(NO_TELEMETRY, AWS_EC2_METADATA_DISABLED="true")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def in_process(monkeypatch):
    """Do tasks in the test's own process, which has imported everything already."""
    monkeypatch.setattr(Location, "is_process_local", True)


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr("zooport_codecs.storage.folder.BACKOFF_SECONDS", (0, 0))


@pytest.fixture
def zoo(tmp_path):
    """A folder with the models `a.onnx` and `vision/b.onnx`, and a file that is no model."""
    folder = tmp_path / "zoo"
    save_convnet(folder / "a.onnx", seed=1)
    save_convnet(folder / "vision" / "b.onnx", seed=2, external=True)
    (folder / "labels.txt").write_text("cat\ndog\n")
    return folder


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"
