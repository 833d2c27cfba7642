"""The tensors of a stored model, one by one or all at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from zooport_codecs.formats.output import read_ahead
from zooport_codecs.graph import Array, StringTensor, Tensor, dtypes
from zooport_codecs.store.arrays import StoredTensor

if TYPE_CHECKING:
    import dask.array
    import zarr


class Weight:
    """A tensor that is read on demand. `weight[10:20]` fetches only the chunks that it needs."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tensor.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type: one of `ml_dtypes` where NumPy has none, and `object` for strings."""
        is_text = isinstance(self._tensor, StringTensor)
        return self._tensor.carrier if is_text else dtypes.to_numpy(self._tensor.dtype)

    @property
    def nbytes(self) -> int:
        return self._tensor.nbytes

    def numpy(self) -> Array:
        """Read the whole tensor into a writable array."""
        array = self._tensor.numpy()
        return array if array.flags.writeable else array.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __getitem__(self, index: Any) -> Array:
        is_whole = index is Ellipsis or (isinstance(index, slice) and index == slice(None))
        if is_whole or not isinstance(self._tensor, StoredTensor):
            return np.asarray(self.numpy()[index])
        return np.asarray(self._zarr[index]).view(self.dtype)

    def zarr(self) -> zarr.Array[Any]:
        """Return the tensor as a Zarr array.

        Types that Zarr lacks come as unsigned integers; `.view(weight.dtype)` restores them.
        """
        array: zarr.Array[Any] = self._zarr
        return array

    @cached_property
    def _zarr(self) -> Any:
        import zarr

        from zooport_codecs.store.zarr_view import open_array

        tensor = self._tensor
        if isinstance(tensor, StoredTensor):
            return open_array(tensor)
        if isinstance(tensor, StringTensor):
            raise TypeError("Zarr has no stable type for strings; use numpy()")
        # Small tensors are in the graph document, so their arrays live in memory.
        flat, chunks = tensor.read(0, tensor.size), tuple(max(1, size) for size in self.shape)
        config: Any = {"write_empty_chunks": True}
        return zarr.create_array({}, data=flat.reshape(self.shape), chunks=chunks, config=config)

    def dask(self) -> dask.array.Array:
        """Return a Dask array with one block for each chunk."""
        import dask.array

        tensor = self._tensor
        chunks = tensor.grid.chunk_shape if isinstance(tensor, StoredTensor) else -1
        meta = np.empty((0,) * self.ndim, self.dtype)
        name = f"weight-{tensor.digest()}"
        return dask.array.from_array(Weight(tensor), chunks, name, fancy=False, meta=meta)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<Weight {self._tensor.dtype}{list(self.shape)}>"


class Weights(Mapping[str, Weight]):
    """A model's weights by name."""

    def __init__(self, tensors: Mapping[str, Tensor], threads: int) -> None:
        self._tensors = tensors
        self._weights = {name: Weight(tensor) for name, tensor in tensors.items()}
        self._threads = threads

    def __getitem__(self, name: str) -> Weight:
        return self._weights[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def numpy(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Read all weights, or the named ones. From a bucket this is far quicker than a loop."""
        arrays, pieces = {}, {}
        wanted = self if names is None else names
        for name in wanted:
            weight, tensor = self[name], self._tensors[name]
            if isinstance(tensor, StringTensor):
                arrays[name] = weight.numpy()
            else:
                arrays[name], pieces[name] = np.empty(weight.shape, weight.dtype), [tensor]
        with read_ahead(pieces, self._threads) as contents:
            for name, blocks in contents:
                target, start = arrays[name].reshape(-1).view(np.uint8), 0
                for block in blocks:
                    target[start : start + len(block)] = np.frombuffer(block, np.uint8)
                    start += len(block)
        return arrays

    def __repr__(self) -> str:
        return repr(self._weights)
