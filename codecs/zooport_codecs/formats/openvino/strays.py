"""What hand-edited XML may hold where an IR has nothing. The runtime ignores it, and so do we."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from zooport_codecs.formats.openvino.bodies import BODY_OF
from zooport_codecs.formats.openvino.markup import Element


def strays(graph: Element) -> Iterator[str]:
    """What an export will lack of a net or a body, but for what is in the bodies inside it."""
    lists = [*filter(None, map(graph.find, ("layers", "edges")))]
    yield from _text([graph, *lists])
    for listed in lists:
        if listed.tag == "edges":
            yield from _content(listed.children)
        else:
            yield from (stray for layer in listed.children for stray in _in_layer(layer))


def _in_layer(layer: Element) -> Iterator[str]:
    yield from _text([layer])
    for part in layer.children:
        if part.tag == "data" and part.attrs:
            yield from _text([part])
        elif part.tag in BODY_OF:
            yield from _text([part])
            yield from (f"the attribute {key} of <{part.tag}>" for key in part.attrs)
            yield from _content(part.children)
        elif part.tag in ("input", "output") and (ports := part.children):
            yield from _text([part, *ports])
            for dim in (child for port in ports for child in port.children if child.tag == "dim"):
                if dim.attrs or len(dim.content) > 1:
                    yield "all but the size in <dim>"


def _text(elements: Iterable[Element]) -> Iterator[str]:
    return (f"text in <{element.tag}>" for element in elements if element.text.strip())


def _content(elements: Iterable[Element]) -> Iterator[str]:
    full = (e for e in elements if e.content and (e.children or e.text.strip()))
    return (f"the content of <{element.tag}>" for element in full)
