"""Running a TFLite model in LiteRT, through every signature."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from zooport.dialects.runtime import Port, Program, distinct
from zooport.dialects.tflite.runtime import KERNELS, TfliteProgram
from zooport.verify.harness import Entry, Harness
from zooport.verify.inputs.evidence import Lookups, size_along
from zooport.verify.rounding import RANDOM, SATURATING, UNSEEN_ROUNDING, USUAL, Allowance, Grid
from zooport.verify.runs import Findings
from zooport.verify.runtime_verifier import RuntimeVerifier
from zooport_codecs.graph import Array, Graph, Net, Node, Tensor, Value, dtypes

_RANDOM = frozenset({"RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"})
_SATURATING = frozenset({"LOGISTIC", "TANH", "SOFTMAX", "GELU", "ELU"})
# With quantised weights and a float input, these round the input to 8 bits as they run.
_HYBRID = frozenset(
    {"FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "SVDF"}
    | {"LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"}
    | {"RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"}
)
# The integer kernels that are further than one step from the real result: an LSTM rounds its
# gates and its state at every step, and 16-bit functions are interpolated in a table.
_STEPS: dict[tuple[str, str | None], int] = {
    ("LSTM", "int8"): 8,
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "int8"): 8,
    ("SOFTMAX", "int16"): 32,
    ("LOGISTIC", "int16"): 32,
    ("TANH", "int16"): 32,
}


def _rows(node: Node, index: int) -> int | None:
    """Return the rows of the table that input `index` of `node` looks up, if it does."""
    if (node.op, index) not in (("GATHER", 1), ("EMBEDDING_LOOKUP", 0)):
        return None
    table = node.input(1 - index)
    return size_along(table.shape, node.attrs.get("axis", 0)) if table else None


class TfliteHarness(Harness):
    lookups = Lookups(
        _rows, frozenset({"CAST", "EXPAND_DIMS", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE"})
    )
    layer_kernels = ("builtin", "reference", "default")

    def entries(self, net: Net, path: Path) -> list[Entry]:
        return entries(net)

    def programs(self, net: Net, path: Path) -> dict[str, Program]:
        return {kernels: TfliteProgram(path, kernels) for kernels in KERNELS}

    def grid(self, value: Value) -> Grid | None:
        if _is_dequantised(value):
            assert value.producer is not None and value.producer.inputs[0] is not None
            value = value.producer.inputs[0]
        scales, zero_points = _numbers(value, "scale"), _numbers(value, "zero_point")
        if not scales.size or not scales.all() or dtypes.is_float(value.dtype):
            return None
        zero_points = zero_points if zero_points.size else np.zeros(())
        return Grid(scales, zero_points, (value.quant or {}).get("axis", 0))

    def allowance(self, node: Node) -> Allowance:
        dtype = node.outputs[0].dtype if node.outputs and node.outputs[0] else None
        if node.op in _RANDOM:
            return RANDOM
        if not dtypes.is_float(dtype):
            return Allowance(steps=_STEPS.get((node.op, dtype), 1))
        if node.op in _HYBRID and any(map(self._is_quantised_weight, node.inputs[1:])):
            return UNSEEN_ROUNDING
        return SATURATING if node.op in _SATURATING else USUAL

    def _is_quantised_weight(self, value: Value | None) -> bool:
        if value is None or value.const is None:
            return False
        is_blockwise = (value.quant or {}).get("details_type") == "BlockwiseQuantization"
        return is_blockwise or self.grid(value) is not None

    def can_watch(self, value: Value) -> bool:
        return value.dtype in dtypes.NATIVE and "overwrites" not in value.extras

    def add_ends(
        self,
        net: Net,
        graph: Graph,
        entry: str | None,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
    ) -> None:
        super().add_ends(net, graph, entry, inputs, outputs)
        signatures = net.extras.get("signature_defs") or ()
        signature = next((one for one in signatures if one.get("signature_key") == entry), None)
        if entry is None or signature is None:
            return
        # A signature names tensors by number, so each needs one that no other has.
        numbers = count(1 + max(value.extras.get("index", 0) for value in graph.values()))
        for side, values in (("inputs", inputs), ("outputs", outputs)):
            for value in values:
                if not value.pinned:
                    value.pinned, value.extras["index"] = True, next(numbers)
                index = value.extras["index"]
                end = {"name": f"tensor/{index}", "tensor_index": index}
                signature.setdefault(side, []).append(end)


class TfliteVerifier(RuntimeVerifier):
    harness_type = TfliteHarness

    def fault(self, entry: Entry, found: Findings) -> str:
        for port, value in zip(entry.outputs, entry.output_values, strict=True):
            if not found.faults and port.name in found.relative and _is_dequantised(value):
                return f"{port.name!r} is quantised, and must be identical"
        return found.first_fault

    def facts(self) -> dict[str, Any]:
        return {"kernels": self.baseline.kernels, **super().facts()}


def entries(net: Net) -> list[Entry]:
    """Return the signatures, and the first subgraph if they do not give all of its outputs."""
    found = []
    for signature in net.extras.get("signature_defs") or ():
        if key := signature.get("signature_key"):
            graph = [net.graph, *net.others][signature.get("subgraph_index", 0)]
            inputs = _named(signature.get("inputs", ()), graph, graph.inputs)
            outputs = _named(signature.get("outputs", ()), graph, graph.outputs)
            found.append(_entry(key, inputs, outputs))
    covered = {value for entry in found for value in entry.output_values}
    if not found or not covered.issuperset(net.graph.outputs):
        found.append(_entry(None, _own_names(net.graph.inputs), _own_names(net.graph.outputs)))
    return found


def _named(
    ends: Sequence[dict[str, Any]], graph: Graph, order: Sequence[Value]
) -> dict[str, Value]:
    """Return one side of a signature by name, in the order that the subgraph has it."""
    pinned = {value.extras.get("index"): value for value in graph.values() if value.pinned}
    places = {value: place for place, value in enumerate(order)}
    pairs = [(end.get("name", ""), pinned[end["tensor_index"]]) for end in ends]
    return dict(sorted(pairs, key=lambda pair: places.get(pair[1], len(places))))


def _own_names(values: Sequence[Value]) -> dict[str, Value]:
    return dict(zip(distinct([value.name for value in values]), values, strict=True))


def _entry(name: str | None, inputs: dict[str, Value], outputs: dict[str, Value]) -> Entry:
    return Entry(
        name,
        [_port(key, value) for key, value in inputs.items()],
        [_port(key, value) for key, value in outputs.items()],
        list(inputs.values()),
        list(outputs.values()),
    )


def _port(name: str, value: Value) -> Port:
    scales, zero_points = _numbers(value, "scale"), _numbers(value, "zero_point")
    quantisation = (tuple(scales.tolist()), tuple(zero_points.tolist())) if scales.size else None
    return Port(name, value.dtype, value.shape or (), (value.name,), quantisation=quantisation)


def _numbers(value: Value, key: str) -> Array:
    numbers = (value.quant or {}).get(key, ())
    dtype = np.float32 if key == "scale" else np.int64
    return np.asarray(numbers.numpy() if isinstance(numbers, Tensor) else numbers, dtype)


def _is_dequantised(value: Value) -> bool:
    node = value.producer
    source = node.input(0) if node is not None and node.op == "DEQUANTIZE" else None
    return source is not None and not dtypes.is_float(source.dtype)
