"""One connection of a blocking session."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, overload

from .. import _endpoint
from .._memory import RemoteKey
from .._values import Buffer, Counters, Segments

if TYPE_CHECKING:
    from ._session import Session


class Endpoint(_endpoint.EndpointFacts):
    """One connection, from `Session.connect` or `Session.listen`. Dropping it closes nothing.

    An operation that times out or is interrupted stays queued, and still happens. But if it uses a buffer or tensor of
    over 64 KiB that is no `bytes`, the connection is aborted, because only that gives the memory back.

    `for` gives the messages until either side closes. `with` closes the endpoint at the end of the block, or aborts it
    after an exception.
    """

    def __init__(self, session: Session, inner: _endpoint.Endpoint) -> None:
        super().__init__(inner._facts)
        self._session = session
        self._thread = session._thread
        self._inner = inner

    @property
    def is_open(self) -> bool:
        """Whether operations are still accepted."""
        return self._thread.call_unless_closed(lambda: self._inner.is_open, None, False)

    @property
    def queued_bytes(self) -> int:
        """The bytes of the operations that have started and not finished, plus a fixed cost for each."""
        return self._thread.call_unless_closed(lambda: self._inner.queued_bytes, None, 0)

    def counters(self, *, timeout: float | None = None) -> Counters:
        """What this endpoint has done so far. Raises `ClosedError` once the session is closed."""
        return self._thread.call(self._inner.counters, timeout)

    def send(self, message: Buffer, *, timeout: float | None = None) -> None:
        """Queues one message, and waits until the queue is at most half full. `flush` tells when it has arrived."""
        self._transfer(lambda: self._inner.send(message), timeout)

    def recv(self, *, timeout: float | None = None) -> bytes:
        """The next message. After a timeout or Ctrl-C, it stays for the next call."""
        return self._thread.run(self._inner.recv, timeout, undo=self._inner._native.put_back)

    def __iter__(self) -> Endpoint:
        return self

    def __next__(self) -> bytes:
        try:
            return self._thread.run(self._inner.__anext__, undo=self._inner._native.put_back)
        except StopAsyncIteration:
            raise StopIteration from None

    @overload
    def read(self, key: RemoteKey, into: None = None, *, timeout: float | None = None) -> bytes: ...

    @overload
    def read(self, key: RemoteKey, into: Buffer, *, timeout: float | None = None) -> None: ...

    def read(self, key: RemoteKey, into: Buffer | None = None, *, timeout: float | None = None) -> bytes | None:
        """Fills `into` from the start of the peer's memory `key`. Without `into`, it returns all of that memory."""
        if into is None:
            return self._thread.run(lambda: self._inner.read(key), timeout)
        self._transfer(functools.partial(self._inner.read, key, into), timeout)
        return None

    def write(self, key: RemoteKey, data: Buffer, *, timeout: float | None = None) -> None:
        """Writes `data` to the start of the peer's memory `key`. A later message, read or atomic sees it."""
        self._transfer(lambda: self._inner.write(key, data), timeout)

    def write_and_notify(self, key: RemoteKey, data: Buffer, notice: Buffer, *, timeout: float | None = None) -> None:
        """Writes, then sends `notice` as a message. When the peer receives that, the data is in place."""
        self._transfer(lambda: self._inner.write_and_notify(key, data, notice), timeout)

    def write_many(self, key: RemoteKey, data: Buffer, segments: Segments, *, timeout: float | None = None) -> None:
        """Writes pieces of `data` as one operation. Each segment is `(offset in data, offset in key, size)`."""
        self._transfer(lambda: self._inner.write_many(key, data, segments), timeout)

    def read_many(self, key: RemoteKey, into: Buffer, segments: Segments, *, timeout: float | None = None) -> None:
        """Reads pieces of the peer's memory `key` to `into`, as one operation. The rules of `write_many` apply."""
        self._transfer(lambda: self._inner.read_many(key, into, segments), timeout)

    def fetch_add(self, key: RemoteKey, amount: int, *, timeout: float | None = None) -> int:
        """Atomically adds to the unsigned 64-bit integer at the start of `key`, and returns its old value."""
        return self._thread.run(lambda: self._inner.fetch_add(key, amount), timeout)

    def compare_swap(self, key: RemoteKey, expected: int, desired: int, *, timeout: float | None = None) -> int:
        """Atomically replaces the integer of `fetch_add` if it equals `expected`, and returns its old value."""
        return self._thread.run(lambda: self._inner.compare_swap(key, expected, desired), timeout)

    def flush(self, *, timeout: float | None = None) -> None:
        """Waits until the peer's library has every earlier message and write."""
        self._thread.run(self._inner.flush, timeout)

    def close(self, *, timeout: float | None = None) -> None:
        """Drops unread messages, sends all that is queued, and ends the connection. Raises if that has failed.

        After a timeout, the close goes on.
        """
        self._thread.run_unless_closed(self._inner.close, timeout, None)

    def abort(self, *, timeout: float | None = None) -> None:
        """Ends the connection now. What other threads have under way fails with `ConnectionAbortedError`."""
        self._thread.call_unless_closed(self._inner.abort, timeout, None)

    def wait_closed(self, *, timeout: float | None = None) -> None:
        """Waits until the connection has ended, and raises if it has failed for another cause than `abort`."""
        self._thread.run_unless_closed(self._inner.wait_closed, timeout, None)

    def __enter__(self) -> Endpoint:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if self._thread.is_inherited:
            return
        if exception_type is None:
            self.close()
        else:
            self.abort()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Endpoint) and self._inner == other._inner

    def __hash__(self) -> int:
        return hash(self._inner)

    def _transfer(self, work: Callable[[], Awaitable[object]], timeout: float | None) -> None:
        self._thread.run(work, timeout, lends_memory=True)
