"""Making up inputs that a model accepts and that show its faults."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeVar

import numpy as np

from zooport.dialects.runtime import Port
from zooport.options import InputSpec, ModelOptions
from zooport.verify.inputs.evidence import Evidence
from zooport.verify.inputs.recipes import Feed, NoInputError, Recipe
from zooport.verify.inputs.sizes import FIRST_STEP, LAYOUTS, Layout, Shapes, Sizes
from zooport_codecs.graph import Array, dtypes

T = TypeVar("T")

InputRange = Literal["wide", "positive", "narrow"]
_RANGES: tuple[InputRange, ...] = ("wide", "positive", "narrow")  # tried in this order

MAX_ELEMENTS = 1 << 24  # in a set whose sizes are ours to choose
MAX_FIXED_ELEMENTS = 1 << 28  # in one whose sizes the model or the user chose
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
    """Makes up the inputs that `given` lacks. `evidence` and `given` go by the ports' names."""

    def __init__(
        self,
        ports: Sequence[Port],
        evidence: Mapping[str, Evidence],
        options: ModelOptions,
        given: Mapping[str, Array] | None = None,
    ) -> None:
        self._ports = ports
        self._evidence = evidence
        self._specs = by_port(ports, options.verify_inputs)
        self._given = dict(given or {})
        shapes = {name: spec.shape for name, spec in self._specs.items() if spec.shape is not None}
        shapes |= {name: array.shape for name, array in self._given.items()}
        shapes |= by_port(ports, options.input_shapes)
        self._sizes = Sizes(ports, evidence, {**options.verify_dims, **options.dim}, shapes)

    def candidates(self) -> list[list[Feed]]:
        """Return, for each set of inputs, what to try in turn until the source accepts one."""
        sets: list[Sequence[Layout]] = [*LAYOUTS]
        if self._given:
            del sets[1:]
        elif self._sizes.has_free_past:
            sets.append(FIRST_STEP)
        return [self._candidates(index, layouts) for index, layouts in enumerate(sets)]

    def _candidates(self, index: int, layouts: Sequence[Layout]) -> list[Feed]:
        feeds: list[Feed] = []
        for layout in layouts:
            for span in _RANGES:
                if (feed := self._feed(index, layout, span)) not in feeds:
                    feeds.append(feed)
        smallest = min(map(_elements, feeds))
        if smallest > MAX_FIXED_ELEMENTS:
            raise NoInputError(f"the inputs would have {smallest:,} elements")
        # Sizes that are not ours to choose may fill the limit, so ours get some room on top.
        limit = min(max(MAX_ELEMENTS, 4 * smallest), MAX_FIXED_ELEMENTS)
        return [feed for feed in feeds if _elements(feed) <= limit]

    def _feed(self, index: int, layout: Layout, span: InputRange) -> Feed:
        shapes, sizes, past = self._sizes.choose(layout)
        recipes = {}
        for item in self._ports:
            if item.name in self._given:
                continue
            blank = Recipe("fill", fed_type(item), shapes[item.name])
            spec = self._specs.get(item.name, InputSpec())
            if spec.value is not None:
                recipe = replace(blank, data=spec.value)
            elif spec.range is not None:
                recipe = replace(blank, kind="uniform", low=spec.range[0], high=spec.range[1])
            elif item.has_default:
                if index and span != "narrow" and (other := self._other_default(item)):
                    recipes[item.name] = other
                continue
            elif index and span != "narrow" and item.containers[:1] == ("optional",):
                continue
            else:
                recipe = self._guess(item, blank, index, span, shapes, past)
            if "map" in item.containers:
                keys = self._evidence[item.name].vocabulary
                keys = keys or list(_WORDS if item.dtype == dtypes.STRING else range(3))
                recipe = replace(recipe, container="map", data=keys)
            elif "sequence" in item.containers:
                recipe = replace(recipe, container="sequence")
            recipes[item.name] = recipe
        return Feed(index, recipes, sizes, self._given)

    def _other_default(self, item: Port) -> Recipe | None:
        """Return a value near the default, which is likely to be valid too."""
        tensor = self._evidence[item.name].default
        if tensor is None or tensor.size > _MAX_OVERRIDDEN or tensor.dtype not in dtypes.NATIVE:
            return None
        default = tensor.numpy()
        if default.dtype.kind not in "bf":  # integers are mostly shapes and axes
            return None
        other = ~default if default.dtype.kind == "b" else np.nan_to_num(default * 0.9 + 0.02)
        return Recipe("fill", tensor.dtype, tensor.shape, data=other.tolist())

    def _guess(
        self, item: Port, blank: Recipe, index: int, span: InputRange, shapes: Shapes, past: int
    ) -> Recipe:
        found, name, size = self._evidence[item.name], item.name, math.prod(blank.shape)
        is_float = blank.dtype.startswith(("float", "complex"))
        if blank.dtype == dtypes.STRING or found.vocabulary:
            words = _WORDS if blank.dtype == dtypes.STRING else ()
            return replace(blank, kind="choice", data=[*found.vocabulary, *words])
        if blank.dtype == "bool" and size == 1:
            return replace(blank, data=(index == 0) != (span == "narrow"))
        if item.quantisation and not is_float and not found.table:
            return replace(blank, kind="uniform", low=-math.inf, high=math.inf)  # every code
        is_mask = _MASK.search(name) or (found.is_mask and not is_float and not found.table)
        if is_mask:
            padded = index and span != "narrow"
            return replace(blank, kind="mask") if padded else replace(blank, data=1)
        if _RATE.search(name) and size == 1:
            return replace(blank, data=8000 if index and span == "wide" else 16000)
        if is_float and not found.table:
            return _floats(blank, name, index, span)
        if _POSITIONS.search(name):
            return replace(blank, kind="positions", low=past, high=found.table or 1 << 30)
        if (found.is_length or _LENGTHS.search(name)) and not found.table:
            full = _padded_length(name, shapes)
            shortest = full if span == "narrow" else full - full // 3
            return replace(blank, kind="lengths", low=shortest, high=full + 1)
        if span == "narrow":
            return replace(blank, data=0 if found.table or _IDS.search(name) else 1)
        if found.table:  # an offset may be added on the way, which the lower half leaves room for
            rows = found.table if span == "wide" else -(-found.table // 2)
            return replace(blank, kind="uniform", high=rows)
        if size == 1 and found.compared_with and index < len(found.compared_with):
            return replace(blank, data=found.compared_with[index])
        if blank.dtype in ("bool", "uint8", "int8"):
            low, high = {"bool": (0, 2), "uint8": (0, 256), "int8": (-128, 128)}[blank.dtype]
            return replace(blank, kind="uniform", low=low, high=high)
        if _IDS.search(name):
            return replace(blank, kind="uniform", high=100 if span == "wide" else 2)
        positive = span == "positive" or size == 1 or blank.dtype.startswith("u")
        return replace(blank, kind="signs", low=1, high=10, data=1, positive=positive)


def by_port(ports: Sequence[Port], settings: Mapping[str, T]) -> dict[str, T]:
    """Return the `settings` that name one of the ports in any way, under the port's own name."""
    return {
        port.name: settings[name]
        for port in ports
        for name in reversed(port.names)
        if name in settings
    }


def fed_type(item: Port) -> str:
    """Return the type to feed. Runtimes take float32 for the types that NumPy lacks."""
    return str(item.dtype) if item.dtype in (*dtypes.NATIVE, dtypes.STRING) else "float32"


def _elements(feed: Feed) -> int:
    return sum(math.prod(recipe.shape) for recipe in feed.recipes.values())


def _floats(blank: Recipe, name: str, index: int, span: InputRange) -> Recipe:
    if span == "narrow":
        return replace(blank, kind="uniform", low=0.25, high=0.75)
    positive = span == "positive"
    if not blank.shape or (len(blank.shape) == 1 and blank.shape[0] <= _MAX_SETTING):
        positive |= bool(_POSITIVE.search(name))
        sign = -1 if index else 1
        return replace(blank, kind="signs", low=1, high=1.5, data=sign, positive=positive)
    return replace(blank, kind="mixed" if index else "wide", positive=positive)


def _padded_length(name: str, shapes: Mapping[str, tuple[int, ...]]) -> int:
    """Return the length of the input that the lengths `name` most likely describe."""
    others = [other for other, shape in shapes.items() if other != name and len(shape) > 1]
    others.sort(key=lambda other: not name.startswith(other))
    if not others:
        return 4
    shape, batch = shapes[others[0]], shapes[name][:1]
    lengths = shape[1:] if not batch or shape[:1] == batch else shape[:1]
    return min(lengths[:2])
