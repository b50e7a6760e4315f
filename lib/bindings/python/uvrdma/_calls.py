"""Requests and their replies."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import errno
import functools
from collections.abc import Awaitable, Callable
from typing import Final

from . import _native
from ._endpoint import Endpoint
from ._futures import OpenLoans, WatchedFuture
from ._handlers import in_this_context, require_callable
from ._starting import Operation, start
from ._values import Buffer

_MAX_ERRNO = 2**31 - 1


class Call:
    """A call that the peer has made, as the handler of `Calls.serve` gets it."""

    def __init__(self, native: _native.Call) -> None:
        self._native = native
        self._is_given_up = False
        self._loans = OpenLoans()
        self.method: Final = native.method()
        """The number that the caller chose."""
        self.request: Final = native.take_request()
        """The caller's bytes."""

    @property
    def is_cancelled(self) -> bool:
        """Whether the caller has given up, or the connection has ended. It tells so before the task is cancelled."""
        return self._native.is_cancelled()

    @property
    def time_left(self) -> float | None:
        """The seconds that are left of the caller's timeout, if it has one. They run from the call's arrival.

        If handlers block the event loop, the library reads its input before each of them begins, and when one asks for
        this or `is_cancelled`. The time runs from that read, so it may seem longer than it is by the work of one
        handler. An overloaded server should therefore raise an `OSError` if this is under twice a call's work.
        """
        return self._native.time_left()


class Calls:
    """Requests and replies on an endpoint. Both sides make one, and either may call.

    It takes over the endpoint's messages, so make it before the first `recv`. The endpoint still reads and writes.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        max_size: int = 1 << 20,
        max_open_calls: int = 128,
        max_waiting_bytes: int = 64 << 20,
    ) -> None:
        """Give both sides the same limits.

        max_size: The largest request or reply. For more, send a key.
        max_open_calls: How many calls may be with the peer at once, from 1 to 4,096. Further ones wait.
        max_waiting_bytes: New calls fail with ENOBUFS while this many bytes wait.
        """
        self._native = _native.Calls(endpoint._native, locals())
        self.endpoint: Final = endpoint
        """The endpoint, for its addresses and its reads and writes."""

    def serve(self, handler: Callable[[Call], Awaitable[Buffer | None]]) -> None:
        """Runs `handler(call)` in a task for each of the peer's calls, and replies with a copy of what it returns.

        An `OSError` that it raises reaches the caller with its errno and text. Any other exception goes to asyncio's
        exception handler, and the caller gets EIO. The task is cancelled if the caller gives up or the connection
        ends, as soon as it has no transfer under way whose cancel would abort a connection. If that is so before
        the task begins, the handler is not run. It sees the context variables that are set now.

        Calls fail with ENOTSUP until this is called, so do not await between the constructor and it.
        """
        require_callable(handler, "the handler")
        self._native.serve(in_this_context(functools.partial(self._start_handler, handler)))

    def call(
        self,
        method: int,
        request: Buffer = b"",
        *,
        timeout: float | None = None,
        on_settled: Callable[[], object] | None = None,
    ) -> Operation[bytes]:
        """Queues a copy of `request` at once, and gives the reply. A cancel is passed on, but the call may still run.

        method: A 32-bit number of your choice.
        timeout: The seconds after which it raises `TimeoutError`.
        on_settled: Is called once the peer is done with the call, or the connection has ended. After a timeout or a
            cancel, the peer may use a key from the request until then.
        """
        return start(self.endpoint._loop, self._begin_call, method, request, timeout, on_settled)

    async def close(self) -> None:
        """Closes the endpoint, which sends what handlers have returned. Unfinished calls fail with `ClosedError`."""
        await self.endpoint.close()

    def abort(self) -> None:
        """Ends the connection now."""
        self.endpoint.abort()

    async def wait_closed(self) -> None:
        """Waits until the connection has ended, as `Endpoint.wait_closed` does."""
        await self.endpoint.wait_closed()

    def _begin_call(
        self, method: int, request: Buffer, timeout: float | None, on_settled: Callable[[], object] | None
    ) -> WatchedFuture:
        if on_settled is None:
            return self._native.call(method, request, timeout, None)
        require_callable(on_settled, "on_settled")
        notify = on_settled
        loop = self.endpoint._loop
        context = contextvars.copy_context()
        return self._native.call(method, request, timeout, lambda _: loop.call_soon(notify, context=context))

    def _start_handler(self, handler: Callable[[Call], Awaitable[Buffer | None]], native: _native.Call) -> None:
        call = Call(native)
        task = self.endpoint._session._handlers.start(self._answer(handler, call))

        def answer_last(_: object) -> None:
            """Only the first answer counts. This one is for a task that is cancelled, perhaps before it has begun."""
            if not self.endpoint._session._is_inherited:
                native.fail(errno.ECANCELED, b"the handler was cancelled")

        def give_up(_: None) -> None:
            call._is_given_up = True
            call._loans.once_there_are_none(task.cancel)

        task.add_done_callback(answer_last)
        native.on_cancel(give_up)

    async def _answer(self, handler: Callable[[Call], Awaitable[Buffer | None]], call: Call) -> None:
        if call.is_cancelled:
            return
        call._loans.count_for_this_task()
        try:
            reply = await handler(call)
            call._native.reply(b"" if reply is None else reply)
        except asyncio.CancelledError:
            # The answer lets the caller reuse its memory, so a cancelled read of that memory has to end first.
            if call._is_given_up:
                with contextlib.suppress(OSError):
                    await self.endpoint.flush()
            raise
        except Exception as error:
            self._fail(call, error)

    def _fail(self, call: Call, error: Exception) -> None:
        if isinstance(error, OSError) and isinstance(error.errno, int) and 0 < error.errno <= _MAX_ERRNO:
            call._native.fail(error.errno, str(error.strerror or "").encode(errors="backslashreplace"))
            return
        call._native.fail(errno.EIO, b"the handler has failed")
        subject = f"method {call.method} from {self.endpoint.peer_address}"
        self.endpoint._session._handlers.report(f"uvrdma: the handler of {subject} has failed", error)
