"""GridSample, as gathers at the pixels around each point."""

from __future__ import annotations

from functools import partial, reduce
from itertools import product

from zooport.translate.layouts import channels_last
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.target import dims, int32
from zooport_codecs.graph import Node, Value


def _taps(b: FromOnnx, node: Node, unit: Value, size: int) -> list[tuple[Value, Value]]:
    """Return the indices and the weights along one axis, for coordinates from -1 to 1."""
    mode, padding = node.attrs.get("mode", "linear"), node.attrs.get("padding_mode", "zeros")
    b.require(mode in ("linear", "bilinear", "nearest"), f"the mode {mode}")
    span = size - 1 if node.attrs.get("align_corners") else size
    place = b.op("ADD", unit, 1)
    if padding == "reflection":
        place = b.op("SUB", 2, b.op("ABS", b.op("SUB", b.op("FLOOR_MOD", place, 4), 2)))
    place = b.op("SUB", b.scaled(place, span / 2), (span - size + 1) / 2)
    if mode == "nearest":
        taps = [(b.op("ROUND", place), b.value(1))]
    else:
        low = b.op("FLOOR", place)
        share = b.op("SUB", place, low)
        taps = [(low, b.op("SUB", 1, share)), (b.op("ADD", low, 1), share)]
    found = []
    for index, weight in taps:
        inside = b.clip(index, 0, size - 1)
        is_kept = b.cast(b.op("EQUAL", inside, index), "float32") if padding == "zeros" else None
        found.append((b.cast(inside, "int32"), b.op("MUL", weight, is_kept) if is_kept else weight))
    return found


@TABLE.on("GridSample")
def grid_sample(b: FromOnnx, node: Node) -> None:
    source, grid = b.inputs(node, 2)
    layout = channels_last(b.rank(source))
    x = b.get(source, layout)
    b.require(x.dtype == "float32", f"the type {x.dtype}")
    count, *sizes, channels = dims(x)
    units = b.split(b.reshape(b.get(grid), [count, -1, len(sizes)]), 2, len(sizes))[::-1]
    pixels, terms = b.reshape(x, [-1, channels]), []
    for corner in product(*map(partial(_taps, b, node), units, sizes)):
        rows = b.const(int32(range(count)).reshape(-1, 1, 1))
        for (index, _), size in zip(corner, sizes, strict=True):
            rows = b.op("ADD", b.op("MUL", rows, size), index)
        samples = b.take(pixels, b.reshape(rows, [count, -1]), 0)
        terms.append(reduce(partial(b.op, "MUL"), [*(weight for _, weight in corner), samples]))
    total = reduce(partial(b.op, "ADD"), terms)
    b.put(node.output, b.reshape(total, [*b.shape(grid)[:-1], channels]), layout)
