"""The tasks in which a session runs the user's handlers."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Argument = TypeVar("Argument")


def require_callable(value: object, name: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {type(value).__name__}")


def in_this_context(start: Callable[[Argument], object]) -> Callable[[Argument], object]:
    """Lets the tasks that `start` makes later see the context variables that are set now."""
    context = contextvars.copy_context()
    return lambda argument: context.copy().run(start, argument)


class Handlers:
    """asyncio itself holds a task only weakly."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_aborted = False

    def start(self, work: Coroutine[object, object, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if self._is_aborted:  # a signal handler may have aborted before the task was in the set
            task.cancel()
        return task

    def report(self, message: str, error: Exception) -> None:
        self._loop.call_exception_handler({"message": message, "exception": error})

    def cancel(self, but: asyncio.Task[Any] | None = None) -> set[asyncio.Task[None]]:
        """Returns the tasks that it has cancelled."""
        self._is_aborted = True
        tasks = self._tasks - {but}
        if not self._loop.is_closed():
            for task in tasks:
                task.cancel()
        return tasks
