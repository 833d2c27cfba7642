import pytest


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    """Run the runtime in the test's own process, and time it only a few times."""
    monkeypatch.setattr("zooport.quantize.runs._TIMED_SECONDS", 0)
    monkeypatch.setattr("zooport.quantize.evaluator.isolated", lambda call, *args, **_: call(*args))
