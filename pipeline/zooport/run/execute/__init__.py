"""Turning jobs into one Dask graph, and running it on this machine or on a cluster."""
