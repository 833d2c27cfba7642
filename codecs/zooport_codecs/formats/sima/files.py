"""The container, zipped or loose, and the envelope around the net."""

from __future__ import annotations

from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import Files
from zooport_codecs.formats.containers.archive import Archive, Zipped
from zooport_codecs.formats.sima import npz, references, yamltext
from zooport_codecs.formats.sima.decode import decode_net
from zooport_codecs.formats.sima.encode import encode_net
from zooport_codecs.formats.sima.layout import Layout
from zooport_codecs.formats.source import Source, contained
from zooport_codecs.graph import Net, inline_composites

_TITLE = "This YAML document contains a serialized "
_VERSION = "Format version "


def read_model(source: Source, arrays_name: str) -> Net:
    main = source.main
    if main.head(1) == b"P" or source.name.lower().endswith(".sima"):
        return _read_archive(Archive("the file", main.span(0, main.size), main.size), main.size)
    document = _envelope(main.read_all(yamltext.MAX_YAML_BYTES))
    file = source.open(arrays_name)
    file.refuse_pointer()
    return _net(document, Archive(file.name, file.span(0, file.size), file.size))


def _read_archive(archive: Archive, disk_size: int) -> Net:
    graph, arrays = _member(archive, ".sima.yaml"), _member(archive, ".sima.npz")
    text = archive.content(graph)
    if text.size > yamltext.MAX_YAML_BYTES:
        limit = f"the limit is {yamltext.MAX_YAML_BYTES:,}"
        raise ModelError(f"{graph!r} has {text.size:,} bytes; {limit}", kind=ErrorKind.OVER_LIMIT)
    net = _net(_envelope(text.tobytes()), archive.nested(arrays, disk_size))
    if others := [name for name in archive.members if name not in (graph, arrays)]:
        net.extras["other_members"] = {contained(name): archive.content(name) for name in others}
    return net


def _member(archive: Archive, suffix: str) -> str:
    # macOS adds a "._" twin of each file that it zips.
    names = [name for name in archive.members if name.endswith(suffix) and "/._" not in f"/{name}"]
    if len(names) != 1:
        raise ModelError(f"the archive has {len(names)} members that end in {suffix}, not one")
    return names[0]


def _envelope(text: bytes) -> list[Any]:
    """Return the document's title, version, build and net, or raise if it has another form."""
    document = yamltext.load(text)
    match document:
        case [str(title), str(version), *rest] if title.startswith(_TITLE):
            if version != f"{_VERSION}1":
                raise ModelError(
                    f"the file says {version[:40]!r}; only version 1 is supported",
                    kind=ErrorKind.UNKNOWN_VERSION,
                )
            if len(rest) == 2 and type(rest[0]) is dict:
                return list(document)
    raise ModelError("the YAML is not SiMa's list of a title, a version, a commit_id and a net")


def _net(document: list[Any], archive: Archive) -> Net:
    title, _, build, record = document
    record, extras = references.resolve(record, npz.read_arrays(archive))
    layout = Layout()
    graph = decode_net(record, layout)
    if layout.unusual:
        extras["keys"] = layout.unusual
    return Net("sima", graph, extras={"label": title.removeprefix(_TITLE), "build": build} | extras)


def write_pair(net: Net, name: str, arrays_name: str) -> Files:
    if others := net.extras.get("other_members"):
        raise ModelError(f"a loose pair has no place for {min(others)!r}; write a .sima archive")
    return _graph_and_arrays(net, name, arrays_name)


def _graph_and_arrays(net: Net, name: str, arrays_name: str) -> Files:
    inline_composites(net)
    record = encode_net(net.graph, Layout(net.extras.get("keys")))
    record, arrays = references.name_arrays(record, net.extras)
    title = _TITLE + net.extras.get("label", "Network")
    document = [title, f"{_VERSION}1", net.extras.get("build", {"commit_id": None}), record]
    return {name: [yamltext.dump(document)], arrays_name: npz.write_arrays(arrays)}


def write_archive(net: Net, name: str) -> Files:
    stem = name[:-5] if name.lower().endswith(".sima") else name
    members = _graph_and_arrays(net, f"{stem}.sima.yaml", f"{stem}.sima.npz")
    members |= {key: [data] for key, data in net.extras.get("other_members", {}).items()}
    return {name: Zipped(members)}
