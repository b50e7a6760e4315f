"""The side that has the tensors."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import weakref
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Final, overload

from .. import Access, ClosedError, Endpoint, Request, Session, blocking
from .._options import ListenOptions
from .._values import Buffer
from ._arrays import allocate, require_mapping, view_all
from ._catalogue import GREETING, Catalogue, pack_failure, pack_key
from ._running import require_session, run

if TYPE_CHECKING:
    from typing_extensions import Unpack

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
        self.publication: Publication | None = None
        """It keeps a blocking session from being collected while this listens."""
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
        self.publication = None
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


class Publication:
    """An address at which tensors are published. Dropping it closes nothing, and `with` closes it."""

    def __init__(self, session: Session | blocking.Session, publisher: Publisher) -> None:
        self._session = session
        self._publisher = publisher
        self._process = os.getpid()
        self.address: Final = publisher.listener.address
        """The address as `host:port`, with the port that was chosen for port 0."""
        self.port: Final = publisher.listener.port
        """The port number."""

    def close(self) -> None:
        """Stops listening. Fetches that are under way go on, and the snapshot is freed after them."""
        if isinstance(self._session, Session):
            self._publisher.close()
            return

        async def close(_: Session) -> None:
            self._publisher.close()

        with contextlib.suppress(ClosedError):  # it has ended with its session
            self._session.run(close)

    def __enter__(self) -> Publication:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._process == os.getpid():  # a forked child leaves its parent's blocks on its way out
            self.close()


_publications: weakref.WeakValueDictionary[tuple[int, str], Publication] = weakref.WeakValueDictionary()
"""By the identity of the session, and the address."""


@overload
def publish(
    session: blocking.Session,
    address: str,
    tensors: Mapping[str, Buffer],
    *,
    on_request: Callable[[Request], object] | None = None,
    timeout: float | None = None,
    **options: Unpack[ListenOptions],
) -> Publication: ...


@overload
def publish(
    session: Session,
    address: str,
    tensors: Mapping[str, Buffer],
    *,
    on_request: Callable[[Request], object] | None = None,
    timeout: float | None = None,
    **options: Unpack[ListenOptions],
) -> Coroutine[Any, Any, Publication]: ...


def publish(
    session: Session | blocking.Session,
    address: str,
    tensors: Mapping[str, Buffer],
    *,
    timeout: float | None = None,
    **options: Any,
) -> Publication | Coroutine[Any, Any, Publication]:
    """Copies `tensors` now, and serves that snapshot at `address` until the publication or the session is closed.

    Publishing at the same address again replaces the snapshot for later fetches, so each fetch gets one version whole.
    Fetches keep up to four replaced snapshots alive, or more within 1 GiB. Past that, those of the oldest one fail.

    timeout: The time that the session may take after the copy.
    options: Those of `uvrdma.Session.listen`, but for `private_data`. Give them only the first time, or give the same
        again. `on_request` runs on the session's event loop, so it must not block.
    """
    require_session(session)
    if not isinstance(address, str):
        raise TypeError(f"address must be a str, not {type(address).__name__}")
    snapshot = Snapshot(tensors)

    async def serve(inner: Session) -> Publication:
        known = _publications.get((id(session), address.strip()))
        if known is not None and known._publisher.is_open:
            if options and options != known._publisher.options:
                raise ValueError(f"{known.address} is published with other options: give them only the first time")
            known._publisher.replace(snapshot)
            return known
        publisher = Publisher(inner, address, snapshot, options)
        publication = Publication(session, publisher)
        publisher.publication = publication
        _publications[id(session), publication.address] = publication
        if not re.search(r":\s*0+\s*$", address):  # port 0 asks for a new port each time
            _publications[id(session), address.strip()] = publication
        return publication

    return run(session, serve, timeout)
