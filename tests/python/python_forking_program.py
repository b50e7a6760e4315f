"""A program that forks in the way that its argument names, and then checks that all of its session still works."""

import asyncio
import concurrent.futures
import contextlib
import gc
import inspect
import multiprocessing
import os
import sys
from collections.abc import Callable
from typing import Any

import uvrdma
from python_rig import CLIENT, HOST, KIB, Rig, echo, join, pattern, request_for, started, until

FORK = multiprocessing.get_context("fork")
EXPOSED = pattern(300 * KIB)


def count_threads() -> int:
    return len(os.listdir("/proc/self/task"))


async def repeat(call: uvrdma.Call) -> bytes:
    if call.method == 0:
        await asyncio.Event().wait()
    return call.request


class Parent:
    """One of everything."""

    async def set_up(self) -> None:
        self.rig = Rig()
        self.listener = self.rig.listen(echo)
        self.client = await self.rig.connect(self.listener)
        self.caller, callee = await self.rig.pair()
        uvrdma.Calls(callee).serve(repeat)
        self.calls = uvrdma.Calls(self.caller)
        self.region = self.rig.server_session.expose(bytearray(EXPOSED), uvrdma.Access.read_write)
        self.key = self.region.key(callee)
        self.allocated = self.rig.client_session.allocate(len(EXPOSED))
        await self.caller.read(self.key, into=self.allocated)
        self.group = await join(self.rig.client_session)
        self.open_call = await started(self.calls.call(0))
        threads = count_threads()
        with contextlib.suppress(OSError):  # a name starts a thread
            await self.rig.client_session.connect("localhost:1", transport=uvrdma.Transport.software)
        # While it ends, it may hold a lock of AddressSanitizer's allocator, which would stay locked in a child.
        await until(lambda: count_threads() <= threads)
        await self.calls.call(1)

    async def check(self) -> None:
        for client in (self.client, await self.rig.connect(self.listener)):
            await client.send(b"parent")
            assert await client.recv() == b"parent"
        assert await self.calls.call(1, b"parent") == b"parent"
        self.allocated[:] = bytes(len(EXPOSED))
        await self.caller.read(self.key, into=self.allocated)
        assert self.allocated == EXPOSED
        await self.group.send(b"parent")
        assert (await self.group.recv())[0] == b"parent"
        assert not self.open_call.done()
        self.open_call.cancel()

    def uses(self) -> list[Callable[[], Any]]:
        session = self.rig.client_session
        return [
            lambda: self.client.send(b"child"), self.client.recv, self.client.flush, self.client.close,
            self.client.abort, lambda: self.caller.write(self.key, b"child"), lambda: self.calls.call(1, b"child"),
            lambda: self.group.send(b"child"), self.group.leave, self.listener.close, self.region.close,
            lambda: self.rig.connect(self.listener), lambda: session.allocate(1), session.close, session.abort,
        ]


parent = Parent()


async def misuse() -> None:
    for number, use in enumerate(parent.uses()):
        try:
            if inspect.isawaitable(result := use()):
                await result
        except RuntimeError as error:
            assert "fork" in str(error), error
        else:
            raise AssertionError(f"use {number} was not refused")


async def use_own_session(address: str) -> bytes:
    async with uvrdma.Session() as session:
        server = await session.connect(address, transport=request_for(CLIENT))
        await server.send(b"child")
        return await server.recv()


def work(address: str) -> bytes:
    asyncio.run(misuse())
    return asyncio.run(use_own_session(address))


async def use_pool() -> None:
    with concurrent.futures.ProcessPoolExecutor(1, FORK) as pool:
        assert await asyncio.wrap_future(pool.submit(work, parent.listener.address)) == b"child"
        await parent.check()


async def wait_for_child(process: int) -> None:
    while (ended := os.waitpid(process, os.WNOHANG))[0] == 0:
        await asyncio.sleep(0.005)
    assert ended[1] == 0, ended


def fork_in_task() -> int:
    loop = asyncio.get_running_loop()
    task: Any = asyncio.current_task()
    process = os.fork()
    if process == 0 and sys.version_info >= (3, 14):
        # asyncio forgets both in a child, which then cannot leave its task, with or without uvrdma.
        asyncio._set_running_loop(loop)
        asyncio._enter_task(loop, task)
    return process


async def fork_within_blocks(way: str) -> None:
    await parent.set_up()
    async with parent.rig.server_session, parent.rig.client_session, parent.client, parent.group:
        with parent.listener, parent.region:
            if way == "pool":
                await use_pool()
            elif process := fork_in_task():
                await wait_for_child(process)
                await parent.check()
            elif way == "exit":
                sys.exit()


def fork_and_collect() -> None:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(parent.set_up())
    if process := os.fork():
        loop.run_until_complete(wait_for_child(process))
        loop.run_until_complete(parent.check())
        loop.run_until_complete(parent.rig.client_session.close())
        loop.run_until_complete(parent.rig.server_session.close())
        return
    loop.set_exception_handler(lambda *_: None)  # its tasks are pending
    vars(parent).clear()
    loop.close()
    gc.collect()


async def serve_beside_idle_child() -> None:
    async def fork_and_greet(peer: uvrdma.Endpoint) -> None:
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        await peer.send(b"forked")
        await peer.wait_closed()

    rig = Rig()
    print(HOST, rig.listen(fork_and_greet).port, sep=":", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    if sys.argv[1] == "collect":
        fork_and_collect()
    elif sys.argv[1] == "idle":
        asyncio.run(serve_beside_idle_child())
    else:
        asyncio.run(fork_within_blocks(sys.argv[1]))
