"""This package runs a command over a zoo. Its modules, one for each command, join these packages:

- `plan/` lists the sources and makes jobs,
- `incremental/` decides which models to redo,
- `model/` does the work on one model, and
- `execute/` hands that work to Dask as one graph.
"""
