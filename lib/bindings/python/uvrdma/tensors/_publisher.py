"""Serves snapshots of tensors."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Mapping
from typing import Any

from .. import Access, Endpoint, Session
from .._values import Buffer
from ._arrays import allocate, require_mapping, view_all
from ._catalogue import GREETING, Catalogue, pack_failure, pack_key

# Fetches keep replaced snapshots alive. Past both of these limits, the oldest one is withdrawn.
MAX_OLD_SNAPSHOTS = 4
MAX_OLD_BYTES = 1 << 30


class Snapshot:
    """A copy of the tensors. Training changes their own memory, and PyTorch may even free it."""

    def __init__(self, tensors: Mapping[str, Buffer]) -> None:
        require_mapping(tensors, "tensors")
        views = view_all(tensors, list(tensors))
        catalogue = Catalogue((name, view.dtype, view.shape) for name, view in views.items())
        self.catalogue = catalogue.to_bytes()
        self.memory = allocate(catalogue)
        for name, entry in catalogue.entries.items():
            views[name].copy_to(entry.within(self.memory))


class Version:
    """A snapshot that peers can read. Only its region holds the memory."""

    def __init__(self, session: Session, snapshot: Snapshot) -> None:
        self.catalogue = snapshot.catalogue
        self.size = len(snapshot.memory) + len(snapshot.catalogue)
        self.region = session.expose(snapshot.memory, Access.read)
        self.fetchers = 0


class Publisher:
    """Serves the newest version at one address. Its listener keeps it alive."""

    def __init__(self, session: Session, address: str, snapshot: Snapshot, options: dict[str, Any]) -> None:
        self.options = options
        self.owner: object = None
        """What must not be collected while this listens. A blocking session that is collected would close."""
        self._session = session
        self._newest: Version | None = Version(session, snapshot)
        self._old: list[Version] = []
        # A fetcher sends nothing.
        settings: dict[str, Any] = {"max_message_size": 1, **options}
        self.listener = session.listen(address, self._serve, private_data=GREETING, **settings)

    @property
    def is_open(self) -> bool:
        return self._newest is not None

    def replace(self, snapshot: Snapshot) -> None:
        self._retire(Version(self._session, snapshot))

    def close(self) -> None:
        self.listener.close()
        self.owner = None
        self._retire(None)

    def _retire(self, successor: Version | None) -> None:
        if self._newest is not None:
            self._old.append(self._newest)
        self._newest = successor
        self._release_old()

    def _release_old(self) -> None:
        kept = [version for version in self._old if version.fetchers > 0]
        while len(kept) > MAX_OLD_SNAPSHOTS and sum(version.size for version in kept) > MAX_OLD_BYTES:
            del kept[0]
        for version in set(self._old) - set(kept):
            version.region.close()
        self._old = kept

    async def _serve(self, fetcher: Endpoint) -> None:
        version = self._newest
        if version is None:
            return
        try:
            key = version.region.key(fetcher)
        except OSError as error:  # such as too little locked memory, which both sides should hear of
            logging.getLogger("uvrdma").warning("the tensors cannot be served: %s", error)
            await fetcher.send(pack_failure(error))
            return
        version.fetchers += 1
        try:
            with contextlib.suppress(OSError):  # its end, in any way
                await fetcher.send(pack_key(key))
                await fetcher.send(version.catalogue)
                await fetcher.recv()
        finally:
            version.fetchers -= 1
            self._release_old()
        fetcher.abort()
