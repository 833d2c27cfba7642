"""How a run shares out this machine."""

from types import SimpleNamespace

from zooport.options import Options
from zooport.run.execute.local import local_limits


def test_the_limits_are_those_that_dask_finds_in_the_cgroup(monkeypatch):
    monkeypatch.setattr("dask.system.cpu_count", lambda: 5)
    monkeypatch.setattr("distributed.system.memory_limit", lambda: 400 << 30)
    limits = local_limits(Options(), [SimpleNamespace(size=1 << 30)] * 20, is_store_local=True)
    assert (limits.slots, limits.memory) == (5, 300 << 30)
