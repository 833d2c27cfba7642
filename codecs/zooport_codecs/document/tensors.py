"""Tensors in the document: small ones are written inline, and the others as their address."""

from __future__ import annotations

import base64
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from zooport_codecs.document.emit import encode_base64, flow, number
from zooport_codecs.graph import ArrayTensor, StringTensor, Tensor, dtypes

INLINE_BYTES = 1024
_READABLE_ELEMENTS = 32

Resolver: TypeAlias = Callable[[str, str, list[int]], Tensor]  # from address, dtype and shape


def is_inline(tensor: Tensor) -> bool:
    return tensor.size <= INLINE_BYTES and tensor.nbytes <= INLINE_BYTES


def string_parts(tensor: StringTensor) -> dict[str, Tensor]:
    lengths = ArrayTensor(np.array(list(map(len, tensor.items)), np.int64))
    return {"lengths": lengths, "bytes": ArrayTensor.of_bytes(b"".join(tensor.items))}


def inline_content(tensor: Tensor) -> str:
    """Return the field that holds the elements of a tensor that `is_inline`."""
    if isinstance(tensor, StringTensor):
        return f"strings: {flow([_text_or_bytes(item) for item in tensor.items])}"
    flat = tensor.read(0, tensor.size)
    if tensor.size <= _READABLE_ELEMENTS and tensor.dtype in dtypes.NATIVE:
        if flat.dtype.kind in "biu":
            return f"data: {flow(flat.tolist())}"
        if flat.dtype.kind == "f" and not np.isnan(flat).any():
            return f"data: [{', '.join(number(dtypes.shortest(value)) for value in flat)}]"
    return f"base64: {encode_base64(flat.tobytes())}"


def _text_or_bytes(item: bytes) -> str | bytes:
    try:
        return item.decode()
    except UnicodeDecodeError:
        return item


def read_tensor(fields: dict[str, Any], resolve: Resolver) -> Tensor:
    dtype, shape = fields["dtype"], fields["shape"]
    if "array" in fields:
        return resolve(fields["array"], dtype, shape)
    if "strings" in fields:
        items = [item.encode() if type(item) is str else item for item in fields["strings"]]
        return StringTensor(items, shape)
    if "lengths" in fields:
        data, ends = fields["bytes"].tobytes(), accumulate(fields["lengths"].numpy().tolist())
        return StringTensor([data[start:stop] for start, stop in pairwise([0, *ends])], shape)
    carrier = dtypes.lookup(dtype).carrier
    if "data" in fields:
        return ArrayTensor(np.array(fields["data"], carrier).reshape(shape), dtype)
    return ArrayTensor(
        np.frombuffer(base64.b64decode(fields["base64"]), carrier).reshape(shape), dtype
    )
