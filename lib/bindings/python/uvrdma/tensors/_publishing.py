"""The call that publishes tensors, and its handle."""

from __future__ import annotations

import contextlib
import os
import re
import weakref
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Final, overload

from .. import ClosedError, Request, Session, blocking
from .._options import ListenOptions
from .._values import Buffer
from ._publisher import Publisher, Snapshot
from ._running import require_session, run

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
        publisher.owner = publication
        _publications[id(session), publication.address] = publication
        if not re.search(r":\s*0+\s*$", address):  # port 0 asks for a new port each time
            _publications[id(session), address.strip()] = publication
        return publication

    return run(session, serve, timeout)
