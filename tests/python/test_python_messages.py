"""Messages between two endpoints."""

import array
import asyncio
import ctypes
import errno
import mmap
import sys
import tracemalloc
import unittest
from typing import Any

import numpy
import uvrdma
from python_rig import (CLIENT, KIB, MIB, SERVER, SHARES_MEMORY, STALLING_SIZE, Rig, Test, pattern, scaled, started,
                        turns, until, with_rig)


class MessagesTest(Test):
    @with_rig
    async def test_the_suite_runs_on_the_path_that_it_is_named_after(self, rig: Rig) -> None:
        client, server = await rig.pair()
        self.assertEqual((client.transport, server.transport), (CLIENT, SERVER))
        self.assertEqual((client.shares_memory, server.shares_memory), (SHARES_MEMORY, SHARES_MEMORY))
        self.assertEqual(bool(client.device), CLIENT is uvrdma.Transport.verbs)

    @with_rig
    async def test_messages_of_all_sizes_arrive_whole_and_in_order(self, rig: Rig) -> None:
        client, server = await rig.pair()
        sizes = [0, 1, 64, 4 * KIB, 64 * KIB - 64, 64 * KIB, 64 * KIB + 1, 0, MIB, 1, scaled(9 * MIB, 300 * KIB)]
        messages = [pattern(size, size) for size in sizes]

        async def send_all() -> None:
            for message in messages:
                await client.send(message)
                await client.send(bytearray(message))
            await client.close()

        sending = await started(send_all())
        received = [message async for message in server]
        await sending
        self.assertTrue(received == [message for message in messages for _ in range(2)])
        self.assertEqual({type(message) for message in received}, {bytes})
        self.assertEqual(client.counters().bytes_sent, 2 * sum(sizes))
        self.assertEqual(server.counters().messages_received, 2 * len(sizes))
        for session, endpoint in ((rig.client_session, client), (rig.server_session, server)):
            for name in ("messages_sent", "messages_received", "bytes_sent", "bytes_received"):
                self.assertEqual(getattr(session.counters(), name), getattr(endpoint.counters(), name), name)

    @with_rig
    async def test_any_contiguous_buffer_can_be_sent(self, rig: Rig) -> None:
        client, server = await rig.pair()
        buffers: list[Any] = [
            memoryview(b"abcdef")[1:4], array.array("d", [1.5, 2.5]), numpy.arange(12).reshape(3, 4),
            numpy.ones(3, numpy.float16), numpy.zeros(2, [("Odd", "i4")]), numpy.zeros((0, 3)), mmap.mmap(-1, 10),
            (ctypes.c_int * 2)(1, 2), rig.client_session.allocate(5),
        ]
        for buffer in buffers:
            await client.send(buffer)
            self.assertEqual(await server.recv(), bytes(buffer))

    @with_rig
    async def test_what_is_no_plain_contiguous_buffer_is_refused(self, rig: Rig) -> None:
        client, server = await rig.pair()
        cases: list[tuple[Any, type[Exception], str]] = [
            ("text", TypeError, "bytes-like object, not str"),
            (None, TypeError, "not NoneType"),
            (numpy.arange(8)[::2], ValueError, "contiguous"),
            (numpy.ones((2, 3)).T, ValueError, "contiguous"),
            (memoryview(b"abcd")[::-1], ValueError, "contiguous"),
            (numpy.array([object()]), TypeError, "Python objects"),
            (numpy.zeros(1, [("a", "i8"), ("b", "O")]), TypeError, "Python objects"),
        ]
        for message, kind, words in cases:
            with self.assertRaisesRegex(kind, words):
                await client.send(message)
        await client.send(b"still open")
        self.assertEqual(await server.recv(), b"still open")

    @with_rig
    async def test_a_message_over_the_limit_fails_alone(self, rig: Rig) -> None:
        client, server = await rig.pair(max_message_size=100)
        for size in (101, MIB):
            with self.assert_fails(errno.EMSGSIZE, "max_message_size"):
                await client.send(bytes(size))
        await client.send(bytes(100))
        self.assertEqual(await server.recv(), bytes(100))

    @with_rig
    async def test_a_send_that_has_room_does_not_suspend(self, rig: Rig) -> None:
        client, _ = await rig.pair()
        for message in (bytearray(64 * KIB), bytes(MIB)):
            with self.assertRaises(StopIteration):
                client.send(message).send(None)

    @with_rig
    async def test_a_buffer_may_be_reused_once_send_has_returned(self, rig: Rig) -> None:
        client, server = await rig.pair(max_queued_bytes=100 * KIB)
        plan = [(size, fill) for size in (10, 64 * KIB, 200 * KIB) for fill in range(5)]

        async def send_all() -> None:
            buffer = bytearray()
            for size, fill in plan:
                buffer[:] = bytes([fill]) * size
                await client.send(memoryview(buffer).toreadonly())
            buffer.clear()

        sending = await started(send_all())
        for size, fill in plan:
            self.assertTrue(await server.recv() == bytes([fill]) * size)
        await sending

    @with_rig
    async def test_sends_wait_for_room_and_keep_their_order(self, rig: Rig) -> None:
        client, server = await rig.pair(max_queued_bytes=KIB)
        messages = [bytes(STALLING_SIZE)] + [pattern(number % 7 * 500, number) for number in range(300)]
        await client.send(messages[0])
        sends = [asyncio.create_task(client.send(message)) for message in messages[1:]]
        flush = await started(client.flush())
        await turns(20)
        self.assertEqual([send.done() for send in sends], 300 * [False])
        self.assertFalse(flush.done())
        for number, message in enumerate(messages):
            self.assertTrue(await server.recv() == message, number)
        await asyncio.gather(flush, *sends)

    @with_rig
    async def test_a_receiver_that_stops_holds_the_sender_back(self, rig: Rig) -> None:
        client, server = await rig.pair(max_queued_bytes=64 * KIB)
        count = scaled(4000, 400)

        async def flood() -> None:
            for _ in range(count):
                await client.send(bytes(4 * KIB))

        flooding = await started(flood())
        await server.recv()
        await until(lambda: client.counters().credit_stalls and server.counters().messages_received > 10)
        await turns(200)
        self.assertFalse(flooding.done())
        self.assertLessEqual(server.counters().bytes_received, 2 * 64 * KIB)
        for _ in range(count - 1):
            await server.recv()
        await flooding

    @with_rig
    async def test_waits_that_are_given_up_do_not_pile_up(self, rig: Rig) -> None:
        client, _ = await rig.pair()
        patient = await started(client.recv())

        async def give_up(times: int) -> int:
            for _ in range(times):
                for work in (client.recv(), client.wait_closed()):
                    (await started(work)).cancel()
            await turns(3)
            sys._clear_type_cache()  # asyncio leaves up to 4,096 copies of a method's name there
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        before = await give_up(20)
        self.assertLess(await give_up(scaled(500, 200)) - before, 20 * KIB)
        patient.cancel()

    @with_rig
    async def test_receivers_take_turns_and_a_cancelled_one_is_passed_over(self, rig: Rig) -> None:
        client, server = await rig.pair()
        receivers = [await started(server.recv()) for _ in range(4)]
        receivers.pop(0).cancel()
        receivers.pop(1).cancel()
        await client.send(b"first")
        await client.send(b"second")
        self.assertEqual(await asyncio.gather(*receivers), [b"first", b"second"])

    @with_rig
    async def test_after_a_close_the_rest_is_delivered_and_then_all_fails(self, rig: Rig) -> None:
        client, server = await rig.pair()
        async with client:
            await client.send(b"last")
        self.assertEqual(await server.recv(), b"last")
        for side in (server, client):
            with self.assert_closed():
                await side.recv()
            with self.assert_closed():
                await side.send(b"late")
            self.assertFalse(side.is_open)
            await side.close()

    @with_rig
    async def test_a_broken_connection_is_no_end_of_the_messages(self, rig: Rig) -> None:
        client, server = await rig.pair()
        waiting = await started(client.recv())
        with self.assertRaises(KeyError):
            async with client:
                raise KeyError
        with self.assert_fails(errno.ECONNABORTED, kind=ConnectionAbortedError):
            await waiting
        await client.close()
        with self.assertRaises(ConnectionResetError):
            async for _ in server:
                self.fail("nothing was sent")
        for work in (server.send(b"late"), server.close()):
            with self.assertRaises(ConnectionResetError):
                await work

    @with_rig
    async def test_close_tells_of_messages_that_never_left(self, rig: Rig) -> None:
        client, _ = await rig.pair(max_queued_bytes=KIB, close_timeout=0.05)
        await client.send(bytes(STALLING_SIZE))
        waiting = await started(client.send(bytes(KIB)))
        with self.assert_fails(errno.ETIMEDOUT, "close_timeout", TimeoutError):
            await client.close()
        with self.assert_fails(errno.ETIMEDOUT, "close_timeout"):
            await waiting


if __name__ == "__main__":
    unittest.main()
