"""One side of a measurement in Python, over TCP on loopback. The caller prints the figure.

    python_peer.py serve|call PORT LIBRARY round-trip|messages|read SIZE asyncio|uvloop [STREAM_LIMIT]

    LIBRARY     uvrdma, polling (uvrdma with busy_poll), streams, or socket (bare callbacks, for round trips only)
    round-trip  a message and its echo; the median in microseconds
    messages    messages one way; megabytes per second
    read        one read after another into a NumPy array, with uvrdma only; megabytes per second
"""

import asyncio
import itertools
import os
import socket
import statistics
import struct
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

import numpy
import uvloop
import uvrdma
from numpy.typing import NDArray

SECONDS = 1.0
WARM_UP_SECONDS = 0.2
LENGTH = struct.Struct("!I")
MAX_JOINED_SIZE = 64 << 10
END = b"."


class Peer(Protocol):
    def send(self, message: bytes, /) -> Awaitable[None]: ...

    def recv(self) -> Awaitable[bytes]: ...


class StreamPeer:
    """Messages on asyncio's streams, each behind its length. asyncio sets TCP_NODELAY by itself."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer

    async def send(self, message: bytes) -> None:
        # Joining saves a system call, and costs a copy.
        if len(message) <= MAX_JOINED_SIZE:
            self.writer.write(LENGTH.pack(len(message)) + message)
        else:
            self.writer.write(LENGTH.pack(len(message)))
            self.writer.write(message)
        await self.writer.drain()

    async def recv(self) -> bytes:
        (size,) = LENGTH.unpack(await self.reader.readexactly(LENGTH.size))
        return await self.reader.readexactly(size)


async def echo(client: Peer, size: int) -> None:
    while len(message := await client.recv()) == size:
        await client.send(message)
    await client.send(END)


async def time_round_trips(server: Peer, size: int) -> float:
    message = os.urandom(size)
    for seconds in (WARM_UP_SECONDS, SECONDS):
        times = []
        began = time.perf_counter()
        deadline = began + seconds
        while began < deadline:
            await server.send(message)
            reply = await server.recv()
            now = time.perf_counter()
            times.append(now - began)
            began = now
        if reply != message:
            sys.exit("the echo differs")
    await server.send(END)
    await server.recv()
    return 1e6 * statistics.median(times)


async def count_bytes(client: Peer, size: int) -> None:
    for _ in (WARM_UP_SECONDS, SECONDS):
        total = 0
        while len(message := await client.recv()) == size:
            total += len(message)
        await client.send(str(total).encode())


async def time_messages(server: Peer, size: int) -> float:
    message = os.urandom(size)
    for seconds in (WARM_UP_SECONDS, SECONDS):
        began = time.perf_counter()
        while time.perf_counter() < began + seconds:
            await server.send(message)
        await server.send(END)
        arrived = int(await server.recv())
    return arrived / (time.perf_counter() - began) / 1e6


def pattern(size: int) -> NDArray[numpy.uint64]:
    return numpy.arange(size // 8, dtype=numpy.uint64)


async def offer_array(session: uvrdma.Session, client: uvrdma.Endpoint, size: int) -> None:
    with session.expose(pattern(size), uvrdma.Access.read) as region:
        await client.send(region.key(client).to_bytes())
        await client.recv()
    await client.send(END)


async def time_reads(server: uvrdma.Endpoint, size: int) -> float:
    key = uvrdma.RemoteKey.from_bytes(await server.recv())
    array = numpy.ones_like(pattern(size))
    for seconds in (WARM_UP_SECONDS, SECONDS):
        total = 0
        began = time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            await server.read(key, into=array)
            total += size
    if not numpy.array_equal(array, pattern(size)):
        sys.exit("the array differs")
    await server.send(END)
    await server.recv()
    return total / elapsed / 1e6


SERVERS = {"round-trip": echo, "messages": count_bytes}
CALLERS = {"round-trip": time_round_trips, "messages": time_messages}


async def serve_streams(port: int, work: str, size: int, limit: int) -> None:
    accepted: asyncio.Queue[StreamPeer] = asyncio.Queue()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        accepted.put_nowait(StreamPeer(reader, writer))

    async with await asyncio.start_server(accept, "127.0.0.1", port, limit=limit):
        client = await accepted.get()
        await SERVERS[work](client, size)
        client.writer.close()
        await client.writer.wait_closed()


async def call_streams(port: int, work: str, size: int, limit: int) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=limit)
    print(await CALLERS[work](StreamPeer(reader, writer), size))
    writer.close()


async def echo_in_callbacks(peer: socket.socket, size: int, goes_on: Callable[[], bool]) -> None:
    """The least that a program can do for a message on an event loop: no framing, no future and no task."""
    ended = asyncio.Event()

    def on_readable() -> None:
        message = peer.recv(size)
        if message and goes_on():
            peer.send(message)
        else:
            asyncio.get_running_loop().remove_reader(peer)
            ended.set()

    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    asyncio.get_running_loop().add_reader(peer, on_readable)
    await ended.wait()


async def serve_socket(port: int, size: int) -> None:
    with socket.create_server(("127.0.0.1", port)) as listener, listener.accept()[0] as client:
        await echo_in_callbacks(client, size, lambda: True)


async def call_socket(port: int, size: int) -> None:
    warm = time.perf_counter() + WARM_UP_SECONDS
    arrivals = []

    def note_arrival() -> bool:
        arrivals.append(time.perf_counter())
        return arrivals[-1] < warm + SECONDS

    with socket.create_connection(("127.0.0.1", port)) as server:
        server.send(os.urandom(size))
        await echo_in_callbacks(server, size, note_arrival)
    print(1e6 * statistics.median(end - start for start, end in itertools.pairwise(arrivals) if start > warm))


async def serve_uvrdma(port: int, work: str, size: int, busy_poll: float) -> None:
    served = asyncio.Event()

    async def serve(client: uvrdma.Endpoint) -> None:
        await (offer_array(session, client, size) if work == "read" else SERVERS[work](client, size))
        await client.close()
        served.set()

    async with uvrdma.Session(busy_poll=busy_poll) as session:
        session.listen(f"127.0.0.1:{port}", serve, transport=uvrdma.Transport.software)
        await served.wait()


async def call_uvrdma(port: int, work: str, size: int, busy_poll: float) -> None:
    async with uvrdma.Session(busy_poll=busy_poll) as session:
        server = await session.connect(f"127.0.0.1:{port}", transport=uvrdma.Transport.software)
        if server.shares_memory:
            sys.exit("the connection has left TCP")
        print(await (time_reads(server, size) if work == "read" else CALLERS[work](server, size)))


def main(side: str, port: str, library: str, work: str, size: str, event_loop: str, limit: str = "65536") -> None:
    if library == "streams":
        with_streams = serve_streams if side == "serve" else call_streams
        program = with_streams(int(port), work, int(size), int(limit))
    elif library == "socket":
        with_socket = serve_socket if side == "serve" else call_socket
        program = with_socket(int(port), int(size))
    else:
        with_uvrdma = serve_uvrdma if side == "serve" else call_uvrdma
        program = with_uvrdma(int(port), work, int(size), 1 if library == "polling" else 0)
    with asyncio.Runner(loop_factory=uvloop.new_event_loop if event_loop == "uvloop" else None) as runner:
        runner.run(program)


if __name__ == "__main__":
    if len(sys.argv) not in (7, 8):
        sys.exit(__doc__)
    main(*sys.argv[1:])
