"""A layer's ports. An output port is a value; an input port repeats what its source says."""

from __future__ import annotations

from typing import Any

from zooport_codecs.formats.openvino import types
from zooport_codecs.formats.openvino.markup import Element
from zooport_codecs.formats.openvino.xml_layout import arranged
from zooport_codecs.graph import Value


def _dims(port: Element) -> list[str]:
    return [child.text.strip() for child in port.children if child.tag == "dim"]


def read_output(port: Element, label: str) -> Value:
    """Return the value of an output port. It is called `label` if the port has no name."""
    names = types.split_names(port.attrs["names"]) if "names" in port.attrs else []
    return Value(
        names[0] if names and names[0] else label,
        types.dtype_of(port.attrs.get("precision", "UNSPECIFIED")),
        map(types.parse_dim, _dims(port)),
        extras={"names": names} if names else None,
    )


def details(port: Element, value: Value | None, *, is_output: bool) -> dict[str, Any]:
    """Return what `port` says that `value` does not."""
    attrs: dict[str, str | None] = {k: text for k, text in port.attrs.items() if k != "id"}
    if is_output:
        attrs.pop("names", None)
        attrs.setdefault("precision", None)
    if attrs.get("precision") == types.precision(value.dtype if value else None):
        del attrs["precision"]
    found: dict[str, Any] = {"attrs": attrs} if attrs else {}
    if (dims := _dims(port)) != types.dim_texts(value.shape if value else None):
        found["dims"] = dims
    if others := [child.plain() for child in port.children if child.tag != "dim"]:
        found["xml"] = others
    return found


def write_input(
    number: int, value: Value | None, details: dict[str, Any], conventions: dict[str, Any]
) -> Element:
    attrs = {"id": str(number)}
    if conventions["input_precision"]:
        attrs["precision"] = types.precision(value.dtype if value else None)
    return _port(attrs, value, details)


def write_output(number: int, value: Value, conventions: dict[str, Any]) -> Element:
    attrs = {"id": str(number), "precision": types.precision(value.dtype)}
    if "names" in value.extras:
        attrs["names"] = types.join_names(value.extras["names"])
    port = _port(attrs, value, value.extras.get("port", {}))
    port.attrs = arranged(port.attrs, conventions["port"])
    return port


def _port(attrs: dict[str, str], value: Value | None, details: dict[str, Any]) -> Element:
    if "attrs" in details:
        attrs = {key: text for key, text in (attrs | details["attrs"]).items() if text is not None}
    dims = details.get("dims", types.dim_texts(value.shape if value else None))
    others = map(Element.of_plain, details.get("xml", ()))
    return Element("port", attrs, [*(Element("dim", {}, [dim]) for dim in dims), *others])
