"""The arrays of a net, as `numpy.savez` holds them. SiMa saves bfloat16 as V2 and int4 as V1."""

from __future__ import annotations

from collections.abc import Iterable

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.containers.archive import Archive, Zipped
from zooport_codecs.formats.containers.byte_ranges import Window
from zooport_codecs.formats.ndarray import (
    MAX_NPY_HEADER_BYTES,
    ndarray_tensor,
    npy_header,
    read_npy_header,
)
from zooport_codecs.graph import Tensor, dtypes

_VOIDS = {"bfloat16": "V2", "int4": "V1"}
_TYPES = {code: name for name, code in _VOIDS.items()} | {
    dtypes.lookup(name).carrier.str[1:]: name for name in dtypes.NATIVE
}


def read_arrays(archive: Archive) -> dict[str, Tensor]:
    arrays = {}
    for member in archive.members:
        head = archive.head(member, MAX_NPY_HEADER_BYTES)
        try:
            if not member.endswith(".npy"):
                raise ModelError("it is not a .npy file")
            arrays[member.removesuffix(".npy")] = _array(head, archive.content(member))
        except ModelError as error:
            raise ModelError(
                f"the array {member!r} cannot be read: {error}", kind=error.kind
            ) from None
    return arrays


def _array(head: bytes, content: Tensor) -> Tensor:
    if (header := read_npy_header(head)) is None:
        raise ModelError("its header is damaged")
    shape, fortran, dtype, start = header
    if dtype.names or dtype.subdtype or dtype.str[1:] not in _TYPES:
        raise ModelError(f"its elements are not numbers, but {dtype.str!r}")
    data = Window(content, start, content.size - start)
    element, big_endian = _TYPES[dtype.str[1:]], dtype.byteorder == ">"
    return ndarray_tensor(data, element, shape, fortran=fortran, big_endian=big_endian)


def write_arrays(arrays: dict[str, Tensor]) -> Iterable[Piece]:
    return Zipped({f"{name}.npy": [_header(tensor), tensor] for name, tensor in arrays.items()})


def _header(tensor: Tensor) -> bytes:
    if tensor.dtype not in _TYPES.values():
        raise ModelError(f"a SiMa net cannot hold an array of {tensor.dtype}")
    descr = f"<{_VOIDS[tensor.dtype]}" if tensor.dtype in _VOIDS else tensor.carrier.str
    return npy_header(descr, tensor.shape)
