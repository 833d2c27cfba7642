"""These Dask plug-ins set a run up on each worker, and end it even if the driver is killed.

Their classes are made inside functions, so that they travel by value: a worker that lacks zooport
must be able to say so, and must not be harmed by a plug-in that it cannot load.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin

from zooport_codecs import __version__


def worker_plugin(name: str, paths: Mapping[str, str], settings: Mapping[str, Any]) -> WorkerPlugin:
    """Return a plug-in that checks each worker, also one that joins later, and logs what it finds.

    Workers must see `paths`, each given with the folder that it stands for. `settings` are plain
    keywords for `ClusterWorker`.
    """
    wanted = __version__

    class RunOnWorker(WorkerPlugin):
        worker: Any = None
        problems: list[str] | None = None

        def setup(self, worker: Any) -> None:
            import importlib
            import os

            problems = []
            try:
                version = importlib.import_module("zooport_codecs").__version__
                if version != wanted:
                    problems.append(f"has zooport {version}; install {wanted} there")
                else:
                    module = importlib.import_module("zooport.run.execute.cluster_worker")
                    self.worker = module.ClusterWorker(worker, name, **settings)
            except ImportError:
                problems.append(f"lacks zooport; install {wanted} there")
            except Exception as error:
                problems.append(f"cannot run zooport: {error!r}")
            for path, folder in paths.items():
                if not os.path.exists(path):
                    problems.append(f"cannot see {folder}; use shared storage")
            self.problems = [f"the worker {worker.address} {problem}" for problem in problems]
            worker.log_event(name, {"address": worker.address, "problems": self.problems})

        def teardown(self, worker: Any) -> None:
            if self.worker is not None:
                self.worker.close()

    return RunOnWorker()


def scheduler_plugin(name: str, driver: str) -> SchedulerPlugin:
    """Return a plug-in that ends the run when the client `driver` goes.

    Dask itself would let the tasks that have begun go on.
    """

    class EndWithDriver(SchedulerPlugin):
        async def remove_worker_plugin(self, scheduler: Any) -> None:
            import contextlib

            with contextlib.suppress(ValueError, OSError):  # it is gone, or some worker is
                await scheduler.unregister_worker_plugin(None, name)
            scheduler.remove_plugin(name)

        def remove_client(self, scheduler: Any, client: str) -> None:
            import asyncio

            if client == driver:
                self.removal = asyncio.ensure_future(self.remove_worker_plugin(scheduler))

    return EndWithDriver()


def scheduler_probe() -> Any:
    """Return a function that gives the version of zooport where it runs, or None."""

    def installed_version() -> str | None:
        import importlib

        try:
            importlib.import_module("zooport.run.execute.worker")
            return str(importlib.import_module("zooport_codecs").__version__)
        except ImportError:
            return None

    return installed_version
