"""This module runs a graph on the user's `distributed` cluster, whose workers may come and go."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import dask.base
import distributed

from zooport.options import Options
from zooport.run.execute import plugins
from zooport.run.execute.graph import Graph, Key
from zooport.run.execute.worker import ClusterError, plugin_name
from zooport.run.task import Outcome
from zooport_codecs import __version__
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.storage.secrets import redact

T = TypeVar("T")

CALL_SECONDS = 30.0  # for the scheduler to answer
REPORT_SECONDS = 15.0  # for a worker to import zooport and report
_POLL_SECONDS = 2.0
_MOST_PROBLEMS = 10
_LOST = "the connection to the Dask scheduler is lost"


class NoAnswerError(ClusterError):
    def __init__(self) -> None:
        super().__init__(f"the Dask cluster gave no answer in {CALL_SECONDS:g} s")


class Cluster:
    """Carries out one run on a cluster. It leaves open a client that is passed in."""

    def __init__(
        self,
        client: distributed.Client | str,
        run: str,
        options: Options,
        warn: Callable[[str], None],
    ) -> None:
        self._owns_client = isinstance(client, str)
        self._client = _connect(client) if isinstance(client, str) else client
        self._name = plugin_name(run)
        self._options = options
        self._warn = warn
        self._is_healthy = True  # until the scheduler or some worker has failed to answer
        self._answering: list[str] = []
        self._last_poll = self._last_had_workers = time.monotonic()

    def set_up(self, paths: Mapping[str, str]) -> None:
        """Check the scheduler and the workers, which must see `paths`, and plug the run in."""
        client, options = self._client, self._options
        version = self._ask(client.run_on_scheduler, plugins.scheduler_probe())
        if version != __version__:
            has = f"has zooport {version}" if version else "lacks zooport"
            raise ClusterError(f"the scheduler {has}; install {__version__} there")
        ending = plugins.scheduler_plugin(self._name, client.id)
        self._ask(client.register_plugin, ending, self._name)
        settings = {
            "timeout": options.timeout,
            "task_memory": options.memory_bytes,
            "most_at_once": options.workers,
        }
        present = set(self._workers())
        # Dask waits for every worker's answer, and a dead node never gives one.
        plugin = plugins.worker_plugin(self._name, dict(paths), settings)
        registration = _in_background(client.register_plugin, plugin, self._name)
        deadline = time.monotonic() + REPORT_SECONDS
        while (silent := present - self._reports().keys()) and time.monotonic() < deadline:
            time.sleep(0.1)
            present &= self._workers().keys()
        if not silent:
            with suppress(TimeoutError):  # so that a worker that joins now gets it too
                registration.exception(CALL_SECONDS)
        self._raise_problems()
        for address in sorted(silent):
            self._is_healthy = False
            self._warn(f"the worker {address} does not answer; the others do its share")
        self._answering = sorted(present - silent)

    def threads(self) -> int:
        return sum(info["nthreads"] for info in self._workers().values())

    def run(self, graph: Graph, deliver: Callable[[Key, list[Outcome]], None]) -> None:
        """Hand over the whole graph, and call `deliver` in this thread for each final node."""
        finished = queue.SimpleQueue[Key]()
        pending = self._submit(graph)
        for key, future in pending.items():
            future.add_done_callback(lambda _, key=key: finished.put(key))
        try:
            while pending:
                self._watch()
                try:
                    key = finished.get(timeout=_POLL_SECONDS / 2)
                    outcomes = self._outcomes(pending[key], graph)
                except queue.Empty:
                    continue
                except NoAnswerError:  # the worker that held the result may be gone
                    pending[key].add_done_callback(lambda _, key=key: finished.put(key))
                    continue
                pending.pop(key).release()  # an adaptive cluster keeps workers that hold results
                deliver(key, outcomes)
        finally:
            for future in pending.values():
                future.release()

    def close(self) -> None:
        """End the run's processes on every worker."""
        patience = CALL_SECONDS if self._is_healthy else _POLL_SECONDS
        client = self._client
        if client.status == "running":
            for remove in (client.unregister_worker_plugin, client.unregister_scheduler_plugin):
                with suppress(Exception):
                    _in_background(remove, self._name).result(patience)
        if self._owns_client:
            with suppress(Exception):
                client.close(timeout=patience)

    def _submit(self, graph: Graph) -> dict[Key, Any]:
        keys = list(graph.finals)
        # Dask would give a silent worker its share, and take it back only after `worker-ttl`.
        preferred = None if self._is_healthy else self._answering or None

        def submit() -> Any:
            with dask.base.annotate(priority=graph.priorities.get):
                return self._client.get(
                    graph.nodes, keys, preferred, allow_other_workers=bool(preferred), sync=False
                )

        return dict(zip(keys, self._ask(submit), strict=True))

    def _outcomes(self, future: Any, graph: Graph) -> list[Outcome]:
        def result() -> list[Outcome]:
            try:
                return list(future.result())
            except distributed.KilledWorker:
                cause = "the workers that ran it were lost"
                return [task.failure(cause, ErrorKind.CRASH) for task in graph.finals[future.key]]

        try:
            return self._ask(result)
        except NoAnswerError:
            raise
        except ClusterError:
            # A worker that lacks zooport fails its task with whatever Python makes of that.
            self._raise_problems()
            raise

    def _watch(self) -> None:
        """Raise if an unfit worker has joined, or if the cluster is gone for good."""
        now = time.monotonic()
        if now - self._last_poll < _POLL_SECONDS:
            return
        self._last_poll = now
        self._raise_problems()
        if self._workers():
            self._last_had_workers = now
        elif now - self._last_had_workers > self._options.wait_for_workers:
            seconds = self._options.wait_for_workers
            raise ClusterError(f"the cluster has had no workers for {seconds:g} s")

    def _workers(self) -> dict[str, Any]:
        return dict(self._ask(partial(self._client.scheduler_info, n_workers=-1))["workers"])

    def _reports(self) -> dict[str, list[str]]:
        """Return the problems that the plug-in has found on each worker."""
        events = self._ask(self._client.get_events, self._name)
        return {report["address"]: report["problems"] for _, report in events}

    def _raise_problems(self) -> None:
        problems = [problem for found in self._reports().values() for problem in found]
        if problems:
            raise ClusterError("\n".join(problems[:_MOST_PROBLEMS]))

    def _ask(self, call: Callable[..., T], *args: Any) -> T:
        """Call one of the client's methods, which have no time limit of their own."""
        if self._client.status != "running":
            raise ClusterError(_LOST)
        try:
            return _in_background(call, *args).result(CALL_SECONDS)
        except TimeoutError:
            self._is_healthy = False
            raise NoAnswerError from None
        except ZooportError:
            raise
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise ClusterError(_LOST) from None
            raise ClusterError(redact(f"the Dask cluster failed: {error!r}")) from None


def _in_background(call: Callable[..., T], *args: Any) -> Future[T]:
    """Start `call` in a thread that cannot keep the process alive, as one of a pool would."""
    future = Future[T]()

    def work() -> None:
        try:
            future.set_result(call(*args))
        except BaseException as error:  # Dask's cancellations are not all Exceptions
            future.set_exception(error if isinstance(error, Exception) else OSError(error))

    threading.Thread(target=work, daemon=True).start()
    return future


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, set_as_default=False)
    except Exception as error:
        raise ClusterError(redact(f"cannot reach the Dask scheduler {address}: {error}")) from None
