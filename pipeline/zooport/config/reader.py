"""This module reads a config file as people save it.

Scalars stay text until their option's type is known, so `0.30`, `no` and `1e-4` mean what they say.
"""

from __future__ import annotations

import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from zooport_codecs.errors import UsageError
from zooport_codecs.text import decode_text

MAX_BYTES = 16 << 20
MAX_ITEMS = 1_000_000  # with aliases expanded
MAX_DEPTH = 32

KeyPath: TypeAlias = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}")
_NULLS = ("", "~", "null", "Null", "NULL")
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|(?<![^ \t])#.*""")
# Text copied from a web page or a chat has such spaces, which YAML takes for letters.
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u3000]"
_ODD_SPACE_AS_SEPARATOR = re.compile(rf"(?<!\w){_ODD_SPACE}|{_ODD_SPACE}(?!\w)")


class Bare(str):
    """Marks text that was written without quotes, and so may mean a number or a truth value."""

    __slots__ = ()


@dataclass
class ConfigFile:
    """Holds a config that has been read. It can stand for its path, as a pipe reads only once."""

    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def __fspath__(self) -> str:
        return str(self.path)

    def where(self, key_path: KeyPath) -> str:
        """Return the file and the line of a key, or else of its nearest parent."""
        key_path = _with_underscores(key_path)
        while key_path and key_path not in self.lines:
            key_path = key_path[:-1]
        return f"{self.path}, line {self.lines[key_path]}" if key_path else str(self.path)


def _with_underscores(key_path: KeyPath) -> KeyPath:
    return tuple(part.replace("-", "_") if isinstance(part, str) else part for part in key_path)


def read_config(where: str | os.PathLike[str]) -> ConfigFile:
    if isinstance(where, ConfigFile):
        return where
    file = ConfigFile(Path(where).expanduser())
    try:
        with file.path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UsageError(f"{file.path} is larger than {MAX_BYTES >> 20} MiB")
        text = decode_text(raw)
        _refuse_odd_spaces(text, file.path)
        root = yaml.compose(text, yaml.BaseLoader)
    except OSError as error:
        raise UsageError(f"cannot read the config {file.path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{file.path}, line {line}: not UTF-8 or UTF-16; save it as UTF-8"
        ) from None
    except RecursionError:
        raise UsageError(f"{file.path} is nested more than {MAX_DEPTH} deep") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{file.path}{_syntax_problem(error, text)}") from None
    data = None if root is None else _convert(root, (), file)
    if not raw.strip():  # more likely a failed download than a wish for the defaults
        raise UsageError(f"the config {file.path} is empty")
    if not isinstance(data, dict | None):
        raise UsageError(f"{file.path} must hold lines like `passes: none`")
    file.data = data or {}
    return file


def _refuse_odd_spaces(text: str, path: Path) -> None:
    """Raise for a look-alike of a space, unless it is in quotes, a comment, or between words."""
    for number, line in enumerate(text.split("\n"), 1):
        if match := _ODD_SPACE_AS_SEPARATOR.search(_QUOTED_OR_COMMENT.sub("''", line)):
            name = unicodedata.name(match[0]).lower()
            raise UsageError(
                f"{path}, line {number}: YAML does not take the {name} (U+{ord(match[0]):04X}) "
                "for a space; type a plain one, or put the text in quotes"
            )


def _syntax_problem(error: yaml.YAMLError, text: str) -> str:
    """Describe the error without PyYAML's quotation of the line, which may hold a password."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f": {getattr(error, 'reason', 'not YAML')}"
    mark, hint = error.problem_mark, ""
    start = error.context_mark or mark
    if text.startswith("*", start.index) or text.startswith("*", mark.index):
        hint = "; put a glob that starts with * in quotes"
    elif text.startswith("\t", mark.index):
        hint = "; use spaces, not tabs"
    elif text.startswith("```", mark.index):
        hint = "; remove the lines of Markdown's code fence"
    elif text.startswith("${", mark.index - 1):
        hint = "; put ${VARIABLE} in quotes inside brackets and braces"
    return f", line {mark.line + 1}: {error.problem}{hint}"


def _convert(node: yaml.Node, key_path: KeyPath, file: ConfigFile) -> Any:
    """Return the node as plain data with its variables expanded, and note its line in `file`."""
    file.lines.setdefault(_with_underscores(key_path), node.start_mark.line + 1)
    if len(key_path) > MAX_DEPTH or len(file.lines) > MAX_ITEMS:
        raise UsageError(f"{file.path} has more than {MAX_DEPTH} levels or {MAX_ITEMS:,} items")
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, (*key_path, index), file) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, key_path, file)
    assert isinstance(node, yaml.ScalarNode)
    if not node.style and node.value in _NULLS:
        return None
    text = _VARIABLE.sub(lambda match: _expand(match, file.where(key_path)), node.value)
    if not node.style and not text:  # a variable that is empty counts as nothing given
        return None
    return text if node.style else Bare(text)


def _mapping(node: yaml.MappingNode, key_path: KeyPath, file: ConfigFile) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        here = f"{file.path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise UsageError(f"{here}: a key must be text; put it in quotes")
        if key.value in own:
            raise UsageError(f"{here}: {key.value!r} is given twice")
        if key.value == "<<":
            bases = _convert(value, (*key_path, "<<"), file)
            if not isinstance(bases, list):
                bases = [bases]
            for base in reversed(bases):
                if not isinstance(base, dict):
                    raise UsageError(f"{here}: << takes a mapping")
                merged.update(base)
            continue
        file.lines[_with_underscores((*key_path, key.value))] = key.start_mark.line + 1
        own[key.value] = _convert(value, (*key_path, key.value), file)
    return merged | own


def _expand(match: re.Match[str], where: str) -> str:
    name, default = match.groups()
    if name is None:
        return "${"
    value = os.environ.get(name)
    if not value and default is not None:
        value = default
    if value is None:
        raise UsageError(f"{where}: the environment variable {name} is not set")
    return value
