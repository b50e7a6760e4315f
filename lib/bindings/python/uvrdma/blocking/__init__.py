"""uvrdma for programs without asyncio. Begin with `Session`.

Each class does what its namesake in `uvrdma` does, whose docstrings have the details. Any thread may use any object.
A call waits until it is done, and has a `timeout` in seconds, after which it raises `TimeoutError`. A timeout and
Ctrl-C act as a cancel does in asyncio, so your buffer is yours again when the call ends.
"""

from ._calls import Call, Calls
from ._endpoint import Endpoint
from ._group import Group
from ._handles import Attempt, Listener, Region, Request
from ._session import Session

__all__ = ["Attempt", "Call", "Calls", "Endpoint", "Group", "Listener", "Region", "Request", "Session"]

for _name in __all__:
    globals()[_name].__module__ = __name__
