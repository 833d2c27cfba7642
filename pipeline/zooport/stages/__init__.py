"""The stages between decoding a net and writing it. They do not depend on Dask or a store.

`order.py` lists the stages, and `run.py` applies them and verifies the result.
"""
