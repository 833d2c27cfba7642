"""Finding what hand-edited XML holds where an IR has nothing. The runtime ignores it too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from zooport_codecs.formats.openvino.bodies import BODY_OF
from zooport_codecs.formats.openvino.markup import Element


def ignored_content(graph: Element) -> Iterator[str]:
    """Yield a description of each thing that an export will lack. Bodies are not entered."""
    lists = [*filter(None, map(graph.find, ("layers", "edges")))]
    yield from _text([graph, *lists])
    for listed in lists:
        if listed.tag == "edges":
            yield from _content(listed.children)
        else:
            for layer in listed.children:
                yield from _in_layer(layer)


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
    for element in elements:
        if element.content and (element.children or element.text.strip()):
            yield f"the content of <{element.tag}>"
