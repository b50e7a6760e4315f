"""What lets one function serve both kinds of session."""

from __future__ import annotations

import asyncio
import errno
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from .. import Session, blocking

Result = TypeVar("Result")
Work = Callable[[Session], Coroutine[Any, Any, Result]]


def require_session(session: object) -> None:
    if not isinstance(session, (Session, blocking.Session)):
        kind = type(session).__name__
        raise TypeError(f"session must be a uvrdma.Session or a uvrdma.blocking.Session, not {kind}")


def run(
    session: Session | blocking.Session, work: Work[Result], timeout: float | None
) -> Result | Coroutine[Any, Any, Result]:
    if isinstance(session, blocking.Session):
        return session.run(work, timeout=timeout)
    return _await_within(session, work, timeout)


async def _await_within(session: Session, work: Work[Result], timeout: float | None) -> Result:
    try:
        return await asyncio.wait_for(work(session), timeout)
    except asyncio.TimeoutError as error:
        if getattr(error, "errno", None):  # it is the library's own
            raise
        raise TimeoutError(errno.ETIMEDOUT, f"the call has not ended within its timeout of {timeout} s") from None
