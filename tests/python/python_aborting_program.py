"""Aborts at moments at which only a signal handler could, and fails if a task is left. It prints how many it tried."""

import asyncio
import contextlib
import faulthandler
import itertools
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvrdma
from python_rig import KIB, PATIENCE, Rig, scaled


class Striker:
    """A trace function runs where a signal handler can: between any two lines, also within the library's own calls."""

    def __init__(self, line: int, strike: Callable[[], None]) -> None:
        self.lines_left = line
        self.strike = strike

    def trace(self, frame: FrameType, event: str, _: object) -> Any:
        if not frame.f_code.co_filename.startswith(os.path.dirname(uvrdma.__file__)):
            return None
        self.lines_left -= 1
        if self.lines_left == 0:
            self.strike()
        return self.trace


async def wait_for_ever(_: object) -> None:
    await asyncio.Event().wait()


async def use_everything(rig: Rig, first: uvrdma.Endpoint, second: uvrdma.Endpoint, key: uvrdma.RemoteKey) -> None:
    async def exchange() -> None:
        await first.send(bytearray(key.size))
        await second.recv()
        await first.read(key, into=bytearray(key.size))
        calls = uvrdma.Calls(first)
        with contextlib.suppress(TimeoutError):
            await calls.call(1, timeout=0.001)
        await first.close()

    await first.send(b"for the other receiver")
    for outcome in await asyncio.gather(exchange(), first.wait_closed(), second.recv(), return_exceptions=True):
        if not isinstance(outcome, (OSError, bytes, type(None))):
            raise AssertionError(f"no reason for {outcome!r}")


async def abort_at(line: int, aborts_session: bool) -> bool:
    """Returns whether the work has so many lines."""
    rig = Rig()
    first, second = await rig.pair()
    region = rig.server_session.expose(bytearray(65 * KIB), uvrdma.Access.read)
    key = region.key(second)
    listener = rig.listen(wait_for_ever)
    striker = Striker(line, rig.abort if aborts_session else first.abort)
    sys.settrace(striker.trace)
    with contextlib.suppress(OSError):
        if aborts_session:
            await rig.connect(listener)
        await use_everything(rig, first, second, key)
    sys.settrace(None)
    has_struck = striker.lines_left <= 0
    if not (has_struck and aborts_session):
        rig.abort()
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others)
    return has_struck


async def abort_at_each_line(aborts_session: bool) -> int:
    for count, line in enumerate(itertools.count(1, scaled(1, 9))):
        if not await abort_at(line, aborts_session):
            break
    return count


async def abort_in_sleep() -> int:
    """Nothing else would wake the loop."""
    rig = Rig()
    client, _ = await rig.pair()
    signal.signal(signal.SIGALRM, lambda *_: rig.abort())
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with contextlib.suppress(ConnectionAbortedError):
        await client.recv()
    return 1


if __name__ == "__main__":
    faulthandler.dump_traceback_later(4 * PATIENCE, exit=True)
    way = sys.argv[1]
    print(asyncio.run(abort_in_sleep() if way == "signal-in-sleep" else abort_at_each_line(way.startswith("session"))))
