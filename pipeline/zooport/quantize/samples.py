"""The inputs of `--samples`, as one file for each batch, so that they are never all in memory."""

from __future__ import annotations

import shutil
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zooport.dialects.runtime import Port
from zooport.options import ModelOptions
from zooport.verify.data import Batch, Cut, SamplesError, cuts, take
from zooport.verify.runs import save
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Array, dtypes
from zooport_codecs.storage import Location

_HELD_BACK = 0.25


class Split(NamedTuple):
    """The files of the batches that calibrate, and of those that judge the result."""

    calibration: Sequence[Path]
    held_back: Sequence[Path]

    @classmethod
    def of(cls, batches: Sequence[Path]) -> Split:
        """Split at random, since samples are often sorted, but always in the same way."""
        order = np.random.default_rng(0).permutation(len(batches))
        shuffled = [batches[index] for index in order]
        count = max(1, round(_HELD_BACK * len(batches)))
        return cls(shuffled[count:], shuffled[:count])


def bad_samples(url: str, problem: object) -> ModelError:
    """Return the error for samples that do not fit, which names their file."""
    _, name = Location.of(url).split()
    return ModelError(f"samples: {name}: {problem}", kind=ErrorKind.BAD_SAMPLES)


def save_batches(
    url: str, ports: Sequence[Port], options: ModelOptions, folder: Path, warnings: list[str]
) -> list[Path]:
    """Cut the `.npz` at `url` into the smallest batches that `ports` take, and save each."""
    try:
        members = _unpack(_download(url, folder), folder)
        _check_names(members, ports, warnings)
        paths = []
        for index, cut in enumerate(cuts(_mapped(members), ports, options)):
            arrays = _mapped(members)  # afresh, since a mapping keeps the pages that it has read
            _check_types(arrays, cut)
            with np.errstate(over="ignore"):  # `_check_numbers` reports it
                batch = take(arrays, cut, options)
            _check_shapes(batch, arrays, cut)
            _check_numbers(batch, arrays, cut)
            paths.append(folder / f"batch-{index}.pickle")
            save(batch, paths[-1])
        if len(paths) < 2:
            names = ", ".join(map(repr, members))
            raise SamplesError(f"{names} must hold two batches: one to calibrate, one to judge")
    except SamplesError as error:
        raise bad_samples(url, error) from None
    for path in members.values():
        path.unlink()
    return paths


def _download(url: str, folder: Path) -> Path:
    path = folder / "samples.npz"
    with path.open("wb") as file:
        try:
            file.writelines(Location.of(url).blocks())
        except FileNotFoundError:
            raise SamplesError("the file does not exist") from None
    return path


def _unpack(path: Path, folder: Path) -> dict[str, Path]:
    """Replace the `.npz` at `path` by an `.npy` for each array, and return those."""
    members = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for index, name in enumerate(archive.namelist()):
                target = members[name.removesuffix(".npy")] = folder / f"array-{index}.npy"
                with archive.open(name) as packed, target.open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SamplesError(f"it is not an .npz: {error}") from None
    path.unlink()
    return members


def _mapped(members: Mapping[str, Path]) -> dict[str, Array]:
    """Return a memory map of each `.npy`."""
    arrays: dict[str, Array] = {}
    for name, path in members.items():
        try:
            arrays[name] = np.lib.format.open_memmap(path, mode="r")
        except ValueError:
            raise SamplesError(f"{name!r} is not a plain array") from None
    return arrays


def _check_names(members: Mapping[str, Path], ports: Sequence[Port], warnings: list[str]) -> None:
    """Refuse samples that lack an input, and warn of arrays that are no input."""
    for port in ports:
        is_optional = port.has_default or port.containers[:1] == ("optional",)
        if port.name not in members and not is_optional:
            raise SamplesError(f"it has no array {port.name!r}, only {sorted(members)}")
    for name in sorted(members.keys() - {port.name for port in ports}):
        warnings.append(f"samples: the array {name!r} is not an input of the model")


def _check_types(arrays: Mapping[str, Array], ports: Iterable[Port]) -> None:
    """Refuse a conversion that would drop fractions or imaginary parts."""
    for port in ports:
        dtype = arrays[port.name].dtype
        if dtype.kind == "c" or (dtype.kind == "f" and not dtypes.is_float(port.dtype)):
            raise SamplesError(f"{port.name!r} holds {dtype}, not {port.dtype}")


def _check_shapes(batch: Batch, arrays: Mapping[str, Array], cut: Cut) -> None:
    """Refuse a wrong rank or number of samples, which the runtime would accept or name badly."""
    counts = {len(arrays[port.name]) for port, rows in cut.items() if rows is not None}
    for port, rows in cut.items():
        given, array = arrays[port.name], batch[port.name]
        if port.shape is not None and array.ndim != len(port.shape):
            raise SamplesError(f"{port.name!r} takes {len(port.shape)} axes, not {given.shape}")
        has_free_batch = array.ndim > 1 and not (port.shape and isinstance(port.shape[0], int))
        if counts and rows is None and has_free_batch and len(array) != 1:
            raise SamplesError(f"{port.name!r} holds {len(array)} samples, not {max(counts)}")


def _check_numbers(batch: Batch, arrays: Mapping[str, Array], cut: Cut) -> None:
    """Refuse NaN, and numbers that wrapped around or overflowed in the input's type."""
    for port, rows in cut.items():
        given, array = arrays[port.name], batch[port.name]
        if rows is not None:
            given = given[rows]
        if array.dtype.kind == "f":
            if np.isnan(array).any():
                raise SamplesError(f"{port.name!r} holds NaN")
            fits = np.array_equal(np.isinf(array), np.isinf(given))
        else:
            fits = array.dtype.kind not in "iu" or np.array_equal(array, given)
        if not fits:
            raise SamplesError(f"{port.name!r} holds numbers outside the range of {port.dtype}")
