"""Comparing the outputs of two runs, to within the rounding of their type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from zooport.verify import Verdict
from zooport.verify.reasons import Reason
from zooport_codecs.graph import Array

Outputs: TypeAlias = Sequence[tuple[str, Array]]


class Tolerance(NamedTuple):
    ulp: float  # the step above 1
    overall: float  # for the relative L2 error
    element: float  # for each error, as a share of the element's size plus its neighbours'


TOLERANCES = {
    "float64": Tolerance(2**-52, 1e-9, 1e-8),
    "float32": Tolerance(2**-23, 5e-5, 5e-4),
    "float16": Tolerance(2**-10, 2e-3, 2e-2),
    "bfloat16": Tolerance(2**-7, 1.6e-2, 1e-1),
}
ACROSS = Tolerance(2**-21, 1e-4, 1e-3)  # for float32 in two runtimes, whose functions differ too
_PARTS = {"complex64": "float32", "complex128": "float64"}
_MIN_SLICE = 8  # fewer elements than this may all be small by chance
_MEDIAN_SAMPLE = 1 << 16


def compare(
    expected: Outputs, actual: Outputs, precision: str | None = None, *, inner: bool = False
) -> Verdict:
    """Return a pass or a mismatch, with the largest absolute error.

    Names, order, shapes, types, NaNs and infinities must be equal, and so must every element of a
    type that is not in `TOLERANCES`. `precision` is the narrowest float type that the model
    computes in, for when that is narrower than its outputs. `inner` is for values from inside a
    model, where a row or channel may hold nothing but rounding errors.
    """
    if (verdict := _different_layout(expected, actual)) is not None:
        return verdict
    least = TOLERANCES.get(precision or "")
    largest, faults = 0.0, []
    for (name, want), (_, got) in zip(expected, actual, strict=True):
        error, fault = difference(np.asarray(want), np.asarray(got), least, inner)
        largest = max(largest, error)
        if fault:
            faults.append(f"{name!r} {fault}")
    if faults:
        return Verdict("mismatch", Reason.OUTPUTS_DIFFER, faults[0], largest)
    return Verdict("passed", max_error=largest)


def difference(
    want: Array, got: Array, least: Tolerance | None = None, inner: bool = False
) -> tuple[float, str]:
    """Return the largest finite error, and how two arrays of one shape disagree, if they do.

    Floats have the tolerance of their type, or `least` if that is wider.
    """
    if np.array_equal(want, got):
        return 0.0, ""
    if want.dtype.kind in "OSUT":
        return 0.0, f"differs in {np.count_nonzero(want != got):,} of {want.size:,} elements"
    a, b, same_specials = _finite(want, got)
    with np.errstate(over="ignore"):
        error = np.abs(a - b)
    largest = min(float(error.max()), float(np.finfo(np.float64).max))
    if not same_specials:
        return largest, "has NaN or infinity in other places"
    tolerance = TOLERANCES.get(_PARTS.get(want.dtype.name, want.dtype.name))
    if tolerance is not None:
        tolerance = max(tolerance, least or tolerance)
        wrong = error > _allowance(np.abs(a), tolerance, inner)
    elif want.dtype.kind in "iub":  # a float64 does not hold every int64
        wrong = np.atleast_1d(want != got)
    else:
        wrong = error > 0
    if wrong.any():
        first = int(np.argmax(np.where(wrong, error, -1)))
        place = [int(index) for index in np.unravel_index(first, want.shape)] if want.ndim else []
        return largest, (
            f"differs in {np.count_nonzero(wrong):,} of {want.size:,} elements: "
            f"{got.flat[first]!s} for {want.flat[first]!s} at {place}"
        )
    limit = tolerance.overall * max(1, _MIN_SLICE / want.size) if tolerance else 0
    if (overall := _ratio(a, error)) > limit:
        return largest, f"has a relative L2 error of {overall:.2g}, over {limit:.2g}"
    return largest, ""


def _allowance(size: Array, tolerance: Tolerance, inner: bool) -> Array:
    """Return the error that rounding explains in each element.

    A sum that cancels is as inexact as its terms, for which the elements around it stand in: the
    whole array's, or those of its own row or channel where these are smaller.
    """
    nonzero = size[size > 0]
    if not nonzero.size:
        return size
    peak = float(nonzero.max())
    stride = (nonzero.size // _MEDIAN_SAMPLE) | 1  # odd, so that it does not follow one channel
    sample = nonzero[::stride]
    median = float(np.median(sample))
    if median > peak / 4 and sample.min() < peak / 1000:  # most are masked or saturated
        median = float(np.median(sample[sample <= peak / 4]))
    around = np.asarray(median)
    for axis, length in enumerate(size.shape):
        if not inner and length > 1 and size.size // length >= _MIN_SLICE:
            others = tuple(other for other in range(size.ndim) if other != axis)
            around = np.minimum(around, size.max(others, keepdims=True))
    # Sigmoid, erf and their like are exact to a few ulps of 1, however small their result is.
    floor = 16 * tolerance.ulp * max(min(peak, 1.0), median)
    return np.asarray(np.maximum(tolerance.element * (size + around), floor))


def relative_error(want: Array, got: Array) -> float:
    """Return |got - want| / |want| in L2, or infinity if shapes, NaNs or infinities differ."""
    want, got = np.asarray(want), np.asarray(got)
    if np.array_equal(want, got):
        return 0.0
    if want.shape != got.shape or want.dtype.kind in "OSUT":
        return float("inf")
    a, b, same_specials = _finite(want, got)
    return _ratio(a, np.abs(a - b)) if same_specials else float("inf")


def _ratio(reference: Array, error: Array) -> float:
    """Return the L2 norm of `error` over that of `reference`."""
    unit = float(np.abs(reference).max())  # dividing by it keeps the squares in range
    if not unit:
        return float("inf") if error.any() else 0.0
    with np.errstate(over="ignore"):
        return float(np.linalg.norm(error / unit) / np.linalg.norm(reference / unit))


def _finite(want: Array, got: Array) -> tuple[Array, Array, bool]:
    """Return both as floats with zeros for NaN and infinity, and whether those agreed.

    They are widened to double precision, unless single precision holds their difference.
    """
    if want.dtype == got.dtype == np.float32 and want.size and _is_moderate(want, got):
        return np.atleast_1d(want), np.atleast_1d(got), True  # several times as fast
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    a, b = np.atleast_1d(want.astype(wide)), np.atleast_1d(got.astype(wide))
    special = ~(np.isfinite(a) & np.isfinite(b))
    same = np.array_equal(a[special], b[special], equal_nan=True)
    a[special] = b[special] = 0
    return a, b, same


def _is_moderate(*arrays: Array) -> bool:
    """Return whether the arrays are finite, and far from the ends of the range of float32."""
    return all(1e-12 < max(array.max(), -array.min()) < 1e12 for array in arrays)


def _different_layout(expected: Outputs, actual: Outputs) -> Verdict | None:
    names, others = [name for name, _ in expected], [name for name, _ in actual]
    if names != others:
        return Verdict("mismatch", Reason.INTERFACE_CHANGED, f"outputs {names} became {others}")
    for (name, want), (_, got) in zip(expected, actual, strict=True):
        if (before := layout(want)) != (after := layout(got)):
            return Verdict("mismatch", Reason.OUTPUTS_DIFFER, f"{name!r} is {after}, not {before}")
    return None


def layout(array: Array) -> str:
    """Return the type and shape, as in `float32[2, 3]`."""
    array = np.asarray(array)
    return f"{'string' if array.dtype.kind in 'OSUT' else array.dtype.name}{list(array.shape)}"
