"""Requests and their replies."""

import asyncio
import errno
import unittest
from collections.abc import Awaitable, Callable
from typing import Any

import uvrdma
from python_rig import KIB, MIB, Rig, Test, is_held, pattern, scaled, started, until, with_rig
from uvrdma import Call, Calls


async def serving(rig: Rig, handler: Callable[[Call], Awaitable[Any]], **limits: int) -> Calls:
    client, server = await rig.pair()
    Calls(server, **limits).serve(handler)
    return Calls(client, **limits)


async def repeat(call: Call) -> bytes:
    return call.request * call.method


class Stuck:
    """A handler that never answers."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.cancels = 0

    async def __call__(self, call: Call) -> None:
        self.calls.append(call)
        try:
            await asyncio.Event().wait()
        finally:
            self.cancels += 1


class CallsTest(Test):
    @with_rig
    async def test_each_call_gets_its_own_reply(self, rig: Rig) -> None:
        calls = await serving(rig, repeat, max_open_calls=8)
        replies = await asyncio.gather(*(calls.call(count, b"ab") for count in range(100)))
        self.assertEqual(replies, [b"ab" * count for count in range(100)])
        self.assertTrue(await calls.call(2, bytearray(pattern(200 * KIB))) == 2 * pattern(200 * KIB))

    @with_rig
    async def test_a_handler_may_call_back_and_a_slow_one_holds_up_no_other(self, rig: Rig) -> None:
        client, server = await rig.pair()
        near, far = Calls(client), Calls(server)
        may_answer = asyncio.Event()

        async def ask_back(call: Call) -> bytes | None:
            self.assertIsNone(call.time_left)
            if call.method == 0:
                await may_answer.wait()
                return None
            return await far.call(call.method, call.request)

        near.serve(repeat)
        far.serve(ask_back)
        slow = await started(near.call(0))
        self.assertEqual(await near.call(3, b"x"), b"xxx")
        may_answer.set()
        self.assertEqual(await slow, b"")

    @with_rig
    async def test_an_oserror_reaches_the_caller_and_other_exceptions_stay_here(self, rig: Rig) -> None:
        async def fail(call: Call) -> object:
            if call.method == 0:
                raise FileNotFoundError(errno.ENOENT, "no such key")
            if call.method == 1:
                raise KeyError("private")
            return "no bytes"

        calls = await serving(rig, fail)
        with self.assert_fails(errno.ENOENT, "no such key", FileNotFoundError):
            await calls.call(0)
        for method, kind in ((1, KeyError), (2, TypeError)):
            with self.assert_fails(errno.EIO, "the handler has failed$"):
                await calls.call(method)
            self.assertIsInstance(self.reports.pop()["exception"], kind)

    @with_rig
    async def test_a_cancel_reaches_the_handler_and_the_call_then_settles(self, rig: Rig) -> None:
        stuck = Stuck()
        calls = await serving(rig, stuck)
        settled = asyncio.Event()
        call = await started(calls.call(1, timeout=1000, on_settled=settled.set))
        await until(lambda: stuck.calls)
        self.assertTrue(500 < (stuck.calls[0].time_left or 0) <= 1000)
        self.assertFalse(settled.is_set())
        call.cancel()
        await settled.wait()
        self.assertEqual(stuck.cancels, 1)

    @with_rig
    async def test_a_call_settles_only_after_its_cancelled_handler_has_read(self, rig: Rig) -> None:
        client, server = await rig.pair()
        region = rig.client_session.expose(bytes(scaled(32 * MIB, MIB)), uvrdma.Access.read)
        key = region.key(client)
        target = bytearray(key.size)
        was_reading: asyncio.Queue[bool] = asyncio.Queue()

        async def fetch(_: Call) -> None:
            call.cancel()
            await server.read(key, into=target)

        Calls(server).serve(fetch)
        call = asyncio.create_task(Calls(client).call(1, on_settled=lambda: was_reading.put_nowait(is_held(target))))
        self.assertFalse(await was_reading.get())

    @with_rig
    async def test_a_call_times_out_and_frees_its_place(self, rig: Rig) -> None:
        calls = await serving(rig, Stuck(), max_open_calls=1)
        for timeout in (0.02, 0.0001, 0, -1):
            settled = asyncio.Event()
            with self.assert_fails(errno.ETIMEDOUT, kind=TimeoutError):
                await calls.call(1, timeout=timeout, on_settled=settled.set)
            await settled.wait()

    @with_rig
    async def test_the_end_of_the_connection_ends_both_sides_of_a_call(self, rig: Rig) -> None:
        for is_graceful in (True, False):
            stuck = Stuck()
            calls = await serving(rig, stuck)
            call = await started(calls.call(1))
            await until(lambda: stuck.calls)
            if is_graceful:
                await calls.close()
            else:
                calls.abort()
            with self.assertRaises(uvrdma.ClosedError if is_graceful else ConnectionAbortedError):
                await call
            await calls.wait_closed()
            await until(lambda: stuck.cancels)
            with self.assertRaises(ConnectionError):
                await calls.call(1)

    @with_rig
    async def test_an_aborted_session_settles_its_calls(self, rig: Rig) -> None:
        calls = await serving(rig, Stuck())
        settled = asyncio.Event()
        call = await started(calls.call(1, on_settled=settled.set))
        rig.client_session.abort()
        with self.assertRaises(ConnectionAbortedError):
            await call
        await settled.wait()

    @with_rig
    async def test_limits_and_misuse_get_clear_errors(self, rig: Rig) -> None:
        client, server = await rig.pair()
        calls = Calls(client, max_size=10)
        served = Calls(server, max_size=10)
        with self.assert_fails(errno.ENOTSUP):
            await calls.call(1)
        served.serve(repeat)
        for method, request in ((1, bytes(11)), (11, b"x")):
            with self.assert_fails(errno.EMSGSIZE):
                await calls.call(method, request)
        with self.assertRaisesRegex(ValueError, "method"):
            await calls.call(2**32)
        for work in (client.recv(), client.send(b"x")):
            with self.assertRaisesRegex(RuntimeError, "belong to its Calls"):
                await work
        self.assertRaisesRegex(RuntimeError, "already", Calls, client)
        self.assertRaisesRegex(TypeError, "callable", served.serve, None)

        client, server = await rig.pair()
        await client.send(b"x")
        await server.recv()
        self.assertRaisesRegex(RuntimeError, "before the first recv", Calls, server)


if __name__ == "__main__":
    unittest.main()
