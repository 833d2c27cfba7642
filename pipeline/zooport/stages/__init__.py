"""What is done to one net between decoding and writing. Nothing here knows of Dask or a store.

`order.py` lists the stages, and `run.py` applies them and verifies the result.
"""
