"""One call, on its way from its caller to the session's thread and back."""

from __future__ import annotations

import asyncio
import errno
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from .._native import ClosedError

Result = TypeVar("Result")

SIGNAL_DELAY = 0.1
"""The longest that the main thread waits in one go. A signal that goes to another thread would not wake it."""


def closed_error() -> ClosedError:
    return ClosedError(errno.ENOTCONN, "the session is closed")


def timeout_error(seconds: float | None) -> TimeoutError:
    return TimeoutError(errno.ETIMEDOUT, f"the call has not ended within its timeout of {seconds} s")


class Errand(Generic[Result]):
    """The caller holds no lock that others need, since an exception or a signal handler may strike at any line."""

    def __init__(self, work: Callable[[], Awaitable[Result]], undo: Callable[[Result], object] | None) -> None:
        """undo: Takes back a result that the caller will never see."""
        self._work = work
        self._undo = undo
        self._task: asyncio.Task[None] | None = None
        self._has_begun = False
        self._results: list[Result] = []
        self._errors: list[BaseException] = []
        self._bell = threading.Lock()
        self._bell.acquire()
        self.is_over = False
        self.is_cancelled = False
        self.is_abandoned = False
        """The caller sets this, and then has `abandon` run."""

    # These are for the caller.

    def wait(self, seconds: float) -> bool:
        """Returns whether it is over."""
        deadline = time.monotonic() + seconds
        longest = SIGNAL_DELAY if threading.current_thread() is threading.main_thread() else threading.TIMEOUT_MAX
        while not self.is_over and (left := deadline - time.monotonic()) > 0:
            self._bell.acquire(timeout=min(left, longest))
        return self.is_over

    def outcome(self) -> Result:
        if self._errors:
            raise self._errors.pop()  # its traceback holds this object, so keeping it would make a cycle
        return self._results[0]

    # These are for the session's thread.

    def begin(self) -> None:
        self._task = asyncio.create_task(self._perform())
        self._task.add_done_callback(self._end_if_cancelled)

    def cancel(self) -> None:
        """The cancel comes behind the work's first step, so even a timeout of 0 gives what is there."""
        if self._task is None:
            self.fail(closed_error())
        else:
            self._task.get_loop().call_soon(self._task.cancel)

    def abandon(self) -> None:
        if self._results and self._undo:
            self._undo(self._results.pop())
        self.cancel()

    def fail(self, error: BaseException) -> None:
        if not self.is_over:
            self._errors.append(error)
            self._end()

    async def _perform(self) -> None:
        if self.is_abandoned:
            return
        self._has_begun = True
        try:
            self._results.append(await self._work())
        except asyncio.CancelledError:
            return
        except BaseException as error:
            self.fail(error)
            return
        if self.is_abandoned:
            self.abandon()  # at once, or the caller's next `recv` could pass the message that is put back
        self._end()

    def _end_if_cancelled(self, _: object) -> None:
        if not self.is_over:
            self.is_cancelled = True
            aborted = ConnectionAbortedError(errno.ECONNABORTED, "the session has ended")
            self.fail(aborted if self._has_begun else closed_error())

    def _end(self) -> None:
        self.is_over = True
        self._bell.release()
