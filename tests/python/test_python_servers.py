"""A server of calls that is overloaded, closes, or has handlers and peers that misbehave."""

import asyncio
import errno
import os
import threading
import time
import unittest

import uvrdma
from python_rig import CLIENT, KIB, PATIENCE, Rig, Test, request_for, request_message, scaled, turns, until, with_rig
from uvrdma import Call, Calls


class OverloadTest(Test):
    @with_rig
    async def test_input_is_read_between_handlers_that_block(self, rig: Rig) -> None:
        # While the first of three handlers blocks, the client cancels the second call and makes a fourth.
        first_has_begun = threading.Event()
        client_has_acted = threading.Event()
        work_time = 0.05
        timeout = 1000
        times_left = {}

        async def run_client(address: str) -> None:
            async with uvrdma.Session() as session:
                calls = Calls(await session.connect(address, transport=request_for(CLIENT), timeout=PATIENCE))
                await calls.call(0)
                first, second, third = (asyncio.create_task(calls.call(method)) for method in (1, 2, 3))
                await asyncio.to_thread(first_has_begun.wait, PATIENCE)
                second.cancel()
                fourth = calls.call(4, timeout=timeout)
                await asyncio.sleep(scaled(1, 10) / 10)  # a flush would need the server's loop
                client_has_acted.set()
                await asyncio.gather(first, third, fourth)

        async def work(call: Call) -> None:
            times_left[call.method] = call.time_left
            if call.method == 1:
                first_has_begun.set()
                client_has_acted.wait(PATIENCE)
            time.sleep(work_time)

        async def serve(peer: uvrdma.Endpoint) -> None:
            Calls(peer).serve(work)
            await peer.wait_closed()

        listener = rig.listen(serve)
        await asyncio.to_thread(lambda: asyncio.run(run_client(listener.address)))
        self.assertEqual(list(times_left), [0, 1, 3, 4])
        self.assertLess(times_left[4] or timeout, timeout - work_time / 2)  # it has waited for the third

    @with_rig
    async def test_a_cancel_is_seen_although_the_last_read_stopped_before_it(self, rig: Rig) -> None:
        # After a lull, shared memory stops reading behind the first message, which here is the other cancel.
        server_is_blocked = threading.Event()
        client_has_acted = threading.Event()
        served: list[Call] = []
        cancels: list[bool] = []

        async def run_client(address: str) -> None:
            async with uvrdma.Session() as session:
                calls = Calls(await session.connect(address, transport=request_for(CLIENT), timeout=PATIENCE))
                tasks = [asyncio.create_task(calls.call(method)) for method in (1, 2)]
                await asyncio.to_thread(server_is_blocked.wait, PATIENCE)
                for task in tasks:
                    task.cancel()
                    await asyncio.sleep(scaled(1, 10) / 10)  # a flush would need the server's loop
                client_has_acted.set()
                await calls.wait_closed()

        async def work(call: Call) -> None:
            served.append(call)
            await asyncio.Event().wait()

        async def serve(peer: uvrdma.Endpoint) -> None:
            Calls(peer).serve(work)
            await until(lambda: len(served) == 2)
            await asyncio.sleep(0.01)
            server_is_blocked.set()
            client_has_acted.wait(PATIENCE)
            await turns(2)  # the library has one run between these
            cancels.extend(call.is_cancelled for call in served)

        listener = rig.listen(serve)
        await asyncio.to_thread(lambda: asyncio.run(run_client(listener.address)))
        self.assertEqual(cancels, [True, True])


class AnswersTest(Test):
    @with_rig
    async def test_every_errno_arrives_with_its_subclass(self, rig: Rig) -> None:
        async def refuse(call: Call) -> None:
            raise OSError(call.method, os.strerror(call.method))

        client, server = await rig.pair()
        Calls(server).serve(refuse)
        calls = Calls(client)
        numbers = [*range(1, 140), 524, 2**31 - 1]
        errors = await asyncio.gather(*map(calls.call, numbers), return_exceptions=True)
        self.assertEqual([(getattr(error, "errno"), type(error)) for error in errors],
                         [(number, type(OSError(number, ""))) for number in numbers])

    @with_rig
    async def test_a_handler_begins_before_a_reply_that_came_behind_its_call(self, rig: Rig) -> None:
        client, server = await rig.pair()
        near, far = Calls(client), Calls(server)
        events = []
        calls_back = []

        async def call_back(_: Call) -> None:
            calls_back.append(asyncio.create_task(far.call(1)))

        async def note(_: Call) -> None:
            events.append("call")

        near.serve(note)
        far.serve(call_back)
        for _ in range(20):
            await near.call(1)
            events.append("reply")
        await asyncio.gather(*calls_back)
        self.assertEqual(events, 20 * ["call", "reply"])

    @with_rig
    async def test_a_graceful_close_sends_what_handlers_have_returned(self, _: Rig) -> None:
        count = scaled(64, 8)
        for way in ("calls", "session", "handler"):
            with self.subTest(way):
                rig = Rig()
                self.addCleanup(rig.abort)
                answers: asyncio.Queue[None] = asyncio.Queue()

                async def answer(_: Call) -> bytes:
                    answers.put_nowait(None)
                    return bytes(256 * KIB)

                async def serve(peer: uvrdma.Endpoint) -> None:
                    served = Calls(peer)
                    served.serve(answer)
                    for _ in range(count):
                        await answers.get()
                    if way == "calls":
                        await served.close()
                    elif way == "session":
                        await rig.server_session.close()

                calls = Calls(await rig.connect(rig.listen(serve, max_queued_bytes=KIB)))
                replies = await asyncio.gather(*(calls.call(1) for _ in range(count)))
                self.assertEqual({len(reply) for reply in replies}, {256 * KIB})

    @with_rig
    async def test_a_peer_that_never_reads_gets_no_more_answers_than_the_limit(self, rig: Rig) -> None:
        client, server = await rig.pair()
        limit = 4
        size = 1000 * KIB
        served = []

        async def answer(call: Call) -> bytes:
            served.append(call.method)
            return bytes(size)

        Calls(server, max_open_calls=limit).serve(answer)
        for call_id in range(100):
            await client.send(request_message(call_id, b""))
            await until(lambda: server.counters().messages_received > call_id)
            await turns(3)
        self.assertLessEqual(len(served), limit + 1)  # one answer has begun to go out
        self.assertLess(server.queued_bytes, (limit + 2) * size)


class FailuresTest(Test):
    @with_rig
    async def test_a_failure_ends_only_what_it_concerns(self, rig: Rig) -> None:
        backend, _ = await rig.pair()
        await backend.close()

        async def serve(peer: uvrdma.Endpoint) -> None:
            must_fail = asyncio.Event()

            async def answer(call: Call) -> None:
                if call.request == b"fail the call":
                    raise KeyError
                if call.request == b"use the backend":
                    await backend.send(b"")
                if call.request == b"fail the connection":
                    must_fail.set()
                    await asyncio.Event().wait()

            Calls(peer).serve(answer)
            await must_fail.wait()
            await backend.send(b"")

        listener = rig.listen(serve)
        unlucky, bystander = [Calls(await rig.connect(listener)) for _ in range(2)]
        for request, number in ((b"fail the call", errno.EIO), (b"use the backend", errno.ENOTCONN)):
            with self.assert_fails(number):
                await unlucky.call(1, request)
            await unlucky.call(1)
        with self.assertRaises(ConnectionResetError):
            await unlucky.call(1, b"fail the connection")
        await bystander.call(1)
        await Calls(await rig.connect(listener)).call(1)
        self.assertEqual([type(report["exception"]) for report in self.reports], [KeyError, uvrdma.ClosedError])
        self.reports.clear()


if __name__ == "__main__":
    unittest.main()
