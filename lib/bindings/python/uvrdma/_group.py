"""Multicast."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from . import _native
from ._futures import wait_in_line
from ._starting import Operation, start
from ._values import Buffer, Transport

if TYPE_CHECKING:
    from ._session import Session


class Group:
    """The membership of a multicast group, from `Session.join`.

    Messages may be lost, doubled or reordered, and a member also receives those that it sends. `async for` gives what
    `recv` does until the member leaves, and `async with` leaves at the end of the block.
    """

    def __init__(self, session: Session, native: _native.Group) -> None:
        self._session = session
        self._native = native
        max_size, transport, fallback_reason = native.facts()
        self.max_size: Final = max_size
        """The size of the largest message that can be sent."""
        self.transport: Final = Transport(transport)
        """What carries the messages: `Transport.verbs`, or `Transport.software` for UDP."""
        self.fallback_reason: Final = fallback_reason
        """Why `join` did not use verbs, if it was free to."""

    @property
    def is_open(self) -> bool:
        """Whether sends are still accepted."""
        return self._native.is_open()

    def send(self, message: Buffer) -> Operation[None]:
        """Queues a copy of `message` for the group at once. The `await` lasts until the transport has it."""
        return start(self._session._loop, self._native.send, message)

    async def recv(self) -> tuple[bytes, str]:
        """The next message, and its sender as `host:number`. Raises `ClosedError` once the member has left."""
        while not isinstance(next_step := self._native.recv(), tuple):
            await wait_in_line(next_step, self._native.stop_waiting_for_message)
        return next_step

    def __aiter__(self) -> Group:
        return self

    async def __anext__(self) -> tuple[bytes, str]:
        try:
            return await self.recv()
        except _native.ClosedError:
            raise StopAsyncIteration from None

    async def leave(self) -> None:
        """Drops unread messages, sends what is queued, and leaves the group. Raises if the membership has failed."""
        self._native.leave()
        while (closed := self._native.wait_closed()) is not None:
            await wait_in_line(closed, self._native.stop_waiting_for_end)

    async def __aenter__(self) -> Group:
        return self

    async def __aexit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if exception_type is None and not self._session._is_inherited:
            await self.leave()
        else:
            self._native.leave_from_any_thread()
