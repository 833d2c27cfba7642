"""Applying `--dim` and `input_shapes` to the inputs, in formats whose sizes have no names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from zooport.dialects.runtime import Port, is_fixed
from zooport.options import ModelOptions
from zooport_codecs.errors import ErrorKind, ModelError, did_you_mean
from zooport_codecs.formats.base import BATCH
from zooport_codecs.graph import Dim, Shape


def refusal(message: str) -> ModelError:
    """Return the error for sizes that a net cannot be given."""
    return ModelError(message, kind=ErrorKind.FIXED_SIZES)


def no_such_input(name: str, inputs: Sequence[str]) -> str:
    """Return the warning for a name in `input_shapes` that is not among `inputs`."""
    return f"input_shapes: the model has no input {name!r}{did_you_mean(name, inputs)}"


def axis_names(port: Port) -> tuple[str, ...]:
    """Return the layout's name for each axis, or nothing if the port has no layout."""
    names, rank = port.layout, len(port.shape or ())
    if "..." in names:
        gap = names.index("...")
        names = (*names[:gap], *["?"] * (rank - len(names) + 1), *names[gap + 1 :])
    return names if len(names) == rank else ()


def batch_axes(ports: Sequence[Port]) -> dict[str, int]:
    """Return the axis that holds the batch, for each input that has one.

    It is the N of a layout, or else the leading axis. Where these differ in size, they cannot all
    be the batch: the free ones are, or else those of size 1, or else those like the first.
    """
    axes: dict[str, int] = {}
    sizes: dict[str, Dim] = {}
    for port in ports:
        names = axis_names(port)
        axis = next((i for i, name in enumerate(names) if name in ("N", "BATCH")), 0)
        if port.shape and (not names or names[axis] in ("N", "BATCH", "?")):
            axes[port.name] = axis
            sizes[port.name] = port.shape[axis] if is_fixed(port.shape[axis]) else None
    # A vector of fixed length, such as a waveform, is one sample and not a batch of numbers.
    candidates = [sizes[p.name] for p in ports if p.name in axes and len(p.shape or ()) > 1]
    candidates = candidates or [size for size in sizes.values() if size in (None, 1)]
    if not candidates:
        return {}
    batch = next(size for size in (None, 1, *candidates) if size in candidates)
    return {name: axis for name, axis in axes.items() if sizes[name] == batch}


def asked_sizes(ports: Sequence[Port], options: ModelOptions) -> dict[str, dict[int, str]]:
    """Return, for each input, the axes that `--dim` names and the name of each."""
    batches = batch_axes(ports)
    asked = {}
    for port in ports:
        named = {axis: name for axis, name in enumerate(axis_names(port)) if name in options.dim}
        if port.name in batches and BATCH in options.dim:
            other = named.get(batches[port.name], BATCH)
            if options.dim[other] != options.dim[BATCH]:
                raise refusal(f"--dim gives the batch of {port.name!r} another size as {other}")
            named[batches[port.name]] = BATCH
        asked[port.name] = named
    return asked


def fixed_ports(ports: Sequence[Port], options: ModelOptions) -> list[Port]:
    """Return the inputs of one entry point with the sizes that the options request."""
    asked = asked_sizes(ports, options)
    return [_fixed(port, asked[port.name], options) for port in ports]


def _fixed(port: Port, named: dict[int, str], options: ModelOptions) -> Port:
    sizes = {axis: options.dim[name] for axis, name in named.items()}
    shape: Shape | None = port.shape
    whole = next((options.input_shapes[n] for n in port.names if n in options.input_shapes), None)
    if whole is not None:
        subject = f"the input {port.name!r} cannot be fixed to {list(whole)}"
        if shape is not None and len(shape) != len(whole):
            raise refusal(f"{subject}: it has {len(shape)} axes")
        if any(whole[axis] != size for axis, size in sizes.items()):
            raise refusal(f"{subject}: --dim gives it another size")
        shape, sizes = tuple(whole), dict(enumerate(whole))
    if shape is None:
        return port
    bounds = list(port.bounds)
    for axis, (least, most) in enumerate(port.bounds):
        if (size := sizes.get(axis)) is None:
            continue
        if least != most and (size < least or (most is not None and size > most)):
            raise refusal(
                f"axis {axis} of the input {port.name!r} cannot be fixed to {size}: "
                f"its range is {least}..{most or ''}"
            )
        bounds[axis] = size, size
    shape = tuple(sizes.get(axis, size) for axis, size in enumerate(shape))
    return replace(port, shape=shape, bounds=tuple(bounds))
