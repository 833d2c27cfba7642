"""XML in and out: no DTDs, bounded in size and depth, and written as OpenVINO's tools write it."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from zooport_codecs.errors import ErrorKind, ModelError

MAX_XML_BYTES = 128 << 20
MAX_ELEMENTS = 3_000_000
MAX_DEPTH = 64

_DECLARATION = re.compile(r"\s*<\?xml\s[^>]*?( ?)\?>")
_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]{1,40})["']""")
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", '"': "&quot;", "\t": "&#09;", "\n": "&#10;", "\r": "&#13;"}
)


@dataclass(slots=True)
class Element:
    tag: str
    attrs: dict[str, str] = field(default_factory=dict)
    content: list[Element | str] = field(default_factory=list)

    @property
    def children(self) -> list[Element]:
        return [item for item in self.content if isinstance(item, Element)]

    @property
    def text(self) -> str:
        return "".join(item for item in self.content if isinstance(item, str))

    def find(self, tag: str) -> Element | None:
        return next((child for child in self.children if child.tag == tag), None)

    def require(self, key: str) -> str:
        """Return an attribute, or raise if the element lacks it."""
        if key not in self.attrs:
            raise ModelError(f"<{self.tag}> has no attribute {key}")
        return self.attrs[key]

    def plain(self) -> list[Any]:
        """Return the element as JsonML: the tag, the attributes if any, then the content."""
        content = [item if isinstance(item, str) else item.plain() for item in self.content]
        return [self.tag, self.attrs, *content] if self.attrs else [self.tag, *content]

    @classmethod
    def of_plain(cls, plain: list[Any]) -> Element:
        attrs = next((dict(item) for item in plain if isinstance(item, dict)), {})
        items = [item for item in plain[1:] if not isinstance(item, dict)]
        content = [item if isinstance(item, str) else cls.of_plain(item) for item in items]
        return cls(plain[0], attrs, content)


def _decoded(data: bytes) -> str:
    """Return the text, in the encoding that its first bytes or its declaration give."""
    encoding: str = json.detect_encoding(data)
    if encoding == "utf-8" and (declared := _ENCODING.match(data[:200])):
        encoding = declared[1].decode()
        if re.fullmatch(r"utf-?(16|32).*", encoding, re.IGNORECASE):
            encoding = "utf-8"  # saved again by an editor, or we could not have read the line
    try:
        return data.decode(encoding)
    except LookupError:
        raise ModelError(f"the XML declares the unknown encoding {encoding!r}") from None
    except ValueError as error:
        raise ModelError(f"the XML is not valid {encoding}: {error}") from None


class _Parser:
    """Builds the tree, and records the layout that the tree does not show."""

    def __init__(self, data: bytes) -> None:
        self.top = Element("")
        self.comments: list[str] = []
        self.spaced: list[bool] = []  # for each empty tag, whether it ends in " />"
        self.blank_lines: list[int] = []  # the tags that follow a blank line, counted from 1
        self._data = data
        self._open = [self.top]
        self._count = 0
        self._expat = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.CommentHandler = self.comments.append
        try:
            parser.Parse(data, True)
        except expat.ExpatError as error:
            raise ModelError(f"the XML is truncated or damaged: {error}") from None
        finally:
            del self._expat  # its handlers would keep the tree until a garbage collection

    def _refuse_doctype(self, *_: object) -> None:
        raise ModelError("the XML has a DTD; DTDs and entities are refused")

    def _count_tag(self) -> None:
        self._count += 1
        content = self._open[-1].content
        if content and isinstance(content[-1], str) and content[-1].rstrip("\t") == "\n\n":
            self.blank_lines.append(self._count)

    def _start(self, tag: str, attrs: dict[str, str]) -> None:
        self._count_tag()
        if len(self._open) > MAX_DEPTH:
            raise ModelError(
                f"the XML is nested too deeply; the limit is {MAX_DEPTH} levels",
                kind=ErrorKind.OVER_LIMIT,
            )
        element = Element(tag, attrs, [])
        self._open[-1].content.append(element)
        self._open.append(element)

    def _text(self, text: str) -> None:
        self._open[-1].content.append(sys.intern(text))  # mostly the same few sizes and indents

    def _end(self, tag: str) -> None:
        self._count_tag()
        element = self._open.pop()
        if not element.content:
            end = self._expat.CurrentByteIndex
            self.spaced.append(self._data[end - 3 : end] == b" />")
        elif len(element.content) > 1 or not isinstance(element.content[0], str):
            children, text = element.children, element.text
            if not children:
                element.content = [text]
            elif not text.strip(" \t\n"):
                element.content = list(children)


def parse(data: bytes) -> tuple[Element, dict[str, Any]]:
    """Return the root, and the style that `write` needs to lay it out as `data` does."""
    text = _decoded(data)
    if text.count("<") - text.count("</") > MAX_ELEMENTS:
        raise ModelError(
            f"the XML has too many elements; the limit is {MAX_ELEMENTS:,}",
            kind=ErrorKind.OVER_LIMIT,
        )
    declaration = _DECLARATION.match(text)
    if declaration:  # blanked, so that messages count lines as the file does
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    parser = _Parser(text.encode(errors="surrogatepass"))
    spaced = 2 * sum(parser.spaced) >= len(parser.spaced)  # as most empty tags are
    style = {
        "spaced_declaration": bool(declaration and declaration[1]),
        "tight_tags": not spaced,
        "odd_tags": [index for index, seen in enumerate(parser.spaced) if seen != spaced],
        "blank_lines": parser.blank_lines,
        "comments": parser.comments,
    }
    return parser.top.children[0], {key: value for key, value in style.items() if value}


class _Writer:
    def __init__(self, style: dict[str, Any]) -> None:
        self.parts: list[str] = []
        self._tight = bool(style.get("tight_tags"))
        self._odd = set(style.get("odd_tags", ()))
        self._blank = set(style.get("blank_lines", ()))
        self._count = self._empty = 0

    def _count_tag(self, newline: str) -> None:
        self._count += 1
        if self._count in self._blank:
            self.parts.append(newline)

    def element(self, element: Element, indent: str, newline: str) -> None:
        self._count_tag(newline)
        start = f"{indent}<{element.tag}{_attributes(element.attrs.items())}"
        if not element.content:
            tight = self._tight != (self._empty in self._odd)
            self._empty += 1
            self._count_tag("")
            self.parts.append(f"{start}{'/>' if tight else ' />'}{newline}")
            return
        # Beside text, a line break or an indent would change the content.
        is_inline = not newline or any(isinstance(item, str) for item in element.content)
        if is_inline:
            inner_indent = inner_newline = closing_indent = ""
        else:
            inner_indent, inner_newline, closing_indent = indent + "\t", "\n", indent
        self.parts.append(f"{start}>{inner_newline}")
        for item in element.content:
            if isinstance(item, str):
                self.parts.append(item.translate(_IN_TEXT))
            else:
                self.element(item, inner_indent, inner_newline)
        self._count_tag(inner_newline)
        self.parts.append(f"{closing_indent}</{element.tag}>{newline}")


def _attributes(attrs: Iterable[tuple[str, str]]) -> str:
    return "".join([f' {key}="{value.translate(_IN_ATTRIBUTES)}"' for key, value in attrs])


def write(root: Element, style: dict[str, Any]) -> bytes:
    writer = _Writer(style)
    space = " " if style.get("spaced_declaration") else ""
    writer.parts.append(f'<?xml version="1.0"{space}?>\n')
    writer.parts += [f"<!--{comment}-->\n" for comment in style.get("comments", ())]
    writer.element(root, "", "\n")
    return "".join(writer.parts).encode()
