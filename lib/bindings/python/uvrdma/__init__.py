"""RDMA for asyncio, as easy as a socket. Where there is no RDMA device, it uses TCP or shared memory.

Begin with `Session`. Times are in seconds, and a failure is an `OSError` with its `errno`.
"""

from ._calls import Call, Calls
from ._endpoint import Endpoint
from ._group import Group
from ._memory import Region, RemoteKey
from ._native import ClosedError
from ._session import Attempt, Listener, Session
from ._values import Access, Counters, Protocol, SessionCounters, Transport

__all__ = [
    "Access",
    "Attempt",
    "Call",
    "Calls",
    "ClosedError",
    "Counters",
    "Endpoint",
    "Group",
    "Listener",
    "Protocol",
    "Region",
    "RemoteKey",
    "Session",
    "SessionCounters",
    "Transport",
]

# Tracebacks and pickles then show the public names, which never change.
for _name in __all__:
    globals()[_name].__module__ = __name__
