"""The scheduler's side of a run: it ends the run on every worker, even if the driver is killed."""

from __future__ import annotations

import asyncio
import pickle
from typing import TYPE_CHECKING

from zooport.run import worker

if TYPE_CHECKING:
    from distributed import Scheduler

_LOOK_SECONDS = 0.5

_watches: dict[str, asyncio.Task[None]] = {}


async def watch(run: str, client: str, dask_scheduler: Scheduler) -> None:
    """End `run` once `client` has gone. Dask itself lets the tasks that have begun go on."""

    async def wait() -> None:
        while client in dask_scheduler.clients:
            await asyncio.sleep(_LOOK_SECONDS)
        await _end_everywhere(run, dask_scheduler)

    _watches[run] = asyncio.create_task(wait())
    _watches[run].add_done_callback(lambda _: _watches.pop(run))


async def end(run: str, dask_scheduler: Scheduler) -> None:
    await _end_everywhere(run, dask_scheduler)
    if run in _watches:
        _watches[run].cancel()


async def _end_everywhere(run: str, scheduler: Scheduler) -> None:
    call = {"op": "run", "function": pickle.dumps(worker.end_run), "args": pickle.dumps((run,))}
    await scheduler.broadcast(msg=call, on_error="ignore")
