"""RDMA for asyncio, as easy as a socket. Where there is no RDMA device, it uses TCP or shared memory.

Begin with `Session`, or with `uvrdma.blocking` in a program without asyncio. `uvrdma.tensors` moves a model's weights.
Times are in seconds, and a failure is an `OSError` with its `errno`.
"""

from ._calls import Call, Calls
from ._endpoint import Endpoint
from ._group import Group
from ._memory import Region, RemoteKey
from ._native import ClosedError
from ._requests import Request
from ._session import Attempt, Listener, Session
from ._tensor import Tensor
from ._values import Access, Counters, Protocol, SessionCounters, Transport

# These two are built on the names above.
from . import blocking, tensors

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
    "Request",
    "Session",
    "SessionCounters",
    "Tensor",
    "Transport",
    "blocking",
    "tensors",
]

# Tracebacks and pickles then show the public names, which never change.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
