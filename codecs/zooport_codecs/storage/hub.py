"""Folders on the Hugging Face Hub, which follow a branch or are pinned to one commit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from huggingface_hub import HfApi, HfUri, parse_hf_uri
from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

from zooport_codecs.errors import NotFoundError
from zooport_codecs.storage.folder import join
from zooport_codecs.storage.listing import Entry
from zooport_codecs.storage.remote import RemoteFolder

_TIMEOUT_SECONDS = 60


class HubFolder(RemoteFolder):
    def __init__(self, url: str, options: Mapping[str, Any], commit: str = "") -> None:
        self._commit = commit
        super().__init__(url, options)

    def latest_commit(self) -> str:
        """Return the commit that the URL's revision names now, or "" if it has no repository."""
        uri = _parse(self._root)
        if uri is None:
            return ""
        api = HfApi(endpoint=self._fs.endpoint, token=self._fs.token)

        def ask() -> str | None:
            try:
                info = api.repo_info(
                    uri.id, repo_type=uri.type, revision=uri.revision, timeout=_TIMEOUT_SECONDS
                )
            except (RepositoryNotFoundError, RevisionNotFoundError):
                return None
            return str(info.sha or "")

        commit = self._try("look up", "", ask)
        if commit is None:
            raise NotFoundError(
                f"the repository or the revision of {self.url} does not exist, "
                "or needs a token in HF_TOKEN"
            )
        return commit

    def _connect(self, url: str, options: dict[str, Any]) -> tuple[Any, str]:
        # HfFileSystem ignores `use_listings_cache`, so one that is shared has an old listing.
        return super()._connect(url, options | {"skip_instance_cache": True})

    def _name(self, key: str) -> str:
        """Return the path as HfFileSystem writes it in listings, at our commit if we have one."""
        path = super()._name(key)
        uri = _parse(path)
        if uri is None or not self._commit:
            return path.removeprefix("models/")
        prefix = "" if uri.type == "model" else f"{uri.type}s"
        return join(prefix, f"{uri.id}@{self._commit}", uri.path_in_repo)

    def _list(self, prefix: str, hidden: bool) -> dict[str, Entry]:
        self._forget_listings()
        return super()._list(prefix, hidden)

    def _children(self, prefix: str) -> set[str]:
        self._forget_listings()
        return super()._children(prefix)

    def _stat(self, key: str) -> Entry | None:
        self._forget_listings()
        return super()._stat(key)

    def _forget_listings(self) -> None:
        if not self._commit:  # a commit never changes, but a branch moves
            self._fs.invalidate_cache()

    def _read(self, key: str, start: int, stop: int | None) -> bytes:
        # The default cache would add 5 MiB of read-ahead to each range.
        return bytes(self._fs.cat_file(self._path(key), start, stop, cache_type="none"))


def _parse(path: str) -> HfUri | None:
    """Return the parts of a path in a repository. An owner or a bucket gives None."""
    try:
        uri = parse_hf_uri(f"hf://{path}")
    except ValueError:
        return None
    return None if uri.is_bucket else uri
