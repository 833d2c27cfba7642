"""This package turns jobs into one Dask graph, and runs it on this machine or on a cluster."""
