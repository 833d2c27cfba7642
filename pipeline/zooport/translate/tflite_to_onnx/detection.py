"""Non-maximum suppression, and the SSD detectors' last step. Unused places hold zeros."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from zooport.translate.onnx_builder import END, JUST_BELOW_ONE, Indices, int64
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node, Value

_NEEDED = (
    *("max_detections", "max_classes_per_detection", "num_classes"),
    *("nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"),
)


def _filled_up(b: FromTflite, rows: Value, count: Indices) -> Value:
    """Return `rows` with zeros after them, `count` in all."""
    missing = b.compute("Sub", count, b.op("Shape", rows, end=1))
    return b.op("Pad", rows, b.join([0], missing), None, int64([0]))


def _column(b: FromTflite, matrix: Value, index: int) -> Value:
    return b.op("Gather", matrix, int64(index), axis=1)


@TABLE.on("NON_MAX_SUPPRESSION_V4|NON_MAX_SUPPRESSION_V5")
def non_max_suppression(b: FromTflite, node: Node) -> None:
    boxes, scores, max_boxes, iou_threshold, score_threshold = b.inputs(node, 5)
    if node.op.endswith("V5"):
        b.require(not b.array(b.inputs(node, 6)[5], "sigma").any(), "soft suppression")
    count = b.take(b.indices(max_boxes), [0])
    selected = b.op(
        "NonMaxSuppression",
        b.op("Unsqueeze", b.get(boxes), int64([0])),
        b.op("Unsqueeze", b.get(scores), int64([0, 1])),
        count,
        b.op("Mul", b.get(iou_threshold), JUST_BELOW_ONE),
        b.get(score_threshold),
    )
    kept = _column(b, selected, 2)
    indices, *kept_scores, number = b.outputs(node, 3 if node.op.endswith("V5") else 2)
    b.put(indices, _filled_up(b, b.cast(kept, "int32"), count))
    for output in kept_scores:
        b.put(output, _filled_up(b, b.op("Gather", b.get(scores), kept), count))
    b.put(number, b.cast(b.op("Size", kept), "int32"))


@TABLE.on("CUSTOM:TFLite_Detection_PostProcess")
def detection_postprocess(b: FromTflite, node: Node) -> None:
    encodings, predictions, anchors = b.inputs(node, 3)
    options = _options(b, node)
    boxes = _decoded_boxes(b, encodings, anchors, options)
    scores = b.op("Squeeze", b.real(predictions), int64([0]))
    scores = b.slice(scores, 1, -options["num_classes"], END)  # without the background's
    select = _best_of_each_class if options.get("use_regular_nms") else _best_of_each_box
    kept, classes, kept_scores, number = select(b, boxes, scores, options)

    count = options["max_detections"] * options["max_classes_per_detection"]
    *lists, total = b.outputs(node, 4)
    rows = [b.op("Gather", boxes, kept), b.cast(classes, "float32"), kept_scores]
    shapes = [(1, count, 4), (1, count), (1, count)]
    for output, found, shape in zip(lists, rows, shapes, strict=True):
        output.shape = shape  # files leave these to the kernel
        b.put(output, b.reshape(_filled_up(b, found, int64([count])), shape))
    total.shape = (1,)
    b.put(total, b.cast(number, "float32"))


def _options(b: FromTflite, node: Node) -> dict[str, Any]:
    try:
        root = flexbuffers.GetRoot(b.custom_options(node)).AsMap
        keys = [key.AsKey for key in root.Keys]
        known = [*_NEEDED, "use_regular_nms", "detections_per_class"]
        options = {key: root[key].Value for key in known if key in keys}
    except (LookupError, TypeError, ValueError, struct.error):
        b.decline("its options are damaged")
    for key in _NEEDED:
        b.require(isinstance(options.get(key), int | float), f"the option {key} is missing")
    return options


def _decoded_boxes(
    b: FromTflite, encodings: Value, anchors: Value, options: dict[str, Any]
) -> Value:
    """Return the corners of each box, which is given relative to its anchor's centre and size."""
    scales = np.array([options[f"{part}_scale"] for part in "yxhw"], np.float32)
    offsets = b.slice(b.op("Squeeze", b.real(encodings), int64([0])), 1, 0, 4)  # no keypoints
    offsets = b.op("Div", offsets, scales)
    anchor_centre, anchor_size = (b.slice(b.real(anchors), 1, i, i + 2) for i in (0, 2))
    centre = b.op("Add", b.op("Mul", b.slice(offsets, 1, 0, 2), anchor_size), anchor_centre)
    size = b.op("Mul", b.op("Exp", b.slice(offsets, 1, 2, 4)), anchor_size)
    half = b.op("Mul", size, np.float32(0.5))
    return b.op("Concat", b.op("Sub", centre, half), b.op("Add", centre, half), axis=1)


def _suppress(
    b: FromTflite, boxes: Value, scores: Value, most: int, options: dict[str, Any]
) -> Value:
    """Return the batch, class and box of each detection. `scores` has a row for each class."""
    least = np.float32(options["nms_score_threshold"])
    return b.op(
        "NonMaxSuppression",
        b.op("Unsqueeze", boxes, int64([0])),
        b.op("Unsqueeze", scores, int64([0])),
        int64([most]),
        np.float32(options["nms_iou_threshold"]),
        np.nextafter(least, np.float32(-np.inf)),  # LiteRT keeps a score at the threshold
    )


def _best_of_each_box(
    b: FromTflite, boxes: Value, scores: Value, options: dict[str, Any]
) -> tuple[Value, Value, Value, Value]:
    """Suppress boxes by their best scores, and list the best classes of those that are left."""
    per_box = options["max_classes_per_detection"]
    b.require(0 < per_box <= options["num_classes"], "more classes for a box than there are")
    best = b.reshape(b.op("ReduceMax", scores, int64([1])), [1, -1])
    kept = _column(b, _suppress(b, boxes, best, options["max_detections"], options), 2)
    top, classes = b.multi("TopK", b.op("Gather", scores, kept), int64([per_box]), outputs=2)
    repeated = b.op("Expand", b.op("Unsqueeze", kept, int64([1])), int64([1, per_box]))
    repeated, classes, top = (b.reshape(matrix, [-1]) for matrix in (repeated, classes, top))
    return repeated, classes, top, b.op("Shape", kept)


def _best_of_each_class(
    b: FromTflite, boxes: Value, scores: Value, options: dict[str, Any]
) -> tuple[Value, Value, Value, Value]:
    """Suppress boxes within each class, and list the best of all that are left."""
    most = options["max_detections"]
    by_class = b.transpose(scores, [1, 0])
    per_class = min(options.get("detections_per_class", 100), most)
    pairs = b.slice(_suppress(b, boxes, by_class, per_class, options), 1, 1, 3)
    number = b.op("Min", b.op("Shape", pairs, end=1), int64([most]))
    top, order = b.multi("TopK", b.op("GatherND", by_class, pairs), number, outputs=2)
    pairs = b.op("Gather", pairs, order)
    return _column(b, pairs, 1), _column(b, pairs, 0), top, number
