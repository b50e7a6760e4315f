"""What a publisher tells a fetcher, as doc/protocol.md gives it."""

from __future__ import annotations

import errno
import math
import struct
import sys
from collections.abc import Iterable
from typing import NamedTuple

from .. import RemoteKey, Tensor

GREETING = f"uvrdma.tensors 1 {sys.byteorder}".encode()
MAX_SIZE = 16 << 20
MAX_TENSORS = 200_000
MAX_AXES = 64
MAX_NAME_SIZE = 1024
ALIGNMENT = 64

_STATUS = struct.Struct(">I")
_ENTRY = struct.Struct(">HBB")  # the sizes of the name and of the dtype, and the number of axes
_MAX_ELEMENTS = 2**63 - 1
_MAX_ERRNO = 4095
_MAX_REASON_SIZE = 1000


class Entry(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    offset: int
    size: int

    def within(self, snapshot: memoryview) -> memoryview:
        return snapshot[self.offset:self.offset + self.size]


class Catalogue:
    """The tensors of a snapshot. They lie in it in this order, each at the next multiple of `ALIGNMENT`."""

    def __init__(self, tensors: Iterable[tuple[str, str, tuple[int, ...]]]) -> None:
        """Takes the name, the dtype and the shape of each. Raises `ValueError` past a limit."""
        self.entries: dict[str, Entry] = {}
        self.size = 0
        for name, dtype, shape in tensors:
            self._check(name, shape)
            entry = Entry(dtype, shape, self.size, Tensor.size_of(dtype, shape))
            self.entries[name] = entry
            self.size = aligned(entry.offset + entry.size)

    @staticmethod
    def from_bytes(data: bytes) -> Catalogue:
        try:
            return Catalogue(_unpack_entries(data))
        except (ValueError, struct.error) as error:
            raise broken(str(error)) from None

    def to_bytes(self) -> bytes:
        data = b"".join(_pack_entry(name, entry) for name, entry in self.entries.items())
        if len(data) > MAX_SIZE:
            raise ValueError(f"the names and shapes take {len(data)} bytes, and the limit is {MAX_SIZE}")
        return data

    def _check(self, name: str, shape: tuple[int, ...]) -> None:
        if len(self.entries) == MAX_TENSORS:
            raise ValueError(f"there are more than {MAX_TENSORS} tensors, which is the limit")
        if len(name.encode()) > MAX_NAME_SIZE:
            raise ValueError(f"the name that begins with {name[:40]!r} has more than {MAX_NAME_SIZE} bytes")
        if name in self.entries:
            raise ValueError(f"two tensors are named {name!r}")
        if len(shape) > MAX_AXES:
            raise ValueError(f"tensor {name!r} has {len(shape)} axes, and the limit is {MAX_AXES}")
        if math.prod(filter(None, shape)) > _MAX_ELEMENTS:  # even an empty tensor needs strides
            raise ValueError(f"tensor {name!r} has the impossible shape {shape}")


def aligned(offset: int) -> int:
    return -(-offset // ALIGNMENT) * ALIGNMENT


def broken(cause: str) -> OSError:
    return OSError(errno.EPROTO, f"the publisher has sent a broken catalogue: {cause}")


def pack_key(key: RemoteKey) -> bytes:
    return _STATUS.pack(0) + key.to_bytes()


def pack_failure(error: OSError) -> bytes:
    return _STATUS.pack(error.errno or errno.EIO) + str(error.strerror).encode()[:_MAX_REASON_SIZE]


def unpack_key(message: bytes) -> RemoteKey:
    """Raises the publisher's failure, if it has sent that instead."""
    status = int.from_bytes(message[:_STATUS.size], "big")
    rest = message[_STATUS.size:]
    if 0 < status <= _MAX_ERRNO:
        reason = rest[:_MAX_REASON_SIZE].decode(errors="replace")
        raise OSError(status, f"the publisher cannot serve its tensors: {reason!r}")
    if status != 0:
        raise broken(f"its status is {status}")
    try:
        return RemoteKey.from_bytes(rest)
    except OSError:
        raise broken("it has no key") from None


def _pack_entry(name: str, entry: Entry) -> bytes:
    text = name.encode()
    dtype = entry.dtype.encode()
    axes = len(entry.shape)
    return _ENTRY.pack(len(text), len(dtype), axes) + text + dtype + struct.pack(f">{axes}Q", *entry.shape)


def _unpack_entries(data: bytes) -> Iterable[tuple[str, str, tuple[int, ...]]]:
    position = 0
    while position < len(data):
        name_size, dtype_size, axes = _ENTRY.unpack_from(data, position)
        body = f">{name_size}s{dtype_size}s{axes}Q"
        name, dtype, *shape = struct.unpack_from(body, data, position + _ENTRY.size)
        position += _ENTRY.size + struct.calcsize(body)
        yield name.decode(), dtype.decode(), tuple(shape)
