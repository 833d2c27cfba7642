"""Running a command over a zoo.

`plan/` lists what there is and decides what to do, `model/` does the work on one model, and
`execute/` hands that work to Dask as one graph. The modules here join them, one for each command.
"""
