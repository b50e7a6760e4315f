"""The blocking session."""

from __future__ import annotations

import warnings
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from .. import _endpoint, _group, _memory, _requests, _session
from .._options import ConnectOptions, GroupOptions, ListenOptions, SessionOptions
from .._values import Access, Buffer, SessionCounters
from ._endpoint import Endpoint
from ._errand import Result
from ._group import Group
from ._handler_threads import HandlerThreads, require_plain_function
from ._handles import Attempt, Listener, Region, Request
from ._loop_thread import LoopThread, to_seconds

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _close_unseen(endpoint: _endpoint.Endpoint) -> None:
    endpoint._native.close()


def _leave_unseen(group: _group.Group) -> None:
    group._native.leave()


class Session:
    """A `uvrdma.Session` on a thread of its own. Peers read and write its regions while your program waits or computes.

    `with` closes it at the end of the block, or aborts it after an exception. If it is still open when the program
    ends, what it has sent gets up to 2 s to arrive, and its peers then see a failure. In a forked child, using it
    raises `RuntimeError`, so make a new session there.

    Each handler runs in a daemon thread, which sees the context variables of the call that was given the handler. While
    1,024 of them run, further clients and calls are refused. An exception in one goes to the logger "asyncio".
    """

    def __init__(self, **options: Unpack[SessionOptions]) -> None:
        """`uvrdma.Session` explains the options, here and in the methods."""
        self._handler_threads = HandlerThreads()
        self._thread = LoopThread(lambda: _session.Session(**options))
        self._inner = self._thread.session

    def connect(self, address: str, *, timeout: float | None = 10.0, **options: Unpack[ConnectOptions]) -> Endpoint:
        """Connects to a listener. After a timeout or Ctrl-C, no connection stays behind."""
        seconds = to_seconds(timeout)
        inner = self._thread.run(lambda: self._inner.connect(address, timeout=seconds, **options), undo=_close_unseen)
        return Endpoint(self, inner)

    def keep_connected(
        self,
        address: str,
        handler: Callable[[Endpoint], object],
        *,
        timeout: float | None = 10.0,
        **options: Unpack[ConnectOptions],
    ) -> Attempt:
        """Connects, runs `handler(server)` in a thread, and does so again each time that the connection has ended.

        It returns at once, and `timeout` is the time for each try.
        """
        seconds = to_seconds(timeout)
        serve = self._in_thread(handler)
        inner = self._thread.call(
            lambda: self._inner.keep_connected(address, serve, timeout=seconds, **options), undo=_session.Attempt.cancel
        )
        return Attempt(self, inner)

    def listen(
        self,
        address: str,
        handler: Callable[[Endpoint], object],
        *,
        on_request: Callable[[Request], object] | None = None,
        timeout: float | None = 10.0,
        **options: Unpack[ListenOptions],
    ) -> Listener:
        """Listens, and runs `handler(peer)` in a thread for each client. The endpoint is closed when that returns.

        It returns at once, and `timeout` is the time for each client's handshake.

        on_request: Gets each client's `Request` before there is a connection, and must accept or reject it.
        """
        seconds = to_seconds(timeout)
        serve = self._in_thread(handler)
        decide = None if on_request is None else self._deciding_in_thread(on_request)
        inner = self._thread.call(
            lambda: self._inner.listen(address, serve, on_request=decide, timeout=seconds, **options),
            undo=_session.Listener.close,
        )
        return Listener(self, inner)

    def join(self, address: str, *, timeout: float | None = None, **options: Unpack[GroupOptions]) -> Group:
        """Joins a multicast group, such as "239.1.2.3:7471", and waits until its messages can reach this member."""
        inner = self._thread.run(lambda: self._inner.join(address, **options), timeout, undo=_leave_unseen)
        return Group(self, inner)

    def expose(self, memory: Buffer, access: Access, *, timeout: float | None = None) -> Region:
        """Lets peers that are given a key reach `memory`: any contiguous buffer or tensor in host memory."""
        inner = self._thread.call(lambda: self._inner.expose(memory, access), timeout, undo=_memory.Region.close)
        return Region(self, inner)

    def allocate(self, size: int, *, timeout: float | None = None) -> memoryview:
        """Zeroed memory that stays registered with the RDMA device once used, which makes large transfers cheapest."""
        return self._thread.call(lambda: self._inner.allocate(size), timeout)

    def endpoints(self, *, timeout: float | None = None) -> list[Endpoint]:
        """The endpoints whose end has not come, oldest first."""
        inners: list[_endpoint.Endpoint] = self._thread.call_unless_closed(self._inner.endpoints, timeout, [])
        return [Endpoint(self, inner) for inner in inners]

    def counters(self, *, timeout: float | None = None) -> SessionCounters:
        """What this session holds now, and has done so far. Raises `ClosedError` once it is closed."""
        return self._thread.call(self._inner.counters, timeout)

    def run(self, work: Callable[[_session.Session], Awaitable[Result]], *, timeout: float | None = None) -> Result:
        """Awaits `work(session)` on the session's thread, with the asyncio session that lies behind this one.

        A timeout or Ctrl-C cancels it, and waits until it has ended. While it blocks, nobody is served.
        """
        return self._thread.run(lambda: work(self._inner), timeout, lends_memory=True)

    def close(self, *, timeout: float | None = None) -> None:
        """Sends what is queued, and closes everything. It does not wait for handlers, whose calls now fail.

        A timeout or Ctrl-C aborts the session.
        """
        self._thread.close(timeout)

    def abort(self, *, timeout: float | None = None) -> None:
        """Ends everything now, and releases all buffers. What is queued is lost. A signal handler may call it."""
        self._thread.abort(timeout)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if self._thread.is_inherited:
            return
        if exception_type is None:
            self.close()
        else:
            self.abort()

    def __del__(self, warn: Callable[..., None] = warnings.warn) -> None:
        if hasattr(self, "_thread") and self._thread.close_unawaited():
            warn("a uvrdma.blocking.Session was not closed", ResourceWarning, source=self)

    def _in_thread(self, handler: Callable[[Endpoint], object]) -> Callable[[_endpoint.Endpoint], Awaitable[object]]:
        require_plain_function(handler, "the handler")
        return lambda peer: self._handler_threads.run(lambda: handler(Endpoint(self, peer)))

    def _deciding_in_thread(self, decide: Callable[[Request], object]) -> Callable[[_requests.Request], object]:
        require_plain_function(decide, "on_request")
        return lambda request: self._handler_threads.run(lambda: decide(Request(self, request)))
