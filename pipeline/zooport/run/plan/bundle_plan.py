"""This module plans the members of a bundle that may have changed."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from zooport.run.incremental.decide import Current, Listed, Request, Skip, decide
from zooport.run.incremental.settings import SettingsResolver
from zooport.run.plan.bundles import BundleFolder
from zooport.run.plan.candidate import Candidate
from zooport.run.plan.index import SourceIndex
from zooport.run.plan.names import translated_name
from zooport.run.task import Job
from zooport_codecs.document.header import sha256
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.bundle import BUNDLE
from zooport_codecs.storage.folder import join
from zooport_codecs.store.versions import check_name

if TYPE_CHECKING:
    from zooport.run.model.convert import ConvertTask


def bundle_candidate(
    bundle: BundleFolder, index: SourceIndex, resolver: SettingsResolver
) -> Candidate:
    """Return the bundle with its members: its nets, and as plain files all that no net includes."""
    cache = index.cache
    nets = [key for key in index.models if key in bundle.files]
    side_files = {key: cache[key].side_files or [] for key in nets}
    taken = set(nets)
    for key in nets:
        taken.update(cache[key].members, side_files[key])
    # `--exclude` cannot take out a file that a net needs, so a change to it counts as well.
    listed = index.listing.scan.files
    bundle.files |= {key: listed[key] for key in sorted(taken) if key in listed}
    formats = {key: str(cache[key].format) for key in nets}
    formats |= {key: "file" for key in bundle.files if key not in taken}

    members = []
    for key, format in sorted(formats.items()):
        settings = resolver.resolve(index.name(key), format)
        name = join(bundle.name, bundle.path(key))
        if settings.format != format:
            name = translated_name(name, settings.format)
        members.append(Candidate(key, name, format, settings, side_files=side_files.get(key, ())))
    own = resolver.resolve(bundle.name, BUNDLE)
    digests = [own.digest, {member.name: member.settings.digest for member in members}]
    settings = own._replace(digest=sha256(json.dumps(digests).encode()))
    return Candidate(bundle.key, bundle.name, BUNDLE, settings, bundle, members)


def check_bundle(bundle: BundleFolder, members: Sequence[Candidate]) -> None:
    """Raise unless all of the folder could be listed, and each member has a path of its own."""
    if bundle.unreadable:
        raise bundle.unreadable[0]
    seen: dict[str, str] = {}
    for member in members:
        try:
            check_name(member.name)
        except ModelError as error:
            raise ModelError(f"{member.key}: {error}", kind=ErrorKind.BAD_NAME) from None
        other = seen.setdefault(member.name, member.key)
        if other != member.key:
            message = f"{other} and {member.key} would both be {member.name}; exclude one"
            raise ModelError(message, kind=ErrorKind.NAME_TAKEN)


def bundle_job(
    candidate: Candidate,
    current: Current | None,
    task_for: Callable[[Candidate], ConvertTask],
    listed: Callable[[Candidate], Listed],
    can_spread: bool,
) -> Job:
    """Return the job that publishes the bundle, which needs one for each changed member."""
    from zooport.run.model.bundle import BundleLayout, BundleTask, MemberTask
    from zooport.run.model.parts import job_for

    bundle, whole = candidate.bundle, task_for(candidate)
    assert bundle is not None
    header = current.header if current and not current.is_damaged else None
    paths, needs = [], []
    for member in candidate.members:
        path = member.name.removeprefix(f"{candidate.name}/")
        paths.append(path)
        previous = header.member(path) if header and path in header.members else None
        task = task_for(member)
        # Whether the bundle may replace one from another source is decided for the whole.
        request: Request = task.request._replace(adopt=True)
        task = replace(task, parent=whole.parent, request=request, reason="")
        task = MemberTask(**vars(task), previous=previous)
        stored = Current(whole.parent, previous) if whole.parent and previous else None
        if not isinstance(decide(task.cached, listed(member), stored, request), Skip):
            needs.append(job_for(task, can_spread))

    layout = BundleLayout(
        members=paths,
        side_files={member.name: member.side_files for member in candidate.members},
        executables=[bundle.path(key) for key, entry in bundle.files.items() if entry.executable],
        empty_folders=list(map(bundle.path, bundle.empty_folders)),
        fingerprints={key: entry.fingerprint for key, entry in bundle.files.items()},
    )
    whole = replace(whole, source=replace(whole.source, key=bundle.folder))
    return Job(BundleTask(**vars(whole), layout=layout), needs)
