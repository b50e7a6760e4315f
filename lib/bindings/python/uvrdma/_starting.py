"""Starts an operation when the program calls it.

An `async def` would start it only when its task first runs, so a later operation could overtake it.
"""

from __future__ import annotations

from asyncio import AbstractEventLoop, get_running_loop
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NoReturn, TypeAlias, TypeVar

from ._futures import WatchedFuture

Result = TypeVar("Result")
Operation: TypeAlias = Coroutine[Any, Any, Result]
Begin: TypeAlias = Callable[..., WatchedFuture | None]


def start(loop: AbstractEventLoop, begin: Begin, *arguments: object) -> Operation[Any]:
    """Calls `begin`, which gives a future, or None if there is nothing to wait for. Only the `await` raises.

    loop: That of the session. Code outside of it only hands the coroutine over, so the loop starts the operation.
    """
    try:
        is_on_loop = get_running_loop() is loop
    except RuntimeError:
        is_on_loop = False
    if not is_on_loop:
        return _start_when_awaited(begin, arguments)
    try:
        future = begin(*arguments)
    except Exception as error:
        return _failed_operation(error)
    return finished_operation() if future is None else _StartedOperation(future)


async def _start_when_awaited(begin: Begin, arguments: tuple[object, ...]) -> Any:
    future = begin(*arguments)
    return None if future is None else await future


async def _failed_operation(error: Exception) -> NoReturn:
    try:
        raise error
    finally:
        del error  # its traceback holds this frame, and a cycle would keep the caller's objects alive


async def finished_operation() -> None:
    pass


class _StartedOperation(Coroutine[Any, Any, Any]):
    """Awaits a future. Unlike an `async def`, it also hears of a cancel that comes before its first step."""

    __slots__ = ("_future", "_steps")

    def __init__(self, future: WatchedFuture) -> None:
        self._future = future
        self._steps = future.__await__()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._future.__await__()

    def send(self, value: None) -> Any:
        return self._steps.send(value)

    def throw(self, *exception: Any) -> Any:
        self._future.abandon()
        return self._steps.throw(*exception)

    def close(self) -> None:
        self._future.abandon()
        self._steps.close()
