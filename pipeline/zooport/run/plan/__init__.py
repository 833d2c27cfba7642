"""This package decides what a run must do, in the driver and without Dask."""
