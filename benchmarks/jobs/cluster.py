"""Convert SOURCE into STORE on a cluster of WORKERS, and write to RESULT how long each was busy."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from distributed import Client, LocalCluster, get_task_stream

import zooport


def main(source: str, store: str, workers: str, result: str) -> None:
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=int(workers), threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        busy = dict.fromkeys(client.nthreads(), 0.0)
        with get_task_stream(client) as stream:
            run = zooport.convert(source, store, client=client)
    if not run.ok:
        sys.exit(run.failed[0].error)
    for task in stream.data:
        spans = [span for span in task["startstops"] if span["action"] == "compute"]
        busy[task["worker"]] += sum(span["stop"] - span["start"] for span in spans)
    Path(result).write_text(json.dumps({"seconds": run.seconds, "busy_seconds": [*busy.values()]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
