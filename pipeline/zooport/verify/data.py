"""Samples that the user supplies in an `.npz`, and cutting them into batches."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from zooport.dialects.runtime import Port, is_fixed
from zooport.options import ModelOptions
from zooport.verify.inputs.guesses import by_port, fed_type
from zooport.verify.inputs.sizes import LENGTH, wanted_size
from zooport_codecs.errors import UsageError
from zooport_codecs.graph import Array, dtypes
from zooport_codecs.storage import Location

Batch = dict[str, Array]
Cut = dict[Port, int | Array | None]  # the rows of each port's array in one batch; None is all

_ROWS = 16  # samples in a batch, if the model takes any number


class SamplesError(Exception):
    """The samples do not fit the model's inputs. They may well fit another model's."""


def load_arrays(url: str, option: str = "verify_data") -> dict[str, Array]:
    """Return the arrays of the `.npz` at a path or URL. Errors name the `option` that gave it."""
    location, name = Location.of(url).split()
    folder = location.open()
    if folder.stat(name) is None:
        raise UsageError(f"{option}: the file {name} does not exist")
    content = io.BytesIO(folder.read(name))
    try:
        with np.load(content, allow_pickle=False) as archive:
            return dict(archive)
    except Exception as error:  # NumPy and zipfile have many ways to refuse a file
        raise UsageError(f"{option}: {name} is not an .npz of plain arrays") from error


def batchings(
    arrays: Mapping[str, Array], ports: Sequence[Port], options: ModelOptions
) -> Iterator[list[Batch]]:
    """Yield the ways to cut `arrays` into batches, to be tried in turn.

    A model that declares a free batch size may still take only one sample at a time, and what
    looks like a batch may be a single sample's own first axis.
    """
    counts = set()
    for rows in (_ROWS, 1, None):
        cut = batches(arrays, ports, options, rows)
        if len(cut) not in counts:
            counts.add(len(cut))
            yield cut


def batches(
    arrays: Mapping[str, Array], ports: Sequence[Port], options: ModelOptions, rows: int | None = 1
) -> list[Batch]:
    """Cut the samples along axis 0 into batches for `ports`, in the ports' names and types.

    A batch has as many samples as the model or `options` fix, or else `rows`, where None is all.
    A last batch of a fixed size is filled up with the first samples. An array with one axis more
    than its port holds one whole input in each row. An array that does not hold a row for each
    sample, such as a setting, goes into every batch. Arrays that name no port are left out.
    """
    return [take(arrays, cut, options) for cut in cuts(arrays, ports, options, rows)]


def cuts(
    arrays: Mapping[str, Array], ports: Sequence[Port], options: ModelOptions, rows: int | None = 1
) -> list[Cut]:
    """Return where `batches` cuts, from the shapes alone, so that the arrays may be on the disk."""
    named = by_port(ports, arrays)
    given = {port: named[port.name] for port in ports if port.name in named}
    shapes = {port: _required_shape(port, options) for port in given}
    stacked: list[Port] = []  # each row of the array is one whole input
    misfits: list[Port] = []  # the array has another number of rows than the port's fixed one
    free: list[Port] = []  # the port takes any number of rows
    leading = {port: shape[0] if shape else None for port, shape in shapes.items()}
    for port, array in given.items():
        shape = shapes[port]
        if shape is not None and array.ndim == len(shape) + 1:
            stacked.append(port)
        if array.ndim and leading[port] not in (None, len(array)):
            misfits.append(port)
        if array.ndim and leading[port] is None and _has_batch_axis(port):
            free.append(port)

    if stacked:
        count, step = len(given[stacked[0]]), 1
    elif misfits:
        count, step = len(given[misfits[0]]), leading[misfits[0]] or 1
    else:
        count = max((len(given[port]) for port in free), default=1)
        step = rows or count
    if not count and (stacked or misfits):
        raise SamplesError("there are no samples")
    batched = {port for port in (*stacked, *misfits, *free) if count and len(given[port]) == count}

    result = []
    for start in range(0, count or 1, step or 1):
        stop = start + step if misfits else min(start + step, count)
        indices: Cut = dict.fromkeys(given)
        for port in batched:
            indices[port] = start if port in stacked else np.arange(start, stop) % count
        result.append(indices)
    return result


def take(arrays: Mapping[str, Array], cut: Cut, options: ModelOptions) -> Batch:
    """Return the batch at `cut`, in the ports' names and types."""
    named, batch = by_port(list(cut), arrays), {}
    for port, index in cut.items():
        array = named[port.name]
        if index is not None:
            array = np.asarray(array[index], array.dtype)
        batch[port.name] = _as_type(array, port)
        _check_shape(port, array, _required_shape(port, options))
    return batch


def _required_shape(port: Port, options: ModelOptions) -> list[int | None] | None:
    """Return the sizes that both the model and its result with fixed sizes accept."""
    if (shape := by_port([port], options.input_shapes).get(port.name)) is not None:
        return list(shape)
    if port.shape is None:
        return None
    return [
        int(dim) if dim is not None and is_fixed(dim) else wanted_size(port, axis, options.dim)
        for axis, dim in enumerate(port.shape)
    ]


def _has_batch_axis(port: Port) -> bool:
    if not port.shape:
        return False
    name = str(port.shape[0] or "")
    return "batch" in name.lower() or (len(port.shape) > 1 and not LENGTH.search(name))


def _check_shape(port: Port, array: Array, required: Sequence[int | None] | None) -> None:
    if required is None or array.ndim != len(required):
        return
    if any(size not in (None, actual) for size, actual in zip(required, array.shape, strict=True)):
        sizes = ", ".join("?" if size is None else str(size) for size in required)
        raise SamplesError(f"{port.name!r} takes [{sizes}], not {list(array.shape)}")


def _as_type(array: Array, port: Port) -> Array:
    if port.dtype == dtypes.STRING:
        return array.astype(str).astype(object)
    if array.dtype.kind not in "biufc":
        raise SamplesError(f"{port.name!r} holds {array.dtype}, not {port.dtype}")
    return np.asarray(array, fed_type(port), order="C")
