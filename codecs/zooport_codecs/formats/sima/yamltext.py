"""Plain YAML within limits.

PyYAML's loaders recurse, and hold a node for every value before they build any. This builds the
data from its parser's events, and so can stop at a limit before the cost is paid.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import yaml

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.text import decode_text

MAX_YAML_BYTES = 64 << 20
MAX_DEPTH = 128
MAX_ITEMS = 3_000_000
MAX_ALIASED_VALUES = 1_000_000
MAX_NUMBER_LENGTH = 256

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_CORE = "tag:yaml.org,2002:"


def dump(data: Any) -> bytes:
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=100)
    return text.encode()


def load(text: bytes) -> Any:
    """Return the one document in `text`. What aliases name is shared, not copied."""
    # Every item comes with one of these characters, and counting them is far quicker than parsing.
    if sum(map(text.count, b"-:?,[{")) > MAX_ITEMS:
        raise ModelError(
            f"the YAML has more than {MAX_ITEMS:,} items, to judge by its punctuation",
            kind=ErrorKind.OVER_LIMIT,
        )
    try:
        return _Builder(_Loader(decode_text(text))).run()
    except (yaml.YAMLError, ValueError) as error:
        raise ModelError(f"the YAML is not valid: {' '.join(str(error).split())}") from None


@dataclass(slots=True)
class _OpenCollection:
    """Holds a sequence or mapping that has yet to end."""

    anchor: str | None
    start: int  # the number of values before it
    items: list[Any] = field(default_factory=list)
    height: int = 0


class _Builder:
    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self.open = [_OpenCollection(None, 0)]
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # the data, its count and its height
        self.plain: dict[str, Any] = {}  # most unquoted scalars come many times
        self.count = 0
        self.aliased = 0

    def run(self) -> Any:
        handlers: dict[type, Callable[[Any], None]] = {
            yaml.ScalarEvent: self._scalar,
            yaml.AliasEvent: self._alias,
            yaml.SequenceStartEvent: self._start,
            yaml.MappingStartEvent: self._start,
            yaml.SequenceEndEvent: self._end,
            yaml.MappingEndEvent: self._end,
        }
        while type(event := self.loader.get_event()) is not yaml.StreamEndEvent:
            if handler := handlers.get(type(event)):
                handler(event)
        if len(documents := self.open[0].items) != 1:
            raise ModelError(f"the YAML has {len(documents)} documents, not one")
        return documents[0]

    def _scalar(self, event: Any) -> None:
        if event.tag is not None or event.style:
            value = self._construct(event)
        elif (value := self.plain.get(event.value)) is None:
            value = self.plain[event.value] = self._construct(event)
        # A long string counts for more, since an alias of it is as much again to write.
        count = 1 + len(event.value) // 64
        self.count += count
        self._add(value, event.anchor, count, 0)

    def _construct(self, event: Any) -> Any:
        tag = event.tag
        if tag in (None, "!"):
            tag = self.loader.resolve(yaml.ScalarNode, event.value, event.implicit)
        kind = tag.removeprefix(_CORE)
        if kind in ("str", "timestamp", "value"):
            return event.value
        if kind not in ("null", "bool", "int", "float", "binary"):
            raise _refusal(event, f"has the tag {tag!r}")
        if kind != "binary" and len(event.value) > MAX_NUMBER_LENGTH:
            raise _refusal(
                event,
                f"has a number of more than {MAX_NUMBER_LENGTH} characters",
                kind=ErrorKind.OVER_LIMIT,
            )
        try:
            construct = self.loader.yaml_constructors[tag]
            return construct(self.loader, yaml.ScalarNode(tag, event.value))
        except (LookupError, ValueError):
            raise _refusal(event, f"has a malformed {kind}") from None

    def _alias(self, event: Any) -> None:
        if event.anchor not in self.anchors:
            raise _refusal(event, "has an alias of something undefined, or of itself,")
        value, count, height = self.anchors[event.anchor]
        self.count += count
        self.aliased += count
        if self.aliased > MAX_ALIASED_VALUES:
            raise _refusal(
                event,
                f"has aliases for more than {MAX_ALIASED_VALUES:,} values",
                kind=ErrorKind.OVER_LIMIT,
            )
        self._check_depth(event, height)
        self._add(value, None, count, height)

    def _start(self, event: Any) -> None:
        if event.tag not in (None, "!", f"{_CORE}seq", f"{_CORE}map"):
            raise _refusal(event, f"has the tag {event.tag!r}")
        self._check_depth(event, 1)
        self.open.append(_OpenCollection(event.anchor, self.count))
        self.count += 1

    def _end(self, event: Any) -> None:
        done = self.open.pop()
        value: Any = done.items
        if type(event) is yaml.MappingEndEvent:
            try:
                value = dict(zip(done.items[::2], done.items[1::2], strict=True))
            except TypeError:
                raise _refusal(event, "has a key that is no scalar in the mapping ending") from None
            if 2 * len(value) != len(done.items):
                raise _refusal(event, "has a key twice in the mapping ending")
        self._add(value, done.anchor, self.count - done.start, done.height + 1)

    def _add(self, value: Any, anchor: str | None, count: int, height: int) -> None:
        parent = self.open[-1]
        parent.items.append(value)
        parent.height = max(parent.height, height)
        if anchor is not None:
            self.anchors[anchor] = value, count, height

    def _check_depth(self, event: Any, height: int) -> None:
        if len(self.open) - 1 + height > MAX_DEPTH:
            raise _refusal(
                event, f"is nested more than {MAX_DEPTH} deep", kind=ErrorKind.OVER_LIMIT
            )


def _refusal(event: Any, fault: str, kind: ErrorKind | None = None) -> ModelError:
    return ModelError(f"the YAML {fault} on line {event.start_mark.line + 1}", kind=kind)
