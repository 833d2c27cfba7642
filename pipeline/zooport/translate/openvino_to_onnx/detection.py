"""Non-maximum suppression, and the last layers of SSD and YOLO detectors."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import END, JUST_BELOW_ONE, int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Node, Value

_DROPPED = np.float32(-np.inf)  # the score of a box that cannot be a detection
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@TABLE.on("NonMaxSuppression")
def non_max_suppression(b: FromOpenVino, node: Node) -> None:
    boxes, scores = b.operands(node, 2)
    max_boxes, iou, min_score, sigma = (b.optional(node, place) for place in range(2, 6))
    b.require(sigma is None or not b.array(sigma, "sigma").any(), "soft suppression")
    count = b.indices(max_boxes) if max_boxes else int64([0])
    iou, min_score = (b.reshape(limit or b.const(_ZERO), [1]) for limit in (iou, min_score))
    # OpenVINO suppresses at the threshold too, so with a threshold of 0 one box is left.
    count = b.op("Where", b.op("Greater", iou, _ZERO), count, b.compute("Min", count, 1))
    iou = b.op("Mul", iou, JUST_BELOW_ONE)
    centred = int(b.text(node, "box_encoding", "corner") == "center")
    kept = b.op("NonMaxSuppression", boxes, scores, count, iou, min_score, center_point_box=centred)
    number, kept_scores = b.op("Shape", kept, end=1), b.op("GatherND", scores, kept)
    if b.flag(node, "sort_result_descending", True):
        kept_scores, order = b.multi("TopK", kept_scores, number, outputs=2)
        kept = b.op("Gather", kept, order)
    labels = b.cast(b.slice(kept, 1, 0, 2), "float32")
    rows = b.op("Concat", labels, b.unsqueeze(kept_scores, 1), axis=1)
    dtype = b.element_type(node, "output_type", "i64")
    node.output.shape = (None, 3)  # old versions declare the most, and give only those they keep
    b.put_outputs(node, b.as_type(kept, dtype), rows, b.as_type(number, dtype))


@TABLE.on("DetectionOutput")
def detection_output(b: FromOpenVino, node: Node) -> None:
    _, confidences, priors = b.operands(node, 3)
    count = b.size(priors, 2) // (4 if b.flag(node, "normalized") else 5)
    classes = b.size(confidences, 1) // count
    top_k, keep = b.integer(node, "top_k", -1), b.integer(node, "keep_top_k")
    width = min(top_k, count) if top_k >= 0 else count

    # From here on, the axes are the image, the class, and the candidate by falling score.
    scores = _scores(b, node, count, classes)
    scores, places = b.multi("TopK", scores, int64([width]), outputs=2)
    boxes = b.op("Expand", _boxes(b, node, count, classes), int64([1, classes, 1, 1]))
    boxes = b.op("GatherND", boxes, b.unsqueeze(places, 3), batch_dims=2)
    scores = _suppressed(b, boxes, scores, width, b.number(node, "nms_threshold"))
    if keep >= 0:
        scores = _best_of_each_image(b, scores, min(keep, classes * width))
    if b.flag(node, "clip_after_nms"):
        boxes = b.op("Clip", boxes, _ZERO, _ONE)

    found = b.transpose(b.op("NonZero", b.op("Greater", scores, _DROPPED)), [1, 0])
    labels = b.cast(b.slice(found, 1, 0, 2), "float32")
    if b.flag(node, "decrease_label_id"):
        labels = b.op("Sub", labels, np.array([0, 1], np.float32))
    found_scores = b.unsqueeze(b.op("GatherND", scores, found), 1)
    rows = b.op("Concat", labels, found_scores, b.op("GatherND", boxes, found), axis=1)

    # A row that starts with -1 ends the list, and zeros fill the rest.
    rows = b.op("Concat", rows, np.array([[-1, 0, 0, 0, 0, 0, 0]], np.float32), axis=0)
    per_class = top_k if top_k > 0 else count
    per_image = keep if keep > 0 else classes * per_class
    total = b.compute("Mul", b.dims(confidences, [0]), per_image)
    missing = b.compute("Sub", total, b.op("Shape", rows, end=1))
    rows = b.pad(rows, 2, [0], b.join([0], missing))
    b.put_outputs(node, b.reshape(rows, b.join([1, 1], total, [7])))


def _scores(b: FromOpenVino, node: Node, count: int, classes: int) -> Value:
    """Return the score of each image, class and prior, if it may be a detection."""
    _, confidences, priors = b.operands(node, 3)
    scores = b.transpose(b.reshape(confidences, [-1, count, classes]), [0, 2, 1])
    labels, threshold = np.arange(classes)[:, None], b.number(node, "confidence_threshold", 0)
    if objectness := b.optional(node, 3):
        objectness = b.op("Gather", b.reshape(objectness, [-1, 1, count, 2]), int64(1), axis=3)
        is_empty = b.op("Less", objectness, np.float32(b.number(node, "objectness_score", 0)))
        scores = b.op("Where", is_empty, _ZERO, scores)
    if not b.flag(node, "normalized"):  # a prior that starts with -1 ends the list
        images = b.slice(b.slice(priors, 1, 0, 1), 2, 0, END, 5)
        ends = b.op("CumSum", b.cast(b.op("Equal", images, -_ONE), "int32"), int64(2))
        scores = b.op("Where", b.cast(ends, "bool"), _DROPPED, scores)
    if not b.flag(node, "decrease_label_id"):
        is_background = labels == b.integer(node, "background_label_id", 0)
        scores = b.op("Where", is_background, _DROPPED, scores)
        return b.op("Where", b.op("Greater", scores, np.float32(threshold)), scores, _DROPPED)

    # As in MXNet, a prior counts only for its best class, and `top_k` is for the whole image.
    scores = b.op("Where", labels == 0, _DROPPED, scores)
    is_best = b.op("Equal", b.op("ArgMax", scores, axis=1), int64(labels))
    is_candidate = b.op("And", is_best, b.op("GreaterOrEqual", scores, np.float32(threshold)))
    scores, top_k = b.op("Where", is_candidate, scores, _DROPPED), b.integer(node, "top_k", -1)
    return _best_of_each_image(b, scores, top_k) if 0 <= top_k < count else scores


def _best_of_each_image(b: FromOpenVino, scores: Value, count: int) -> Value:
    """Return `scores` with only the best `count` of each image, over all its classes."""
    rows = b.op("Flatten", scores)
    best, places = b.multi("TopK", rows, int64([count]), outputs=2)
    nothing = b.op("Expand", _DROPPED, b.op("Shape", rows))
    return b.reshape(b.op("ScatterElements", nothing, places, best, axis=1), b.op("Shape", scores))


def _halves(b: FromOpenVino, boxes: Value) -> tuple[Value, Value]:
    return b.slice(boxes, -1, 0, 2), b.slice(boxes, -1, 2, 4)


def _boxes(b: FromOpenVino, node: Node, count: int, classes: int) -> Value:
    """Return the corners for each image, class and prior. Classes may share one row."""
    offsets, _, priors = b.operands(node, 3)
    boxes = b.slice(priors, 1, 0, 1)
    if b.flag(node, "normalized"):
        boxes = b.reshape(boxes, [-1, 1, count, 4])
    else:
        image = [b.number(node, "input_width", 1), b.number(node, "input_height", 1)]
        boxes = b.slice(b.reshape(boxes, [-1, 1, count, 5]), 3, 1, 5)
        boxes = b.op("Div", boxes, np.array(image * 2, np.float32))
    rows = 1 if b.flag(node, "share_location", True) else classes
    for step in filter(None, [b.optional(node, 4), offsets]):  # RefineDet moves its priors twice
        moves = b.transpose(b.reshape(step, [-1, count, rows, 4]), [0, 2, 1, 3])
        if not b.flag(node, "variance_encoded_in_target"):
            variances = b.slice(b.slice(priors, 1, 1, 2), 2, 0, 4 * count)
            moves = b.op("Mul", b.reshape(variances, [-1, 1, count, 4]), moves)
        if b.text(node, "code_type", "corner").endswith("center_size"):
            boxes = _moved_and_scaled(b, boxes, moves)
        else:
            boxes = b.op("Add", boxes, moves)
        if b.flag(node, "clip_before_nms"):
            boxes = b.op("Clip", boxes, _ZERO, _ONE)
    return boxes


def _moved_and_scaled(b: FromOpenVino, boxes: Value, moves: Value) -> Value:
    (low, high), (shift, growth) = _halves(b, boxes), _halves(b, moves)
    size = b.op("Sub", high, low)
    centre = b.op("Add", b.op("Mul", shift, size), b.op("Mul", b.op("Add", low, high), _HALF))
    half = b.op("Mul", b.op("Mul", b.op("Exp", growth), size), _HALF)
    return b.op("Concat", b.op("Sub", centre, half), b.op("Add", centre, half), axis=-1)


def _suppressed(b: FromOpenVino, boxes: Value, scores: Value, width: int, overlap: float) -> Value:
    """Return `scores` without those of boxes that overlap a better one of their class."""
    low, high = _halves(b, b.reshape(boxes, [-1, width, 4]))
    # A box that is inside out overlaps nothing, whereas ONNX would turn it round.
    boxes = b.op("Concat", low, b.op("Max", low, high), axis=-1)
    rows = b.reshape(scores, [-1, 1, width])
    limits = int64([width]), np.float32(min(overlap, 1)), np.finfo(np.float32).min
    kept = b.op("NonMaxSuppression", boxes, rows, *limits)
    nothing = b.op("Expand", _DROPPED, b.op("Shape", rows))
    rows = b.op("ScatterND", nothing, kept, b.op("GatherND", rows, kept))
    return b.reshape(rows, b.op("Shape", scores))


@TABLE.on("RegionYolo")
def region_yolo(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    coords, classes = b.integer(node, "coords"), b.integer(node, "classes")
    has_softmax = b.flag(node, "do_softmax", True)
    regions = b.integer(node, "num") if has_softmax else len(b.ints(node, "mask"))
    cells = b.op("Reshape", x, int64([0, regions, coords + 1 + classes, -1]))
    lengths = int64([2, coords - 2, 1, classes])
    parts = b.multi("Split", cells, lengths, outputs=4, attrs={"axis": 2})
    centre, size, objectness, scores = parts
    scores = b.op("Softmax", scores, axis=2) if has_softmax else b.op("Sigmoid", scores)
    y = b.op("Concat", b.op("Sigmoid", centre), size, b.op("Sigmoid", objectness), scores, axis=2)
    shape = b.dims(x, range(4))
    if has_softmax:  # which also flattens some axes
        first, last = b.integer(node, "axis") % 4, b.integer(node, "end_axis") % 4
        shape = b.join(b.dims(x, range(first)), [-1], b.dims(x, range(last + 1, 4)))
    b.put_outputs(node, b.reshape(y, shape))
