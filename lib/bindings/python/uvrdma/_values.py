"""The enums, the counters and the types of arguments."""

from __future__ import annotations

import enum
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

if typing.TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    class _Array(typing.Protocol):
        """Before Python 3.12, a type checker does not know that a NumPy array is a buffer."""

        @property
        def __array_interface__(self) -> object: ...

    class _HasDlpack(typing.Protocol):
        @property
        def __dlpack__(self) -> object: ...

    Buffer: typing.TypeAlias = ReadableBuffer | _Array | _HasDlpack
    Segments: typing.TypeAlias = Iterable[Sequence[int]] | Buffer
else:
    Buffer = object
    Segments = object


class _Name(str, enum.Enum):
    def __str__(self) -> str:
        return self.name


class Access(_Name):
    """What peers may do with exposed memory. Atomics need `read_write`."""

    read = "read"
    write = "write"
    read_write = "read_write"


class Transport(_Name):
    """What carries a connection: an RDMA device (`verbs`), or the library itself on TCP (`software`).

    `automatic` follows the variable UVRDMA_TRANSPORT. If that is unset, a connection tries verbs first, and a group
    uses UDP.
    """

    automatic = "automatic"
    verbs = "verbs"
    software = "software"


class Protocol(_Name):
    """What is spoken on a connection: `framed` between uvrdma programs, and `plain` with other RDMA programs."""

    framed = "framed"
    plain = "plain"


@dataclass(frozen=True)
class Counters:
    """What an endpoint has done so far."""

    messages_sent: int
    messages_received: int
    bytes_sent: int
    bytes_received: int
    bytes_written: int
    bytes_read: int
    credit_stalls: int
    """How often sending had to wait until the peer had room."""
    registered_bytes: int
    """The locked memory that it holds now, not counting regions."""


@dataclass(frozen=True)
class SessionCounters:
    """What a session holds now, and what it has done so far."""

    connections_open: int
    connections_accepted: int
    connections_refused: int
    """Clients that were turned away, for the secret or by a limit."""
    connections_failed: int
    """Handshakes and connections that ended in an error."""
    receive_budget_used: int
    registered_bytes: int
    """The memory that is registered with RDMA devices now, regions included."""
    registrations: int
    fallbacks: int
    """Connects that were free to use verbs, and succeeded on software."""
    messages_sent: int
    """This and the next five are the sums of the `Counters` of all endpoints, open or ended."""
    messages_received: int
    bytes_sent: int
    bytes_received: int
    bytes_written: int
    bytes_read: int
