"""Reading the ranges and the names that a Parameter layer gives its axes."""

from __future__ import annotations

from zooport_codecs.formats.openvino.markup import Element
from zooport_codecs.graph import Value


def shape_texts(value: Value) -> list[str]:
    """Return each size as the file writes it, or nothing if the shape alone tells as much."""
    text = value.extras.get("layer", {}).get("data", {}).get("shape", "").strip("[] ")
    texts = [size.strip() for size in text.split(",")]
    return texts if text and value.shape and len(texts) == len(value.shape) else []


def bounds_of(value: Value) -> tuple[tuple[int, int | None], ...]:
    """Return the least and the greatest size of each axis, if the file has any range."""
    bounds: list[tuple[int, int | None]] = []
    for text, size in zip(shape_texts(value), value.shape or (), strict=False):
        least, _, most = text.partition("..")
        if isinstance(size, int):
            bounds.append((size, size))
        else:
            bounds.append((_natural(least) or 0, _natural(most)))
    return tuple(bounds)


def layout_of(value: Value) -> tuple[str, ...]:
    """Return the names in the layout, in which `...` stands for any number of axes."""
    elements = map(Element.of_plain, value.extras.get("port", {}).get("xml", ()))
    for element in elements:
        if element.tag != "rt_info":
            continue
        for attribute in element.children:
            if attribute.attrs.get("name") == "layout":
                text = attribute.attrs.get("layout", "").strip("[] ").upper()
                return tuple(name.strip() for name in text.split(",")) if text else ()
    return ()


def _natural(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
