"""Requests and their replies in a blocking session."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from .. import _calls
from .._native import ClosedError
from .._options import CallLimits
from .._values import Buffer
from ._endpoint import Endpoint
from ._handler_threads import daemon_thread, require_plain_function
from ._loop_thread import LoopThread, to_seconds

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Call:
    """A call that the peer has made, as the handler of `Calls.serve` gets it."""

    def __init__(self, thread: LoopThread, inner: _calls.Call) -> None:
        self._thread = thread
        self._inner = inner
        self.method: Final = inner.method
        """The number that the caller chose."""
        self.request: Final = inner.request
        """The caller's bytes."""

    @property
    def is_cancelled(self) -> bool:
        """Whether the caller has given up, or the connection has ended. A long handler should ask now and then."""
        return self._thread.call_unless_closed(lambda: self._inner.is_cancelled, None, True)

    @property
    def time_left(self) -> float | None:
        """The seconds that are left of the caller's timeout, if it has one. They run from the call's arrival."""
        try:
            return self._thread.call(lambda: self._inner.time_left)
        except ClosedError:
            return 0.0


class Calls:
    """Requests and replies on an endpoint. Both sides make one, and either may call.

    It takes over the endpoint's messages at its first use, so do not `recv` on that endpoint. The peer's calls wait
    until then, so `serve` before anything else.
    """

    def __init__(self, endpoint: Endpoint, **limits: Unpack[CallLimits]) -> None:
        """`uvrdma.Calls` explains the limits."""
        self._thread = endpoint._thread
        self._limits = limits
        self._inner: _calls.Calls | None = None
        self.endpoint: Final = endpoint
        """The endpoint, for its addresses and its reads and writes."""

    def serve(self, handler: Callable[[Call], Buffer | None], *, timeout: float | None = None) -> None:
        """Runs `handler(call)` in a thread for each of the peer's calls, and replies with what it returns.

        An `OSError` that it raises reaches the caller. Any other exception is logged, and the caller gets EIO.
        """
        require_plain_function(handler, "the handler")
        threads = self.endpoint._session._handler_threads
        connection = self.endpoint._inner

        async def answer(call: _calls.Call) -> Buffer | None:
            # An answer lets the caller reuse its memory, so even a cancelled call has none while its handler runs.
            return await threads.run(lambda: handler(Call(self._thread, call)), lambda: connection.is_open)

        self._thread.call(lambda: self._opened().serve(answer), timeout)

    def call(
        self,
        method: int,
        request: Buffer = b"",
        *,
        timeout: float | None = None,
        on_settled: Callable[[], object] | None = None,
    ) -> bytes:
        """Sends a copy of `request`, and returns the reply. After a timeout or Ctrl-C, the call may still run.

        on_settled: Is called in a thread once the peer is done with the call, or the connection has ended.
        """
        to_seconds(timeout)
        if on_settled is not None:
            require_plain_function(on_settled, "on_settled")
        notify = None if on_settled is None else daemon_thread(on_settled).start
        return self._thread.run(
            lambda: self._opened().call(method, request, timeout=timeout, on_settled=notify), timeout, lends_memory=True
        )

    def close(self, *, timeout: float | None = None) -> None:
        """Closes the endpoint, which sends what handlers have returned. Unfinished calls fail with `ClosedError`."""
        self.endpoint.close(timeout=timeout)

    def abort(self, *, timeout: float | None = None) -> None:
        """Ends the connection now."""
        self.endpoint.abort(timeout=timeout)

    def wait_closed(self, *, timeout: float | None = None) -> None:
        """Waits until the connection has ended, as `Endpoint.wait_closed` does."""
        self._thread.run_unless_closed(lambda: self._opened().wait_closed(), timeout, None)

    def _opened(self) -> _calls.Calls:
        """If the constructor did this, a call that came before `serve` would fail."""
        if self._inner is None:
            self._inner = _calls.Calls(self.endpoint._inner, **self._limits)
        return self._inner
