"""A listener's decision about each client."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Final

from . import _native
from ._handlers import Handlers
from ._values import Buffer


class Request:
    """A client that waits for an answer, as the `on_request` of `Session.listen` gets it. The first answer counts."""

    def __init__(self, native: _native.Request) -> None:
        self._native = native
        self._is_answered = False
        private_data, peer_address = native.facts()
        self.private_data: Final = private_data
        """What the client gave `connect` as its `private_data`."""
        self.peer_address: Final = peer_address
        """The client's address, as `host:port`."""

    def accept(self, private_data: Buffer | None = None) -> None:
        """Lets the client in, and sends it `private_data`, or else that of the listener."""
        self._native.accept(private_data)
        self._is_answered = True

    def reject(self, private_data: Buffer = b"") -> None:
        """Turns the client away. Its `connect` raises `ConnectionRefusedError`, whose text shows `private_data`."""
        self._native.reject(private_data)
        self._is_answered = True


class Doorkeeper:
    """Runs a listener's `on_request`. A client gets in only if that accepts it."""

    def __init__(self, handlers: Handlers, decide: Callable[[Request], object], timeout: float, limit: int) -> None:
        self._handlers = handlers
        self._decide = decide
        self._timeout = timeout
        self._limit = limit
        self._running = 0

    def ask(self, native: _native.Request) -> None:
        # The library bounds the clients that wait, but a decision may outlast its client.
        if self._running >= self._limit:
            native.reject(b"too many requests are waiting")
            return
        self._running += 1
        task = self._handlers.start(self._answer(Request(native)))
        timer = task.get_loop().call_later(float(self._timeout), task.cancel)

        def end(_: object) -> None:
            self._running -= 1
            timer.cancel()
            native.reject_from_any_thread()  # after an answer, it does nothing

        task.add_done_callback(end)

    async def _answer(self, request: Request) -> None:
        try:
            decision = self._decide(request)
            if inspect.isawaitable(decision):
                await decision
            if not request._is_answered:
                raise RuntimeError("on_request must call request.accept() or request.reject()")
        except Exception as error:
            self._handlers.report(f"uvrdma: on_request has failed for {request.peer_address}", error)
