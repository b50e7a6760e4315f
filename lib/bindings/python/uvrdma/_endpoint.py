"""One connection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, overload

from . import _native
from ._futures import WatchedFuture, wait_in_line
from ._memory import RemoteKey
from ._starting import Operation, finished_operation, start
from ._values import Buffer, Counters, Protocol, Segments, Transport

if TYPE_CHECKING:
    from ._session import Session


class EndpointFacts:
    """What is settled once a connection is open."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.protocol: Final = Protocol(facts["protocol"])
        """What is spoken on this connection."""
        self.transport: Final = Transport(facts["transport"])
        """What carries this connection: `Transport.verbs` or `Transport.software`."""
        self.shares_memory: Final[bool] = facts["shares_memory"]
        """Whether the peer is on this host, and is reached through shared memory in place of TCP."""
        self.is_encrypted: Final[bool] = facts["is_encrypted"]
        """Whether TLS encrypts this connection: on TCP with a secret, and never in shared memory or on a device."""
        self.device: Final[str] = facts["device"]
        """The name of the RDMA device. It is empty on the software transport."""
        self.fallback_reason: Final[str] = facts["fallback_reason"]
        """Why `connect` did not use verbs or shared memory, if it was free to."""
        self.local_address: Final[str] = facts["local_address"]
        """This side's address, as `host:port`."""
        self.peer_address: Final[str] = facts["peer_address"]
        """The peer's address, as `host:port`."""
        self.private_data: Final[bytes] = facts["private_data"]
        """What the peer sent in the handshake."""
        self.max_message_size: Final[int] = facts["max_message_size"]
        """The size of the largest message that can be sent."""
        self.max_queued_bytes: Final[int] = facts["max_queued_bytes"]
        """`send` waits while the queue holds over half as many bytes."""

    def __repr__(self) -> str:
        return f"<{type(self).__module__}.Endpoint to {self.peer_address} over {self.transport}>"


class Endpoint(EndpointFacts):
    """One connection, from `Session.connect` or `Session.listen`. Dropping it closes nothing.

    An operation is queued when you call it, so all start in that order, whenever you await them. Each takes any
    contiguous buffer or tensor, which is yours again once the `await` has ended, in any way. A cancelled operation
    stays queued, but no longer uses your buffer. If that has over 64 KiB and is no `bytes`, the cancel aborts the
    connection, and the messages that have arrived can still be received.

    A strided array, or one in a GPU's memory, raises `ValueError`. A `str`, an array of objects, or a read-only buffer
    that would be written raises `TypeError`. Resizing or closing a buffer that is in use raises `BufferError`, or
    `ValueError` in NumPy. PyTorch checks nothing, so do not call `resize_` or `share_memory_` on a tensor in use.

    `async for` gives the messages until either side closes. `async with` closes the endpoint at the end of the block,
    or aborts it after an exception.
    """

    def __init__(self, session: Session, native: _native.Endpoint) -> None:
        self._facts = native.facts()
        super().__init__(self._facts)
        self._session = session
        self._loop = session._loop
        self._native: _native.Endpoint = native
        self._try_send, self._recv = native.send_and_recv()

    @property
    def is_open(self) -> bool:
        """Whether operations are still accepted."""
        return self._native.is_open()

    @property
    def queued_bytes(self) -> int:
        """The bytes of the operations that have started and not finished, plus a fixed cost for each."""
        return self._native.queued_bytes()

    def counters(self) -> Counters:
        """What this endpoint has done so far."""
        return Counters(*self._native.counters())

    def send(self, message: Buffer) -> Operation[None]:
        """Queues one message, and waits until the queue is at most half full. `flush` tells when it has arrived.

        A message over 64 KiB is not copied. Unless it is a `bytes`, this then waits until it has gone out.

        If the peer has closed or the connection has failed, and messages still wait for `recv`, the first 16 sends
        after each message are dropped and do not raise. So a loop that answers gets every message. The drop is logged
        unless a later `await` raises the end.
        """
        if self._try_send(message):
            return finished_operation()
        return start(self._loop, self._native.send, message)

    async def recv(self) -> bytes:
        """The next message. If this is cancelled, the message stays for the next call.

        Every message that has arrived whole comes first, even after a failure. It then raises `ClosedError`, or the
        error that ended the connection.
        """
        while not isinstance(next_step := self._recv(), bytes):
            if next_step is None:
                self._native.raise_closed()
            try:  # this is `wait_in_line`, without the time for its frame
                await next_step
            except BaseException:
                self._native.stop_waiting_for_message(next_step)
                raise
        return next_step

    def __aiter__(self) -> Endpoint:
        return self

    async def __anext__(self) -> bytes:
        while not isinstance(next_step := self._recv(), bytes):
            if next_step is None:
                raise StopAsyncIteration
            await wait_in_line(next_step, self._native.stop_waiting_for_message)
        return next_step

    @overload
    def read(self, key: RemoteKey, into: None = None) -> Operation[bytes]: ...

    @overload
    def read(self, key: RemoteKey, into: Buffer) -> Operation[None]: ...

    def read(self, key: RemoteKey, into: Buffer | None = None) -> Operation[bytes | None]:
        """Fills `into` from the start of the peer's memory `key`. Without `into`, it returns all of that memory."""
        return start(self._loop, self._native.read, key, into)

    def write(self, key: RemoteKey, data: Buffer) -> Operation[None]:
        """Writes `data` to the start of the peer's memory `key`. A later message, read or atomic sees it."""
        return start(self._loop, self._native.write, key, data)

    def write_and_notify(self, key: RemoteKey, data: Buffer, notice: Buffer) -> Operation[None]:
        """Writes, then sends `notice` as a message. When the peer receives that, the data is in place."""
        return start(self._loop, self._native.write_and_notify, key, data, notice)

    def write_many(self, key: RemoteKey, data: Buffer, segments: Segments) -> Operation[None]:
        """Writes pieces of `data` to the peer's memory `key`, as one operation.

        Each segment is `(offset in data, offset in key, size)`, in bytes. An array of 64-bit integers with the shape
        (n, 3) is the quickest form. A segment that is out of bounds fails the batch before anything moves.
        """
        return start(self._loop, self._native.write_many, key, data, segments)

    def read_many(self, key: RemoteKey, into: Buffer, segments: Segments) -> Operation[None]:
        """Reads pieces of the peer's memory `key` to `into`, as one operation. The rules of `write_many` apply."""
        return start(self._loop, self._native.read_many, key, into, segments)

    def fetch_add(self, key: RemoteKey, amount: int) -> Operation[int]:
        """Atomically adds to the unsigned 64-bit integer at the start of `key`, and returns its old value.

        The sum wraps around, and a negative amount subtracts. The key must allow `Access.read_write`, and its
        address must be a multiple of 8.
        """
        return start(self._loop, self._begin_fetch_add, key, amount)

    def _begin_fetch_add(self, key: RemoteKey, amount: int) -> WatchedFuture:
        return self._native.fetch_add(key, int(amount) + 2**64 if -(2**63) <= amount <= -1 else amount)

    def compare_swap(self, key: RemoteKey, expected: int, desired: int) -> Operation[int]:
        """Atomically replaces the integer of `fetch_add` if it equals `expected`, and returns its old value."""
        return start(self._loop, self._native.compare_swap, key, expected, desired)

    def flush(self) -> Operation[None]:
        """Waits until the peer's library has every earlier message and write."""
        return start(self._loop, self._native.flush)

    async def close(self) -> None:
        """Drops unread messages, sends all that is queued, and ends the connection. Raises if that has failed.

        If this is cancelled, the close goes on.
        """
        self._native.close()
        await self.wait_closed()

    def abort(self) -> None:
        """Ends the connection now. What is under way fails with `ConnectionAbortedError`."""
        self._native.abort()

    async def wait_closed(self) -> None:
        """Waits until the connection has ended, and raises if it has failed for another cause than `abort`.

        A connection that the peer has closed, or that has failed, lasts while messages wait unread in the library.
        """
        while (closed := self._native.wait_closed()) is not None:
            await wait_in_line(closed, self._native.stop_waiting_for_end)

    async def __aenter__(self) -> Endpoint:
        return self

    async def __aexit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if exception_type is None and not self._session._is_inherited:
            await self.close()
        else:
            self._native.abort_from_any_thread()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Endpoint) and self._native is other._native

    def __hash__(self) -> int:
        return hash(self._native)
