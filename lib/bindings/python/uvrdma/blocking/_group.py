"""Multicast in a blocking session."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from .. import _group
from .._native import ClosedError
from .._values import Buffer

if TYPE_CHECKING:
    from ._session import Session


class Group:
    """The membership of a multicast group, from `Session.join`. Messages may be lost, doubled or reordered.

    `for` gives what `recv` does until the member leaves, and `with` leaves at the end of the block.
    """

    def __init__(self, session: Session, inner: _group.Group) -> None:
        self._session = session
        self._thread = session._thread
        self._inner = inner
        self.max_size: Final = inner.max_size
        """The size of the largest message that can be sent."""
        self.transport: Final = inner.transport
        """What carries the messages: `Transport.verbs`, or `Transport.software` for UDP."""
        self.fallback_reason: Final = inner.fallback_reason
        """Why `join` did not use verbs, if it was free to."""

    @property
    def is_open(self) -> bool:
        """Whether sends are still accepted."""
        return self._thread.call_unless_closed(lambda: self._inner.is_open, None, False)

    def send(self, message: Buffer, *, timeout: float | None = None) -> None:
        """Sends a copy of `message` to the group, and waits until the transport has it."""
        self._thread.run(lambda: self._inner.send(message), timeout, lends_memory=True)

    def recv(self, *, timeout: float | None = None) -> tuple[bytes, str]:
        """The next message, and its sender as `host:number`. Raises `ClosedError` once the member has left."""
        return self._thread.run(self._inner.recv, timeout)

    def __iter__(self) -> Group:
        return self

    def __next__(self) -> tuple[bytes, str]:
        try:
            return self.recv()
        except ClosedError:
            raise StopIteration from None

    def leave(self, *, timeout: float | None = None) -> None:
        """Drops unread messages, sends what is queued, and leaves the group. Raises if the membership has failed."""
        self._thread.run_unless_closed(self._inner.leave, timeout, None)

    def __enter__(self) -> Group:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if self._thread.is_inherited:
            return
        if exception_type is None:
            self.leave()
        else:
            self._thread.call_unless_closed(self._inner._native.leave, None, None)
