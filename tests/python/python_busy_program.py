"""A program that keeps every kind of transfer going, and that ends in the way that its argument names."""

import asyncio
import atexit
import signal
import sys
import threading
from collections.abc import Awaitable, Callable

import uvrdma
from python_rig import KIB, MIB, STALLING_SIZE, Rig, echo, is_held, scaled, until

BUFFERS = [bytearray(scaled(MIB, 100 * KIB)) for _ in range(3)] + [bytearray(STALLING_SIZE)]
TASKS: list["asyncio.Task[None]"] = []


async def forever(*steps: Callable[[], Awaitable[object]]) -> None:
    while True:
        for step in steps:
            await step()


async def start_traffic(rig: Rig) -> None:
    exposed, target, message, stalled = BUFFERS
    listener = rig.listen(echo)
    small, large = await rig.connect(listener), await rig.connect(listener)
    reader, owner = await rig.pair(close_timeout=float("inf"))
    region = rig.server_session.expose(exposed, uvrdma.Access.read)
    TASKS.extend(map(asyncio.create_task, [
        forever(lambda: small.send(b"ball"), small.recv),
        forever(lambda: large.send(message), large.recv),
        forever(lambda: reader.read(region.key(owner), into=target)),
        reader.send(stalled),
    ]))
    await until(lambda: large.counters().messages_received and reader.counters().bytes_read)


async def run(then: Callable[[], object]) -> None:
    rig = Rig()
    async with rig.server_session, rig.client_session:
        await start_traffic(rig)
        then()
        await asyncio.Event().wait()


def say_busy() -> None:
    print("busy", flush=True)


def report() -> None:
    print("held" if any(map(is_held, BUFFERS)) else "released")


def survive_interrupts() -> None:
    """KeyboardInterrupt strikes wherever the program is, and one session after the other has to cope."""
    async def set_up() -> Rig:
        rig = Rig()
        await start_traffic(rig)
        return rig

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for number in range(scaled(20, 3)):
        loop = asyncio.new_event_loop()
        rig = loop.run_until_complete(set_up())
        # It repeats, because a destructor may swallow the exception.
        loop.call_soon(signal.setitimer, signal.ITIMER_REAL, 0.001 + number * 0.0003, 5)
        try:
            loop.run_forever()
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
        client, server = loop.run_until_complete(rig.pair())
        loop.run_until_complete(client.send(b"alive"))
        assert loop.run_until_complete(server.recv()) == b"alive"
        loop.close()


def main(way: str) -> None:
    if way in ("ctrl-c", "sys-exit", "interrupts"):
        atexit.register(report)
    if way == "ctrl-c":
        asyncio.run(run(say_busy))
    elif way == "sys-exit":
        asyncio.run(run(sys.exit))
    elif way == "interrupts":
        survive_interrupts()
    elif way == "loop-left-open":
        loop = asyncio.new_event_loop()
        TASKS.append(loop.create_task(run(loop.stop)))
        loop.run_forever()
    elif way == "daemon-thread":
        is_busy = threading.Event()
        threading.Thread(target=asyncio.run, args=[run(is_busy.set)], daemon=True).start()
        is_busy.wait()


if __name__ == "__main__":
    main(sys.argv[1])
