"""The small objects of a blocking session."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from .. import _memory, _requests, _session
from .._memory import RemoteKey
from .._values import Buffer

if TYPE_CHECKING:
    from ._endpoint import Endpoint
    from ._session import Session


class Listener:
    """A listening port, from `Session.listen`. Dropping it closes nothing, and `with` closes it."""

    def __init__(self, session: Session, inner: _session.Listener) -> None:
        self._session = session
        self._inner = inner
        self.address: Final = inner.address
        """The address as `host:port`, with the port that was chosen for port 0."""
        self.port: Final = inner.port
        """The port number."""

    def close(self, *, timeout: float | None = None) -> None:
        """Stops listening and frees the port. Established endpoints go on."""
        self._session._thread.call_unless_closed(self._inner.close, timeout, None)

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._session._thread.is_inherited:
            self.close()


class Request:
    """A client that waits for an answer, as the `on_request` of `Session.listen` gets it. The first answer counts."""

    def __init__(self, session: Session, inner: _requests.Request) -> None:
        self._session = session
        self._inner = inner
        self.private_data: Final = inner.private_data
        """What the client gave `connect` as its `private_data`."""
        self.peer_address: Final = inner.peer_address
        """The client's address, as `host:port`."""

    def accept(self, private_data: Buffer | None = None, *, timeout: float | None = None) -> None:
        """Lets the client in, and sends it `private_data`, or else that of the listener."""
        self._session._thread.call_unless_closed(lambda: self._inner.accept(private_data), timeout, None)

    def reject(self, private_data: Buffer = b"", *, timeout: float | None = None) -> None:
        """Turns the client away. Its `connect` raises `ConnectionRefusedError`, whose text shows `private_data`."""
        self._session._thread.call_unless_closed(lambda: self._inner.reject(private_data), timeout, None)


class Attempt:
    """A handle from `Session.keep_connected`. Dropping it cancels nothing, and `with` cancels it."""

    def __init__(self, session: Session, inner: _session.Attempt) -> None:
        self._session = session
        self._inner = inner

    def cancel(self, *, timeout: float | None = None) -> None:
        """Connects no more. The last endpoint and its handler go on."""
        self._session._thread.call_unless_closed(self._inner.cancel, timeout, None)

    def __enter__(self) -> Attempt:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._session._thread.is_inherited:
            self.cancel()


class Region:
    """Keeps memory open to the reads and writes of a session's peers. `Session.expose` makes it.

    It ends with `close`, with its `with` block or with its session, and soon after its last reference.
    """

    def __init__(self, session: Session, inner: _memory.Region) -> None:
        self._session = session
        self._inner = inner

    def key(self, peer: Endpoint, *, timeout: float | None = None) -> RemoteKey:
        """The key that lets `peer` reach the memory. It also works for the session's other peers on that device."""
        return self._session._thread.call(lambda: self._inner.key(peer._inner), timeout)

    def close(self, *, timeout: float | None = None) -> None:
        """Revokes every key, and releases the memory. A peer that still uses a key is disconnected."""
        self._session._thread.call_unless_closed(self._inner.close, timeout, None)

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._session._thread.is_inherited:
            self.close()
