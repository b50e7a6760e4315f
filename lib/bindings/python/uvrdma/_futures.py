"""The futures that must hear when their `await` is given up. The compiled part makes them."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Generator
from typing import Any


class WatchedFuture(asyncio.Future[Any]):
    """A done callback would hear of a cancel one turn later, when the caller may have reused its buffer."""

    __slots__ = ("give_up",)
    give_up: Callable[[], None]

    def abandon(self) -> None:
        if not self.done():
            self.give_up()
        elif not self.cancelled():
            self.exception()  # so that asyncio does not report it

    def cancel(self, msg: Any = None) -> bool:
        self.abandon()
        return super().cancel(msg)

    def __await__(self) -> Generator[Any, None, Any]:
        try:
            return (yield from super().__await__())
        finally:
            if not self.done():  # its coroutine was closed, or was thrown an exception
                self.abandon()


def watch(loop: asyncio.AbstractEventLoop, give_up: Callable[[], None]) -> WatchedFuture:
    future = WatchedFuture(loop=loop)
    future.give_up = give_up
    return future


async def wait_in_line(turn: asyncio.Future[None], withdraw: Callable[[asyncio.Future[None]], None]) -> None:
    """A task can be cancelled after its turn has come. `withdraw` then passes the turn on."""
    try:
        await turn
    except BaseException:
        withdraw(turn)
        raise


class OpenLoans:
    """Counts the operations of a task and of its children whose cancel would abort a connection."""

    def __init__(self) -> None:
        self._count = 0
        self._on_none: Callable[[], object] | None = None

    def count_for_this_task(self) -> None:
        _open_loans.set(self)

    def once_there_are_none(self, action: Callable[[], object]) -> None:
        if self._count == 0:
            action()
        else:
            self._on_none = action

    def add(self, future: WatchedFuture) -> None:
        self._count += 1
        future.add_done_callback(self._remove)

    def _remove(self, _: object) -> None:
        self._count -= 1
        action, self._on_none = self._on_none, None
        if action is not None:
            self.once_there_are_none(action)


_open_loans: contextvars.ContextVar[OpenLoans | None] = contextvars.ContextVar("uvrdma.open_loans", default=None)


def note_loan(future: WatchedFuture) -> None:
    if (loans := _open_loans.get()) is not None:
        loans.add(future)
