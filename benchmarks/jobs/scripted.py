"""zooport's job as a user would script it: an optimiser under Dask, then zarr-python and PyYAML."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.jobs.optimise import OPTIMISERS, optimise


def convert(peer: str, source: Path, dest: str, storage: dict[str, Any]) -> None:
    from benchmarks.jobs.scripted_store import store_model

    with tempfile.TemporaryDirectory() as folder:
        optimised = Path(folder, source.name)
        optimise(peer, source, optimised)
        store_model(optimised, dest, storage)


def main() -> None:
    from distributed import Client, LocalCluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=OPTIMISERS)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("dest")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--onnx-only", action="store_true", help="stop after the optimiser")
    parser.add_argument("--storage", type=json.loads, default={}, help="fsspec's options, as JSON")
    given = parser.parse_args()
    with (
        LocalCluster(
            n_workers=given.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        tasks = [
            client.submit(optimise, given.peer, given.zoo / name, Path(given.dest, name))
            if given.onnx_only
            else client.submit(
                convert, given.peer, given.zoo / name, f"{given.dest}/{name}", given.storage
            )
            for name in given.models
        ]
        client.gather(tasks)


if __name__ == "__main__":
    main()
