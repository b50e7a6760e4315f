"""The thread on which a blocking session runs its asyncio session."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
import multiprocessing.util
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from .._native import ClosedError
from .._session import Session
from ._errand import SIGNAL_DELAY, Errand, Result, closed_error, timeout_error
from ._selector import ServingSelector

_CANCEL_TIME = 0.5
"""How long a caller waits for its cancel, if it has lent nothing. The thread may be waiting for a name server."""
_EXIT_TIME = 2.0
"""How long the end of the program waits for what it has sent."""

_running: set[LoopThread] = set()
"""A forked child keeps these too. Its collector would otherwise run the clean-up of the parent's tasks."""


def to_seconds(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if not hasattr(timeout, "__float__"):
        raise TypeError(f"timeout must be a number of seconds or None, not {type(timeout).__name__}")
    if not float(timeout) >= 0:
        raise ValueError(f"timeout must be 0 seconds or more, not {timeout}")
    return float(timeout)


async def _call(function: Callable[[], Result]) -> Result:
    return function()


class LoopThread:
    """It is a daemon thread, so a session that is left open never holds the program's exit up."""

    session: Session

    def __init__(self, make_session: Callable[[], Session]) -> None:
        self._process = os.getpid()
        self._selector = ServingSelector()
        self._loop = asyncio.SelectorEventLoop(self._selector)
        self._errands: set[Errand[Any]] = set()
        self._must_stop = asyncio.Event()
        self._has_ended = False
        self._thread = threading.Thread(target=self._run_loop, name="uvrdma", daemon=True)
        # Unlike atexit, this also serves the workers of multiprocessing. It comes before the report of lost work.
        self._at_exit = multiprocessing.util.Finalize(None, self._flush_at_exit, exitpriority=-50)
        _running.add(self)
        try:
            self._thread.start()
            self.call(lambda: self._open(make_session))
        except BaseException:
            if self._thread.ident is None:
                self._end()
            self._post(self._must_stop.set)
            raise

    @property
    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    @property
    def is_stopped(self) -> bool:
        """Once Python is being finalized, other threads run no more."""
        return self._must_stop.is_set() or sys.is_finalizing()

    def run(
        self,
        work: Callable[[], Awaitable[Result]],
        timeout: float | None = None,
        *,
        undo: Callable[[Result], object] | None = None,
        lends_memory: bool = False,
    ) -> Result:
        """Awaits `work()` on the thread. A timeout or an exception in the caller cancels it.

        undo: Runs on the thread, for a result that has come too late.
        lends_memory: Makes the caller wait until the cancel has taken effect.
        """
        seconds = to_seconds(timeout)
        self._require_usable()
        if self.is_stopped:
            raise closed_error()
        cancel_time = math.inf if lends_memory else _CANCEL_TIME
        errand = Errand(work, undo)
        try:
            self._errands.add(errand)
            if not self._post(functools.partial(self._begin, errand)):
                raise closed_error()
            if not errand.wait(seconds):
                self._post(errand.cancel)
                if not errand.wait(cancel_time) or errand.is_cancelled:
                    cancel_time = 0
                    raise timeout_error(timeout)
            return errand.outcome()
        except BaseException:
            errand.is_abandoned = True
            if self._post(errand.abandon):
                errand.wait(cancel_time)
            raise
        finally:
            self._errands.discard(errand)

    def call(
        self,
        function: Callable[[], Result],
        timeout: float | None = None,
        *,
        undo: Callable[[Result], object] | None = None,
    ) -> Result:
        """The same as `run`, for a plain function."""
        return self.run(functools.partial(_call, function), timeout, undo=undo)

    def run_unless_closed(
        self, work: Callable[[], Awaitable[Result]], timeout: float | None, otherwise: Result
    ) -> Result:
        """For what has an answer after the session's end too."""
        try:
            return self.run(work, timeout)
        except ClosedError:
            if not self.is_stopped:
                raise
            return otherwise

    def call_unless_closed(self, function: Callable[[], Result], timeout: float | None, otherwise: Result) -> Result:
        return self.run_unless_closed(functools.partial(_call, function), timeout, otherwise)

    def close(self, timeout: float | None) -> None:
        to_seconds(timeout)
        self._require_usable()
        try:
            with contextlib.suppress(ClosedError, ConnectionAbortedError):  # another thread has ended it
                self.run(self.session.close, timeout)
        except BaseException:
            with contextlib.suppress(TimeoutError):
                self.abort(_CANCEL_TIME)
            raise
        self.abort(None)

    def close_unawaited(self) -> bool:
        """For the collector, which may be on any thread. Returns whether the session was still there."""
        def close() -> None:
            self._closing = asyncio.create_task(self.session.close())
            self._closing.add_done_callback(lambda _: self._must_stop.set())

        return not self.is_inherited and not self.is_stopped and self._post(close)

    def abort(self, timeout: float | None) -> None:
        """Ends the session, and waits for the end of the thread."""
        deadline = time.monotonic() + to_seconds(timeout)
        self._require_usable()
        self._post(self._must_stop.set)
        while not sys.is_finalizing():
            self._thread.join(SIGNAL_DELAY)
            if self._has_ended:
                return
            if time.monotonic() > deadline:
                raise timeout_error(timeout)

    def _require_usable(self) -> None:
        if self.is_inherited:
            raise RuntimeError(
                "this object belongs to the process that made its session: make a new Session after a fork"
            )
        if threading.current_thread() is self._thread:
            raise RuntimeError("a blocking call on the session's own thread would never end")

    def _post(self, action: Callable[[], object]) -> bool:
        """Returns False if the loop is closed."""
        try:
            self._loop.call_soon_threadsafe(action)
        except RuntimeError:
            return False
        return True

    def _flush_at_exit(self) -> None:
        """It closes nothing, because peers must not take this for an end that the program has meant."""
        async def flush() -> None:
            await asyncio.gather(*(peer.flush() for peer in self.session.endpoints()), return_exceptions=True)

        with contextlib.suppress(OSError):
            self.run(flush, _EXIT_TIME)

    # The rest runs on the thread.

    def _open(self, make_session: Callable[[], Session]) -> None:
        self.session = make_session()
        self._selector.session = self.session._native

    def _begin(self, errand: Errand[Any]) -> None:
        if self._must_stop.is_set():
            errand.fail(closed_error())
        else:
            errand.begin()

    def _run_loop(self) -> None:
        try:
            self._loop.run_until_complete(self._live())
        finally:
            self._end()

    async def _live(self) -> None:
        await self._must_stop.wait()
        if self._selector.session is not None:
            self.session.abort()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)

    def _end(self) -> None:
        self._must_stop.set()
        self._loop.close()
        for errand in self._errands.copy():
            errand.fail(closed_error())
        self._at_exit.cancel()
        _running.discard(self)
        self._has_ended = True
