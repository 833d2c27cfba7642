"""Inputs that the user supplies for verification."""

from __future__ import annotations

import io
from collections.abc import Iterable

import numpy as np

from zooport.options import ModelOptions
from zooport.verify import Verdict
from zooport.verify.reasons import Reason
from zooport_codecs.errors import UsageError
from zooport_codecs.graph import Array
from zooport_codecs.storage import Location


def given_inputs(options: ModelOptions, names: Iterable[str]) -> dict[str, Array] | Verdict:
    """The arrays of `verify_data`, if it is set, or a skip if none has one of the inputs' names."""
    if not options.verify_data:
        return {}
    data = _load_arrays(options.verify_data)
    if data.keys().isdisjoint(names):
        detail = f"it holds {sorted(data)}"
        return Verdict("skipped", Reason.DATA_DOES_NOT_FIT, detail)
    return data


def _load_arrays(url: str) -> dict[str, Array]:
    """The arrays of the `.npz` at a path or URL."""
    location, name = Location.of(url).split()
    folder = location.open()
    if folder.stat(name) is None:
        raise UsageError(f"verify_data: the file {name} does not exist")
    content = io.BytesIO(folder.read(name))
    try:
        with np.load(content, allow_pickle=False) as archive:
            return dict(archive)
    except Exception as error:  # NumPy and zipfile have many ways to refuse a file
        raise UsageError(f"verify_data: {name} is not an .npz of plain arrays") from error
