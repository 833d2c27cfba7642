"""Making up inputs that a model accepts and that show its faults."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from zooport.options import InputSpec, ModelOptions
from zooport.verify.onnx import evidence
from zooport.verify.onnx.feeds import Feed, Recipe
from zooport.verify.onnx.interface import Port, open_inputs, port
from zooport.verify.onnx.sizes import LAYOUTS, Layout, Shapes, Sizes
from zooport_codecs.errors import UsageError
from zooport_codecs.graph import Array, Net, dtypes

InputRange = Literal["bold", "positive", "tame"]  # each is tried if the one before is refused

MAX_ELEMENTS = 1 << 26  # in a set whose sizes are ours to choose
_MAX_OVERRIDDEN = 4096  # elements; larger defaults are weights that happen to be listed as inputs
_MAX_SETTING = 4  # elements; a vector this short may be a setting, such as a speed
_WORDS = ("a", "the", "Zoo", "two words", "")

_MASK = re.compile(r"mask", re.IGNORECASE)
_POSITIONS = re.compile(r"position|(^|_)pos(_|$)", re.IGNORECASE)
_LENGTHS = re.compile(r"len(s|gths?)?(_|$)", re.IGNORECASE)
_RATE = re.compile(r"^sr$|sampl\w*_rate", re.IGNORECASE)
_IDS = re.compile(r"(^|_)(ids?|tokens?|ind(ex|ices)|labels?)(_|$)", re.IGNORECASE)
_POSITIVE = re.compile(r"speed|scale|rate|temperature|sigma|threshold", re.IGNORECASE)


class Inputs:
    def __init__(self, net: Net, options: ModelOptions, data: Mapping[str, Array]) -> None:
        self._values = {value.name: value for value in open_inputs(net)}
        self._ports = [port(value) for value in self._values.values()]
        self._evidence = {name: evidence.gather(value) for name, value in self._values.items()}
        self._specs = options.verify_inputs
        self._given = {p.name: _as_type(data[p.name], p) for p in self._ports if p.name in data}
        data_shapes = {name: array.shape for name, array in self._given.items()}
        shapes = {name: spec.shape for name, spec in self._specs.items() if spec.shape is not None}
        self._sizes = Sizes(
            self._ports,
            self._evidence,
            {**options.verify_dims, **options.dim},
            {**shapes, **data_shapes, **options.input_shapes},
        )

    def candidates(self) -> list[list[Feed]]:
        """For each set of inputs, what to try in turn until the source accepts one."""
        tempers: tuple[InputRange, ...] = ("bold", "positive", "tame")
        sets = []
        for index, layouts in enumerate(LAYOUTS[:1] if self._given else LAYOUTS):
            feeds: list[Feed] = []
            for layout in layouts:
                for feed in (self._feed(index, layout, temper) for temper in tempers):
                    size = sum(math.prod(recipe.shape) for recipe in feed.recipes.values())
                    if not feeds or (size <= MAX_ELEMENTS and feed not in feeds):
                        feeds.append(feed)
            sets.append(feeds)
        return sets

    def _feed(self, index: int, layout: Layout, temper: InputRange) -> Feed:
        shapes, sizes, past = self._sizes.choose(layout)
        recipes = {}
        for item in self._ports:
            if item.name in self._given:
                continue
            blank = Recipe("fill", _fed_type(item), shapes[item.name])
            spec = self._specs.get(item.name, InputSpec())
            if spec.value is not None:
                recipe = replace(blank, data=spec.value)
            elif spec.range is not None:
                recipe = replace(blank, kind="uniform", low=spec.range[0], high=spec.range[1])
            elif item.has_default:
                if index and temper != "tame" and (other := self._other_default(item)):
                    recipes[item.name] = other
                continue
            elif index and temper != "tame" and item.containers[:1] == ("optional",):
                continue
            else:
                recipe = self._guess(item, blank, index, temper, shapes, past)
            if "map" in item.containers:
                keys = self._evidence[item.name].vocabulary
                keys = keys or list(_WORDS if item.dtype == dtypes.STRING else range(3))
                recipe = replace(recipe, container="map", data=keys)
            elif "sequence" in item.containers:
                recipe = replace(recipe, container="sequence")
            recipes[item.name] = recipe
        return Feed(index, recipes, sizes, self._given)

    def _other_default(self, item: Port) -> Recipe | None:
        """A value near the default, which is likely to be valid too."""
        tensor = self._values[item.name].const
        if tensor is None or tensor.size > _MAX_OVERRIDDEN or tensor.dtype not in dtypes.NATIVE:
            return None
        default = tensor.numpy()
        if default.dtype.kind not in "bf":  # integers are mostly shapes and axes
            return None
        other = ~default if default.dtype.kind == "b" else np.nan_to_num(default * 0.9 + 0.02)
        return Recipe("fill", tensor.dtype, tensor.shape, data=other.tolist())

    def _guess(
        self, item: Port, blank: Recipe, index: int, temper: InputRange, shapes: Shapes, past: int
    ) -> Recipe:
        found, name, size = self._evidence[item.name], item.name, math.prod(blank.shape)
        is_float = blank.dtype.startswith("float")
        if blank.dtype == dtypes.STRING or found.vocabulary:
            words = _WORDS if blank.dtype == dtypes.STRING else ()
            return replace(blank, kind="choice", data=[*found.vocabulary, *words])
        if blank.dtype == "bool" and size == 1:
            return replace(blank, data=(index == 0) != (temper == "tame"))
        is_mask = _MASK.search(name) or (found.is_mask and not is_float and not found.table)
        if is_mask:
            padded = index and temper != "tame"
            return replace(blank, kind="mask") if padded else replace(blank, data=1)
        if _RATE.search(name) and size == 1:
            return replace(blank, data=8000 if index and temper == "bold" else 16000)
        if is_float and not found.table:
            return _floats(blank, name, index, temper)
        if _POSITIONS.search(name):
            return replace(blank, kind="positions", low=past, high=found.table or 1 << 30)
        if (found.is_length or _LENGTHS.search(name)) and not found.table:
            full = _padded_length(name, shapes)
            shortest = full if temper == "tame" else full - full // 3
            return replace(blank, kind="lengths", low=shortest, high=full + 1)
        if temper == "tame":
            return replace(blank, data=0 if found.table or _IDS.search(name) else 1)
        if found.table:  # an offset may be added on the way, which the lower half leaves room for
            rows = found.table if temper == "bold" else -(-found.table // 2)
            return replace(blank, kind="uniform", high=rows)
        if size == 1 and found.compared_with and index < len(found.compared_with):
            return replace(blank, data=found.compared_with[index])
        if blank.dtype in ("bool", "uint8", "int8"):
            low, high = {"bool": (0, 2), "uint8": (0, 256), "int8": (-128, 128)}[blank.dtype]
            return replace(blank, kind="uniform", low=low, high=high)
        if _IDS.search(name):
            return replace(blank, kind="uniform", high=100 if temper == "bold" else 2)
        positive = temper == "positive" or size == 1 or blank.dtype.startswith("u")
        return replace(blank, kind="signs", low=1, high=10, data=1, positive=positive)


def _fed_type(item: Port) -> str:
    """The runtime takes no narrow types from NumPy, so `staging` puts a Cast behind those."""
    return str(item.dtype) if item.dtype in (*dtypes.NATIVE, dtypes.STRING) else "float32"


def _as_type(array: Array, item: Port) -> Array:
    if item.dtype == dtypes.STRING:
        return array.astype(str).astype(object)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"verify_data: {item.name!r} holds {array.dtype}, not {item.dtype}")
    return np.asarray(array, _fed_type(item), order="C")


def _floats(blank: Recipe, name: str, index: int, temper: InputRange) -> Recipe:
    if temper == "tame":
        return replace(blank, kind="uniform", low=0.25, high=0.75)
    positive = temper == "positive"
    if not blank.shape or (len(blank.shape) == 1 and blank.shape[0] <= _MAX_SETTING):
        positive |= bool(_POSITIVE.search(name))
        return replace(blank, kind="signs", low=1, high=1.5, data=1 - 2 * index, positive=positive)
    return replace(blank, kind="mixed" if index else "wide", positive=positive)


def _padded_length(name: str, shapes: Mapping[str, tuple[int, ...]]) -> int:
    """The length of the input that the lengths `name` most likely describe."""
    others = [other for other, shape in shapes.items() if other != name and len(shape) > 1]
    others.sort(key=lambda other: not name.startswith(other))
    if not others:
        return 4
    shape, batch = shapes[others[0]], shapes[name][:1]
    lengths = shape[1:] if not batch or shape[:1] == batch else shape[:1]
    return min(lengths[:2])
