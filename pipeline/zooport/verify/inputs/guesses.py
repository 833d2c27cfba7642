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
from zooport.verify.inputs.sizes import FIRST_STEP, SIZE_CHOICES, Shapes, SizeChoice, Sizes
from zooport_codecs.graph import Array, dtypes

T = TypeVar("T")

InputRange = Literal["wide", "positive", "narrow"]
_RANGES: tuple[InputRange, ...] = ("wide", "positive", "narrow")  # tried in this order

MAX_ELEMENTS = 1 << 24  # in a set whose sizes are ours to choose
MAX_FIXED_ELEMENTS = 1 << 28  # in one whose sizes the model or the user chose
_MAX_OVERRIDDEN = 4096  # elements; larger defaults are weights that happen to be listed as inputs
_MAX_SETTING = 4  # elements; a vector this short may be a setting, such as a speed
# These mostly hold pixels, sound or quantised numbers, whose extremes show a missing saturation.
_SMALL_RANGES = {
    "bool": (0, 2),
    "uint8": (0, 256),
    "int8": (-128, 128),
    "uint16": (0, 65_536),
    "int16": (-32_768, 32_768),
}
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
        sets: list[Sequence[SizeChoice]] = [*SIZE_CHOICES]
        if self._given:
            del sets[1:]
        elif self._sizes.has_free_past:
            sets.append(FIRST_STEP)
        return [self._candidates(index, choices) for index, choices in enumerate(sets)]

    def _candidates(self, index: int, choices: Sequence[SizeChoice]) -> list[Feed]:
        """Return the feeds for set number `index`, without those that would be too large."""
        feeds: list[Feed] = []
        for choice in choices:
            for span in _RANGES:
                if (feed := self._feed(index, choice, span)) not in feeds:
                    feeds.append(feed)
        smallest = min(map(_elements, feeds))
        if smallest > MAX_FIXED_ELEMENTS:
            raise NoInputError(f"the inputs would have {smallest:,} elements")
        # Sizes that are not ours to choose may fill the limit, so ours get some room on top.
        limit = min(max(MAX_ELEMENTS, 4 * smallest), MAX_FIXED_ELEMENTS)
        return [feed for feed in feeds if _elements(feed) <= limit]

    def _feed(self, index: int, choice: SizeChoice, span: InputRange) -> Feed:
        """Return one candidate for set number `index`."""
        shapes, sizes, past = self._sizes.choose(choice)
        # The first set, and the last resort of any other, is as ordinary as possible.
        is_varied = index > 0 and span != "narrow"
        recipes = {}
        for port in self._ports:
            if port.name in self._given:
                continue
            base = Recipe("fill", fed_type(port), shapes[port.name])
            spec = self._specs.get(port.name, InputSpec())
            if spec.value is not None:
                recipe = replace(base, data=spec.value)
            elif spec.range is not None:
                recipe = replace(base, kind="uniform", low=spec.range[0], high=spec.range[1])
            elif port.has_default:
                if is_varied and (other := self._other_default(port)):
                    recipes[port.name] = other
                continue
            elif is_varied and port.containers[:1] == ("optional",):
                continue
            else:
                recipe = self._guess(port, base, index, span, shapes, past)
            if "map" in port.containers:
                keys = self._evidence[port.name].vocabulary
                keys = keys or list(_WORDS if port.dtype == dtypes.STRING else range(3))
                recipe = replace(recipe, container="map", data=keys)
            elif "sequence" in port.containers:
                recipe = replace(recipe, container="sequence")
            recipes[port.name] = recipe
        return Feed(index, recipes, sizes, self._given)

    def _other_default(self, port: Port) -> Recipe | None:
        """Return a value near the default, which is likely to be valid too."""
        tensor = self._evidence[port.name].default
        if tensor is None or tensor.size > _MAX_OVERRIDDEN or tensor.dtype not in dtypes.NATIVE:
            return None
        default = tensor.numpy()
        if default.dtype.kind not in "bf":  # integers are mostly shapes and axes
            return None
        other = ~default if default.dtype.kind == "b" else np.nan_to_num(default * 0.9 + 0.02)
        return Recipe("fill", tensor.dtype, tensor.shape, data=other.tolist())

    def _guess(
        self, port: Port, base: Recipe, index: int, span: InputRange, shapes: Shapes, past: int
    ) -> Recipe:
        """Return a recipe for `port`, from its type, its name and how the graph uses it."""
        found, name, size = self._evidence[port.name], port.name, math.prod(base.shape)
        is_float = base.dtype.startswith(("float", "complex"))
        if base.dtype == dtypes.STRING or found.vocabulary:
            words = _WORDS if base.dtype == dtypes.STRING else ()
            return replace(base, kind="choice", data=[*found.vocabulary, *words])
        if base.dtype == "bool" and size == 1:
            is_on = index == 0
            return replace(base, data=not is_on if span == "narrow" else is_on)
        if port.quantisation and not is_float and not found.table:
            return replace(base, kind="uniform", low=-math.inf, high=math.inf)  # every code
        is_mask = _MASK.search(name) or (found.is_mask and not is_float and not found.table)
        if is_mask:
            padded = index and span != "narrow"
            return replace(base, kind="mask") if padded else replace(base, data=1)
        if _RATE.search(name) and size == 1:
            return replace(base, data=8000 if index and span == "wide" else 16000)
        if is_float and not found.table:
            return _floats(base, name, index, span)
        if _POSITIONS.search(name):
            return replace(base, kind="positions", low=past, high=found.table or 1 << 30)
        if (found.is_length or _LENGTHS.search(name)) and not found.table:
            full = _padded_length(name, shapes)
            shortest = full if span == "narrow" else full - full // 3
            return replace(base, kind="lengths", low=shortest, high=full + 1)
        return _integers(base, name, index, span, found)


def by_port(ports: Sequence[Port], settings: Mapping[str, T]) -> dict[str, T]:
    """Return the `settings` that name one of the ports in any way, under the port's own name."""
    return {
        port.name: settings[name]
        for port in ports
        for name in reversed(port.names)
        if name in settings
    }


def fed_type(port: Port) -> str:
    """Return the type to feed. Runtimes take float32 for the types that NumPy lacks."""
    return str(port.dtype) if port.dtype in (*dtypes.NATIVE, dtypes.STRING) else "float32"


def _elements(feed: Feed) -> int:
    return sum(math.prod(recipe.shape) for recipe in feed.recipes.values())


def _floats(base: Recipe, name: str, index: int, span: InputRange) -> Recipe:
    if span == "narrow":
        return replace(base, kind="uniform", low=0.25, high=0.75)
    positive = span == "positive"
    if not base.shape or (len(base.shape) == 1 and base.shape[0] <= _MAX_SETTING):
        positive |= bool(_POSITIVE.search(name))
        sign = -1 if index else 1
        return replace(base, kind="signs", low=1, high=1.5, data=sign, positive=positive)
    return replace(base, kind="mixed" if index else "wide", positive=positive)


def _integers(base: Recipe, name: str, index: int, span: InputRange, found: Evidence) -> Recipe:
    """Return a recipe for indices, ids and other whole numbers."""
    is_single = math.prod(base.shape) == 1
    if span == "narrow":
        return replace(base, data=0 if found.table or _IDS.search(name) else 1)
    if found.table:  # an offset may be added on the way, which the lower half leaves room for
        rows = found.table if span == "wide" else math.ceil(found.table / 2)
        return replace(base, kind="uniform", high=rows)
    if is_single and index < len(found.compared_with):
        return replace(base, data=found.compared_with[index])
    if base.dtype in _SMALL_RANGES:
        low, high = _SMALL_RANGES[base.dtype]
        return replace(base, kind="uniform", low=low, high=high)
    if _IDS.search(name):
        return replace(base, kind="uniform", high=100 if span == "wide" else 2)
    positive = span == "positive" or is_single or base.dtype.startswith("u")
    return replace(base, kind="signs", low=1, high=10, data=1, positive=positive)


def _padded_length(name: str, shapes: Mapping[str, tuple[int, ...]]) -> int:
    """Return the length of the input that the lengths `name` most likely describe."""
    others = [other for other, shape in shapes.items() if other != name and len(shape) > 1]
    if not others:
        return 4
    described = next((other for other in others if name.startswith(other)), others[0])
    shape, batch = shapes[described], shapes[name][:1]
    lengths = shape[1:] if not batch or shape[:1] == batch else shape[:1]
    return min(lengths[:2])
