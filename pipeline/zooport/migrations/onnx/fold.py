"""Small inputs that are computed, but always come out the same, such as the axes of a body."""

from __future__ import annotations

import numpy as np

from zooport.migrations.onnx.facts import Facts, node_proto
from zooport.migrations.onnx.functions import reference
from zooport_codecs.graph import Array, Node, Value

MAX_DEPTH = 32
MAX_ELEMENTS = 256

_GROWING = frozenset({"ConstantOfShape", "Range"})
FOLDABLE = _GROWING | {
    *("Add", "Sub", "Mul", "Div", "Neg", "Cast", "CastLike", "Constant", "Identity"),
    *("Concat", "Gather", "Reshape", "Shape", "Size", "Slice", "Squeeze", "Transpose", "Unsqueeze"),
}


def contents(value: Value, facts: Facts) -> Array | None:
    """What `value` always is, if that is known."""
    if (tensor := facts.constant(value)) is not None:
        return tensor.numpy()
    return _Folder(facts).fold(value, 0)


class _Folder:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._done: dict[Value, Array | None] = {}

    def fold(self, value: Value, depth: int) -> Array | None:
        if (tensor := self._facts.constant(value)) is not None:
            return tensor.numpy() if tensor.size <= MAX_ELEMENTS else None
        node = value.producer
        if node is None or node.op not in FOLDABLE or node not in self._facts.opsets:
            return None
        if value not in self._done and depth < MAX_DEPTH:
            inputs = self._inputs(node, depth + 1)
            self._done[value] = None if inputs is None else self._run(node, inputs)
        return self._done.get(value)

    def _inputs(self, node: Node, depth: int) -> dict[str, Array] | None:
        inputs = {}
        for index, value in enumerate(node.inputs):
            if value is None:
                continue
            array = self._stand_in(node, value) if node.op in ("Shape", "Size") else None
            if array is None and (array := self.fold(value, depth)) is None:
                return None
            inputs[f"i{index}"] = array
        return inputs

    def _stand_in(self, node: Node, value: Value) -> Array | None:
        """An array that takes no memory, and has the sizes of `value` that `node` looks at."""
        shape = self._facts.shape(value)
        if shape is None or any(map(reference, node.attrs.values())):
            return None
        if not all(
            isinstance(n, int) for n in shape[node.attrs.get("start") : node.attrs.get("end")]
        ):
            return None
        return np.broadcast_to(np.False_, [n if isinstance(n, int) else 1 for n in shape])

    def _run(self, node: Node, inputs: dict[str, Array]) -> Array | None:
        from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

        if any(map(reference, node.attrs.values())) or not _stays_small(node, inputs):
            return None
        try:
            evaluator = ReferenceEvaluator(node_proto(node), opsets={"": self._facts.opsets[node]})
            with np.errstate(all="raise"):
                result = np.asarray(next(iter(evaluator.run(None, inputs))))
        except Exception:  # whatever the evaluator cannot do is not known to be constant
            return None
        return result if result.size <= MAX_ELEMENTS else None


def _stays_small(node: Node, inputs: dict[str, Array]) -> bool:
    if node.op not in _GROWING:
        return True
    if not all(x.dtype.kind == "i" and (abs(x) <= MAX_ELEMENTS).all() for x in inputs.values()):
        return False
    return node.op == "Range" or all(x.prod(dtype=float) <= MAX_ELEMENTS for x in inputs.values())
