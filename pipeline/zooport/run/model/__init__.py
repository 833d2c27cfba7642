"""These tasks do the work on one model, as ordinary functions that know nothing of Dask."""
