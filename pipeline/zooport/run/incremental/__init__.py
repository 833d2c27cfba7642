"""This package tells whether a model is up to date, by its settings, the cache and `decide`.

The plan asks with what a listing tells, and a task asks again once it has read the model.
"""
