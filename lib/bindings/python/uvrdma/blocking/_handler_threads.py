"""The threads in which a blocking session runs the user's handlers."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import errno
import inspect
import threading
from collections.abc import Callable

from .._handlers import require_callable
from ._errand import Result

MAX_THREADS = 1024


def require_plain_function(value: object, name: str) -> None:
    require_callable(value, name)
    if inspect.iscoroutinefunction(value):
        raise TypeError(f"in uvrdma.blocking, {name} must be a plain function, and not an `async def`")


def daemon_thread(work: Callable[[], object]) -> threading.Thread:
    """It is not started yet, and will see the context variables that are set now."""
    return threading.Thread(target=contextvars.copy_context().run, args=[work], name="uvrdma handler", daemon=True)


class HandlerThreads:
    """Each handler gets a daemon thread. Those of an executor would hold the program's exit up."""

    def __init__(self) -> None:
        self._threads: set[threading.Thread] = set()

    async def run(self, handler: Callable[[], Result], defers_cancel: Callable[[], bool] = lambda: False) -> Result:
        """No cancel can stop a thread. While `defers_cancel` says so, this waits for the handler all the same."""
        if len(self._threads) >= MAX_THREADS:
            raise OSError(errno.ENOBUFS, f"{MAX_THREADS} handlers of this session are running, which is its limit")
        loop = asyncio.get_running_loop()
        has_returned = asyncio.Event()
        results: list[Result] = []
        errors: list[Exception] = []
        is_awaited = True

        def work() -> None:
            try:
                results.append(handler())
            except Exception as error:
                if not is_awaited and not isinstance(error, ConnectionError):
                    raise  # to `threading.excepthook`, as nobody else would hear of it
                errors.append(error)
            finally:
                self._threads.discard(threading.current_thread())
                with contextlib.suppress(RuntimeError):  # the loop is closed
                    loop.call_soon_threadsafe(has_returned.set)

        self._start(work)
        try:
            while not has_returned.is_set():
                try:
                    await has_returned.wait()
                except asyncio.CancelledError:
                    if not defers_cancel():
                        raise
        finally:
            is_awaited = False
        if not results:
            raise errors.pop() if errors else RuntimeError("the handler has ended its thread")
        return results[0]

    def _start(self, work: Callable[[], None]) -> None:
        thread = daemon_thread(work)
        self._threads.add(thread)
        try:
            thread.start()
        except RuntimeError:
            self._threads.discard(thread)
            raise
