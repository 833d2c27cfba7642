"""Where batches run: on a Dask cluster, ours or the user's, or straight from this process."""

from __future__ import annotations

import logging
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from zooport.run import worker
from zooport.run.worker import Batch, Crash
from zooport.terminal.text import safe
from zooport_codecs import __version__
from zooport_codecs.errors import ZooportError
from zooport_codecs.storage.secrets import redact

if TYPE_CHECKING:
    from distributed import Client

    from zooport.run.tasks import Outcome

WAIT_FOR_WORKERS_SECONDS = 600.0
_CALL_SECONDS = 30.0
_LOOK_SECONDS = 2.0
_LOST = "the connection to the Dask scheduler is lost"
_QUIET = {  # nobody can look at a cluster without a dashboard
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}

# Gives a batch's outcomes, or raises what stops the run.
Finished: TypeAlias = Callable[[], "list[Outcome | Crash]"]


class ClusterError(ZooportError):
    pass


class Cluster(ABC):
    def __init__(self, run: str, slots: int) -> None:
        self.run = run
        self._slots = slots

    def slots(self) -> int:
        """How many batches can run at once."""
        return self._slots

    def memory_per_slot(self) -> int | None:
        """None if the slots share this machine's memory."""
        return None

    @abstractmethod
    def submit(self, batch: Batch, done: Callable[[Finished], None]) -> None:
        """Start the batch. `done` is called from another thread."""

    def close(self) -> None:
        worker.end_run(self.run)


class Direct(Cluster):
    """No Dask, for jobs that take less time than starting it."""

    def __init__(self, run: str, slots: int) -> None:
        super().__init__(run, slots)
        self._pool = ThreadPoolExecutor(slots)

    def submit(self, batch: Batch, done: Callable[[Finished], None]) -> None:
        self._pool.submit(worker.run_batch, batch).add_done_callback(lambda f: done(f.result))

    def close(self) -> None:
        super().close()
        self._pool.shutdown(cancel_futures=True)


class _OnDask(Cluster):
    def __init__(self, run: str, slots: int, client: Client) -> None:
        super().__init__(run, slots)
        self._client = client
        self._futures: set[Any] = set()  # Dask cancels a task when its future is dropped

    def submit(self, batch: Batch, done: Callable[[Finished], None]) -> None:
        from distributed import KilledWorker

        def outcomes() -> list[Outcome | Crash]:
            self._futures.discard(future)
            try:
                return list(future.result(timeout=_CALL_SECONDS))
            except KilledWorker:
                return [Crash("the workers that ran it were lost")] * len(batch.tasks)
            except ZooportError:
                raise
            except Exception as error:
                if self._client.status != "running":
                    raise ClusterError(_LOST) from None
                raise ClusterError(redact(f"the Dask cluster failed: {error!r}")) from None

        key = f"zooport-{os.urandom(8).hex()}"
        try:
            future = self._client.submit(worker.run_batch, batch, key=key)
        except Exception:
            if self._client.status != "running":
                raise ClusterError(_LOST) from None
            raise
        self._futures.add(future)
        future.add_done_callback(lambda _: done(outcomes))


class _InProcess(_OnDask):
    """A scheduler and a worker inside this process, whose threads each drive a process.

    Worker processes of Dask's own would take 2.3 s to start and stop, take tasks from any local
    user, and run the user's script again unless it has a `__main__` guard.
    """

    def __init__(self, run: str, slots: int) -> None:
        import dask.config
        import distributed
        from distributed.comm.inproc import global_manager

        # Otherwise Dask looks for this machine's route to the internet, just to name itself.
        global_manager._ip = global_manager._ip or "127.0.0.1"
        common = {"protocol": "inproc://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        threads = {"nthreads": slots, "memory_limit": None}
        try:
            with dask.config.set(_QUIET):
                self._cluster = distributed.SpecCluster(
                    scheduler={"cls": distributed.Scheduler, "options": common},
                    workers={"zooport": {"cls": distributed.Worker, "options": common | threads}},
                    silence_logs=logging.CRITICAL,
                )
            client = distributed.Client(self._cluster, set_as_default=False)
        except Exception as error:
            while isinstance(error.__cause__, Exception):  # Dask says only what failed to start
                error = error.__cause__
            raise ClusterError(f"cannot start a local Dask cluster: {error!r}") from None
        super().__init__(run, slots, client)

    def close(self) -> None:
        super().close()
        with suppress(Exception):
            self._client.close(timeout=_CALL_SECONDS)
            self._cluster.close(timeout=_CALL_SECONDS)


class Local(Cluster):
    """Dask in this process. The first batches begin at once, rather than wait while it starts."""

    def __init__(self, run: str, slots: int) -> None:
        super().__init__(run, slots)
        self._head_start, self._given = Direct(run, slots), 0
        self._dask: _InProcess | None = None

    def submit(self, batch: Batch, done: Callable[[Finished], None]) -> None:
        (self._dask or self._head_start).submit(batch, done)
        self._given += 1
        if self._given == self._slots:
            try:
                self._dask = _InProcess(self.run, self._slots)
            except ClusterError as error:
                logging.getLogger("zooport").warning("%s; going on without it", safe(str(error)))

    def close(self) -> None:
        self._head_start.close()
        if self._dask is not None:
            self._dask.close()


class Existing(_OnDask):
    """The user's cluster, whose workers may come and go."""

    def __init__(self, run: str, client: Client | str, paths: Mapping[str, str]) -> None:
        """Workers must be able to see `paths`, each of which is given with what it stands for."""
        from zooport.run import orphans  # asyncio is slow to import

        self._owns_client = isinstance(client, str)
        super().__init__(run, 0, _connect(client) if isinstance(client, str) else client)
        self._memory, self._looked = 0, 0.0
        self._last_seen = time.monotonic()
        self._answers = True  # a scheduler that has failed to is not waited for again
        try:
            while not self.slots():
                time.sleep(_LOOK_SECONDS / 4)
            self._check_workers(paths)
            self._ask(self._client.run_on_scheduler, orphans.watch, run, self._client.id)
        except BaseException:
            self.close()
            raise

    def slots(self) -> int:
        now = time.monotonic()
        if now - self._looked > _LOOK_SECONDS or not self._slots:
            self._looked = now
            scheduler = self._client.scheduler
            if scheduler is None:
                raise ClusterError(_LOST)
            workers = self._ask(scheduler.identity, n_workers=-1)["workers"].values()
            self._slots = sum(info["nthreads"] for info in workers)
            shares = [(info["memory_limit"] or 0) // info["nthreads"] for info in workers]
            self._memory = min(filter(None, shares), default=self._memory)
        if self._slots:
            self._last_seen = now
        elif now - self._last_seen > WAIT_FOR_WORKERS_SECONDS:
            raise ClusterError(f"the cluster has had no workers for {WAIT_FOR_WORKERS_SECONDS:g} s")
        return self._slots

    def memory_per_slot(self) -> int:
        return self._memory or sys.maxsize

    def _check_workers(self, paths: Mapping[str, str]) -> None:
        # Nested, so that it travels by value, to processes that may have no zooport to import.
        def probe(paths: list[str]) -> tuple[str | None, list[str]]:
            import importlib
            import os

            try:
                importlib.import_module("zooport.run.worker")
                version = importlib.import_module("zooport_codecs").__version__
            except ImportError:
                version = None
            return version, [path for path in paths if not os.path.exists(path)]

        client = self._client
        answers = self._ask(client.run, probe, list(paths), on_error="return")
        answers = {f"the worker {address}": answer for address, answer in answers.items()}
        answers["the scheduler"] = self._ask(client.run_on_scheduler, probe, [])
        problems = []
        for who, answer in answers.items():
            if isinstance(answer, Exception):
                if not isinstance(answer, OSError):  # that one has only just left
                    problems.append(f"{who} cannot run zooport: {answer!r}")
                continue
            version, unseen = answer
            if version != __version__:
                has = f"has zooport {version}" if version else "lacks zooport"
                problems.append(f"{who} {has}; install {__version__} there")
            problems += [f"{who} cannot see {paths[path]}; use shared storage" for path in unseen]
        if problems:
            raise ClusterError("\n".join(problems[:10]))

    def _ask(self, call: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Within `sync`, a client's methods are coroutines, and so can be given a time limit."""
        if self._client.status != "running":
            raise ClusterError(_LOST)
        try:
            return self._client.sync(call, *args, callback_timeout=_CALL_SECONDS, **options)
        except TimeoutError:
            self._answers = False
            raise ClusterError(f"the Dask cluster gave no answer in {_CALL_SECONDS:g} s") from None
        except OSError:
            raise ClusterError(_LOST) from None
        except Exception as error:
            raise ClusterError(redact(f"the Dask cluster failed: {error!r}")) from None

    def close(self) -> None:
        from zooport.run import orphans

        with suppress(Exception):
            self._futures.clear()
            if self._answers:
                self._ask(self._client.run_on_scheduler, orphans.end, self.run)
        if self._owns_client:
            with suppress(Exception):
                self._client.close(timeout=_CALL_SECONDS if self._answers else _LOOK_SECONDS)


def _connect(address: str) -> Client:
    from distributed import Client

    try:
        return Client(address, set_as_default=False)
    except Exception as error:
        raise ClusterError(redact(f"cannot reach the Dask scheduler {address}: {error}")) from None


def configured_scheduler() -> Client | str | None:
    """The cluster that Dask's own settings or a current Client name. Importing Dask can wait."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()  # type: ignore[no-any-return]
    folders = [Path("/etc/dask"), Path(sys.prefix, "etc/dask"), Path.home() / ".config/dask"]
    has_files = any(folder.exists() for folder in folders)
    if has_files or "dask" in sys.modules or any(name.startswith("DASK_") for name in os.environ):
        import dask.config

        return dask.config.get("scheduler-address", None) or None
    return None
