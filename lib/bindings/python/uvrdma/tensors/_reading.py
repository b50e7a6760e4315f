"""Reads a snapshot into tensors, piece by piece.

The pieces pass through a few buffers, which stay in the processor's cache. So the library is never lent a
tensor, whose memory PyTorch may free at any time, and an adapter has no tensor to register.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Coroutine, Iterable, Iterator
from typing import Any, NamedTuple

from .. import Endpoint, RemoteKey, Session, Tensor
from ._catalogue import aligned

BYTES_UNDER_WAY = 8 << 20


class Part(NamedTuple):
    """The bytes of one tensor in one piece."""

    target: Tensor
    in_target: int
    in_snapshot: int
    in_piece: int
    size: int


class Read(NamedTuple):
    operation: Coroutine[Any, Any, None]
    buffer: memoryview
    parts: list[Part]


async def read_tensors(
    session: Session, publisher: Endpoint, key: RemoteKey, targets: Iterable[tuple[int, Tensor]]
) -> None:
    """Each target comes with its offset in the snapshot."""
    # A socket fills up while a large piece is copied. In shared memory, each small one would wake the publisher.
    buffer_count = 2 if publisher.shares_memory else 8
    under_way: deque[Read] = deque()
    try:
        for parts in _cut_into_pieces(targets, BYTES_UNDER_WAY // buffer_count):
            if len(under_way) == buffer_count:
                buffer = await _finish(under_way.popleft())
            else:
                buffer = session.allocate(aligned(parts[-1].in_piece + parts[-1].size))  # only the last is smaller
            segments = [(part.in_piece, part.in_snapshot, part.size) for part in parts]
            under_way.append(Read(publisher.read_many(key, buffer, segments), buffer, parts))
        while under_way:
            await _finish(under_way.popleft())
    finally:
        for read in under_way:
            read.operation.close()


async def _finish(read: Read) -> memoryview:
    """Returns the buffer, which is free again."""
    await read.operation
    for part in read.parts:
        part.target.copy_from(read.buffer[part.in_piece:part.in_piece + part.size], part.in_target)
    return read.buffer


def _cut_into_pieces(targets: Iterable[tuple[int, Tensor]], piece_size: int) -> Iterator[list[Part]]:
    """Each cut is aligned, so it splits no element."""
    parts: list[Part] = []
    used = 0
    for offset, target in targets:
        done = 0
        while done < target.nbytes:
            size = min(target.nbytes - done, piece_size - used)
            parts.append(Part(target, done, offset + done, used, size))
            done += size
            used = aligned(used + size)
            if used == piece_size:
                yield parts
                parts = []
                used = 0
    if parts:
        yield parts
