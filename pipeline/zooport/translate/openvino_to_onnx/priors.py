"""The prior boxes of SSD detectors. They depend on sizes alone, so they become constants."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from zooport.translate.builder import FIX_SIZES
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Array, Node, derived

MAX_PRIORS = 1 << 24


class _Box(NamedTuple):
    """A box in pixels, relative to the centre of its cell."""

    width: float
    height: float
    x: float = 0
    y: float = 0
    is_cut_to_image: bool = False

    @classmethod
    def of(cls, size: float, ratio: float = 1) -> _Box:
        return cls(size * math.sqrt(ratio), size / math.sqrt(ratio))


def _sizes(b: FromOpenVino, node: Node) -> list[Array]:
    """Return the width and height of the grid, and those of the image."""
    reason = f"its sizes are free; {FIX_SIZES}"
    return [b.known(b.peek(sizes), reason)[::-1] for sizes in b.operands(node, 2)]


def _put_priors(
    b: FromOpenVino, node: Node, boxes: list[_Box], steps: Array, offset: float
) -> None:
    (columns, rows), image = _sizes(b, node)
    count = int(rows) * int(columns) * len(boxes)
    b.require(0 < count <= MAX_PRIORS, f"{count:,} boxes, where the limit is {MAX_PRIORS:,}")
    variances, clips = np.broadcast_to(b.floats(node, "variance") or 0.1, 4), b.flag(node, "clip")

    def compute() -> Array:
        table = np.array(boxes, np.float64)
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).reshape(-1, 1, 2)
        centres, halves = (cells + offset) * steps + table[:, 2:4], table[:, :2] / 2
        low, high, is_cut = (centres - halves) / image, (centres + halves) / image, table[:, 4:]
        low, high = np.where(is_cut, low.clip(min=0), low), np.where(is_cut, high.clip(max=1), high)
        corners = np.concatenate([low, high], -1).ravel()
        return np.array([corners.clip(0, 1) if clips else corners, np.tile(variances, count)], "f4")

    priors = derived.deferred("float32", (2, 4 * count), compute)
    b.put_outputs(node, b.const(priors, node.output.name))


@TABLE.on("PriorBox")
def prior_box(b: FromOpenVino, node: Node) -> None:
    grid, image = _sizes(b, node)
    step, unit = b.number(node, "step", 0), 1
    if not b.flag(node, "scale_all_sizes", True):  # sizes are then parts of the image's height
        unit = image[1]
        step = unit / grid[1] if step == -1 else step * unit
    ratios = _ratios(b, node)
    boxes = [*_dense_boxes(b, node, ratios), *_sized_boxes(b, node, ratios, unit)]
    if step:
        _put_priors(b, node, boxes, np.array(step), b.number(node, "offset"))
    else:
        _put_priors(b, node, boxes, image / grid, 0.5)


def _ratios(b: FromOpenVino, node: Node) -> list[float]:
    """Return the aspect ratios other than 1, each once and in the written order."""
    ratios = [1.0]
    for ratio in b.floats(node, "aspect_ratio"):
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if b.flag(node, "flip") else [ratio]
    return ratios[1:]


def _dense_boxes(b: FromOpenVino, node: Node, ratios: list[float]) -> Iterator[_Box]:
    """Yield the boxes of each fixed size, which are repeated on a finer grid within the cell."""
    fixed_ratios = b.floats(node, "fixed_ratio") or [1, *ratios]
    b.require(len(fixed_ratios) == len(ratios) + 1, "its two lists of ratios differ in length")
    for size, density in zip(b.floats(node, "fixed_size"), b.ints(node, "density"), strict=False):
        b.require(0 < density <= 64, f"a density of {density}")
        shift = size // density
        places = [shift * (index + 0.5) - size // 2 for index in range(density)]
        for ratio, y, x in product(fixed_ratios, places, places):
            yield _Box.of(size, ratio)._replace(x=x, y=y, is_cut_to_image=True)


def _sized_boxes(b: FromOpenVino, node: Node, ratios: list[float], unit: int) -> Iterator[_Box]:
    """Yield the boxes of each `min_size`: a square, a larger square, and one for each ratio."""
    sizes, largest = [unit * n for n in b.floats(node, "min_size")], b.floats(node, "max_size")
    for index, size in enumerate(sizes):
        between = [_Box.of(math.sqrt(size * large)) for large in largest[index : index + 1]]
        if b.flag(node, "scale_all_sizes", True):
            oblong = [_Box.of(size, ratio) for ratio in ratios]
        elif index == len(sizes) - 1:
            oblong = [_Box.of(sizes[0], ratio) for ratio in ratios]
        else:
            oblong = []
        yield _Box.of(size)
        if b.flag(node, "min_max_aspect_ratios_order", True):
            yield from between + oblong
        else:
            yield from oblong + between


@TABLE.on("PriorBoxClustered")
def prior_box_clustered(b: FromOpenVino, node: Node) -> None:
    grid, image = _sizes(b, node)
    steps = np.array([b.number(node, f"step_{x}", 0) or b.number(node, "step", 0) for x in "wh"])
    sizes = zip(b.floats(node, "width"), b.floats(node, "height"), strict=True)
    boxes = [_Box(width, height) for width, height in sizes]
    _put_priors(b, node, boxes, steps if steps.any() else image / grid, b.number(node, "offset"))
