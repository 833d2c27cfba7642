"""This package runs a command over a zoo. Its modules, one for each command, join these packages:

- `plan/` lists the sources and makes jobs,
- `incremental/` decides which models to redo,
- `model/` does the work on one model, and
- `execute/` hands that work to Dask as one graph.

One model takes this way from `zooport convert` to the store:

1. `convert.py` lists the source (`plan/listing.py`) and selects the model (`plan/inventory.py`).
2. `plan/source_plan.py` asks `incremental/decide.py` whether it needs work, and makes a task.
3. `session.py` takes the store's lease, and `execute/executor.py` gives Dask the graph.
4. Dask calls `run_batch` in `execute/worker.py`, which runs the task in a process of its own.
5. `convert_model` in `model/convert.py` decodes the net, runs the stages, writes and publishes.
6. The task's outcome returns to `convert.py`, which notes it in the cache for the next run.
"""
