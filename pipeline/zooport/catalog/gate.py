"""Finding the reasons not to move a tag from one version of a model to another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from zooport.catalog.interfaces import breaking_changes, tensors_phrase
from zooport.catalog.model import named_tensors
from zooport.catalog.results import Concern
from zooport_codecs.document.header import Header
from zooport_codecs.errors import DamageError, NotFoundError
from zooport_codecs.formats.bundle import BUNDLE, contents_of
from zooport_codecs.graph import Net, Tensor, dtypes
from zooport_codecs.store import Store, Version
from zooport_codecs.store.tag_history import Change
from zooport_codecs.threads import map_ahead

_TENSORS_AT_ONCE = 4  # of one model; several models are judged at once too


class _Member(NamedTuple):
    header: Header
    net: Net


def concerns(store: Store, changes: Sequence[Change], read_weights: bool = True) -> list[Concern]:
    """Return the concerns about `changes`. Without `read_weights`, skip new models' weights."""

    def judge(change: Change) -> list[Concern]:
        if change.new_version is None:
            return [Concern(change.name, "", "gone", "it leaves the tag")]
        try:
            if change.old_version is None and not read_weights:
                return list(_unverified_members(change.name, store.header(change.new_version)))
            return list(_concerns(store, change.old_version, change.new_version))
        except (DamageError, NotFoundError) as error:
            return [Concern(change.name, "", "damaged", str(error))]

    return list(chain.from_iterable(store.folder.map_small_io(judge, changes)))


def _concerns(store: Store, old: Version | None, new: Version) -> Iterator[Concern]:
    name, after = new.model, _members(store, new)
    before: dict[str, _Member] = {}
    if old is not None:
        with suppress(DamageError, NotFoundError):  # nothing should keep a tag on a damaged version
            before = _members(store, old)
    for path in sorted(before.keys() - after.keys()):
        message = "it has left the bundle" if path else "it has become a bundle"
        yield Concern(name, path, "gone", message)
    for path, member in after.items():
        previous = before.get(path)
        if previous is not None and previous.header.graph_digest == member.header.graph_digest:
            continue
        if previous is not None:
            for change in breaking_changes(previous.net, member.net):
                yield Concern(name, path, "interface", change)
        if gained := _gained_nan(previous.net if previous else None, member.net):
            yield Concern(name, path, "nan", f"there is new NaN in {tensors_phrase(gained)}")
        if member.header.is_unverified:
            yield _unverified(name, path, member.header)


def _members(store: Store, version: Version) -> dict[str, _Member]:
    """Return a bundle's members by path, or any other model under the empty path."""
    header, net, _ = store.load(version)
    nets = contents_of(net).members if header.format == BUNDLE else {"": net}
    return {path: _Member(member, nets[path]) for path, member in header.by_member().items()}


def _unverified_members(name: str, header: Header) -> Iterator[Concern]:
    for path, member in header.by_member().items():
        if member.is_unverified:
            yield _unverified(name, path, member)


def _unverified(name: str, path: str, header: Header) -> Concern:
    verdict = header.verification
    if verdict["outcome"] == "passed":
        why = "only its last change was verified"
    else:
        why = verdict.get("reason", "verification was off")
    return Concern(name, path, "unverified", f"it was changed without verification: {why}")


def _gained_nan(old: Net | None, new: Net) -> list[str]:
    """Return the tensors that have more NaN than before. Only those with new content are read.

    The old tensor of the same name is read too, but only if the new one has any NaN.
    """
    before = {} if old is None else _float_tensors(old)
    known = {tensor.digest() for tensor in before.values()}
    fresh = {name: t for name, t in _float_tensors(new).items() if t.digest() not in known}

    def has_gained(name: str) -> bool:
        count = _count_nan(fresh[name])
        if count and name in before:
            with suppress(DamageError):
                return count > _count_nan(before[name])
        return count > 0

    verdicts = zip(fresh, map_ahead(has_gained, list(fresh), _TENSORS_AT_ONCE), strict=True)
    return [name for name, gained in verdicts if gained]


def _float_tensors(net: Net) -> dict[str, Tensor]:
    return {
        name: tensor
        for name, tensor in named_tensors(net).items()
        if dtypes.is_float(tensor.dtype) or tensor.dtype.startswith("complex")
    }


def _count_nan(tensor: Tensor) -> int:
    dtype = dtypes.to_numpy(tensor.dtype)
    return sum(int(np.isnan(block.view(dtype)).sum()) for block in tensor.blocks())
