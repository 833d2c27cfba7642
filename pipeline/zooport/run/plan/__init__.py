"""Deciding what a run must do, in the driver and without Dask."""
