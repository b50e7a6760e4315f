"""An operation is queued when it is called, and a sender then waits for room."""

import asyncio
import gc
import itertools
import unittest

import uvrdma
from python_rig import (HAS_ATOMICS, KIB, MIB, STALLING_SIZE, Rig, Test, is_held, pattern, request_message, scaled,
                        started, turns, until, with_rig)


class OrderTest(Test):
    @with_rig
    async def test_operations_start_in_the_order_of_their_calls_and_not_of_their_awaits(self, rig: Rig) -> None:
        client, server = await rig.pair(max_queued_bytes=KIB)
        region = rig.server_session.expose(bytearray(8), uvrdma.Access.read_write)
        key = region.key(server)
        works = [client.send(b"first"), client.write_many(key, b"a", [(0, 0, 1)]), client.send(b"second"),
                 client.write_and_notify(key, b"b", b"third"), client.write(key, b"c"), client.read(key)]
        self.assertEqual((await asyncio.gather(*reversed(works)))[0], b"c" + bytes(7))
        self.assertEqual([await server.recv() for _ in range(3)], [b"first", b"second", b"third"])
        if HAS_ATOMICS:
            adding = asyncio.create_task(client.fetch_add(key, 1))
            self.assertEqual(await client.compare_swap(key, 0, 0), await adding + 1)

    @with_rig
    async def test_a_call_and_its_answer_follow_writes_whose_tasks_have_not_begun(self, rig: Rig) -> None:
        client, server = await rig.pair(max_queued_bytes=KIB)
        size = scaled(4 * MIB, 200 * KIB)
        near, far = bytearray(size), bytearray(size)
        near_region = rig.client_session.expose(near, uvrdma.Access.write)
        far_region = rig.server_session.expose(far, uvrdma.Access.write)
        writes = []

        async def write_back(_: uvrdma.Call) -> None:
            writes.append(asyncio.create_task(server.write(near_region.key(client), bytes(far))))

        uvrdma.Calls(server).serve(write_back)
        calls = uvrdma.Calls(client)
        writes.append(asyncio.create_task(client.write(far_region.key(server), pattern(size))))
        await calls.call(1)
        self.assertTrue(near == pattern(size))
        await asyncio.gather(*writes)

    @with_rig
    async def test_an_outcome_waits_for_a_late_await(self, rig: Rig) -> None:
        client, server = await rig.pair(max_message_size=10)
        region = rig.server_session.expose(b"data", uvrdma.Access.read)
        too_large, read = client.send(bytes(11)), client.read(region.key(server))
        no_buffer = client.send("text")  # type: ignore[arg-type]
        await client.read(region.key(server))
        self.assertEqual(await read, b"data")
        for work, kind in ((too_large, OSError), (no_buffer, TypeError)):
            with self.assertRaises(kind):
                await work

    @with_rig
    async def test_a_failure_that_is_never_awaited_is_reported(self, rig: Rig) -> None:
        client, _ = await rig.pair(max_message_size=10)
        _unawaited = client.send(bytes(11))
        await client.flush()
        del _unawaited
        gc.collect()
        self.assertIn("max_message_size", str(self.reports.pop()["exception"]))

    @with_rig
    async def test_a_task_that_is_cancelled_before_it_begins_gives_its_buffer_back(self, rig: Rig) -> None:
        client, _ = await rig.pair()
        buffer = bytearray(STALLING_SIZE)
        sending = asyncio.create_task(client.send(buffer))
        sending.cancel()
        await asyncio.wait([sending])
        self.assertEqual((sending.cancelled(), is_held(buffer), client.is_open), (True, False, False))

    @with_rig
    async def test_another_thread_can_hand_an_operation_to_the_loop(self, rig: Rig) -> None:
        client, server = await rig.pair()
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(lambda: asyncio.run_coroutine_threadsafe(client.send(b"handed over"), loop).result())
        self.assertEqual(await server.recv(), b"handed over")


class RoomTest(Test):
    @with_rig
    async def test_a_loop_is_held_back_within_the_limit_if_the_peer_does_not_read(self, rig: Rig) -> None:
        limit = MIB
        for size, notifies in ((4 * KIB, False), (200 * KIB, False), (200 * KIB, True)):
            with self.subTest(size=size, notifies=notifies):
                client, server = await rig.pair(max_queued_bytes=limit)
                region = rig.server_session.expose(bytearray(1), uvrdma.Access.write)
                key = region.key(server)
                count = 2 * STALLING_SIZE // size
                queued = []

                async def flood() -> None:
                    for _ in range(count):
                        message = bytes(size)
                        await (client.write_and_notify(key, b"x", message) if notifies else client.send(message))
                        queued.append(client.queued_bytes)

                flooding = await started(flood())
                await until(lambda: client.counters().credit_stalls and client.queued_bytes > limit // 2)
                await turns(200)
                self.assertFalse(flooding.done())
                for _ in range(count):
                    await server.recv()
                await flooding
                self.assertLessEqual(max(queued), limit)

    @with_rig
    async def test_reads_that_keep_the_queue_full_do_not_starve_a_send(self, rig: Rig) -> None:
        client, server = await rig.pair(max_queued_bytes=1)
        region = rig.server_session.expose(bytes(256 * KIB), uvrdma.Access.read)
        is_done = False

        async def keep_reading() -> None:
            while not is_done:
                await client.read(region.key(server))

        readers = [await started(keep_reading()) for _ in range(8)]
        for _ in range(10):
            await client.send(b"x")
        is_done = True
        await asyncio.gather(*readers)

    @with_rig
    async def test_each_graceful_close_sends_what_still_waits_for_room(self, _: Rig) -> None:
        for way in ("endpoint", "block", "session"):
            with self.subTest(way):
                rig = Rig()
                self.addCleanup(rig.abort)
                client, server = await rig.pair(max_queued_bytes=KIB)
                messages = [pattern(STALLING_SIZE), b"small", pattern(100 * KIB), bytes(100 * KIB)]
                sends = asyncio.gather(*map(client.send, messages[:-1]), client.send(bytearray(messages[-1])))

                async def leave_block() -> None:
                    async with client:
                        pass

                close = {"endpoint": client.close, "block": leave_block, "session": rig.client_session.close}[way]
                closing = await started(close())
                self.assertTrue([message async for message in server] == messages)
                await asyncio.gather(sends, closing)


class ExchangeTest(Test):
    @with_rig
    async def test_two_new_peers_can_both_send_before_they_receive(self, rig: Rig) -> None:
        async def exchange(peer: uvrdma.Endpoint, message: bytes | bytearray) -> bool:
            await peer.send(message)
            return await peer.recv() == message

        for kind, size in itertools.product((bytes, bytearray), (64 * KIB, 64 * KIB + 1, STALLING_SIZE)):
            with self.subTest(kind=kind, size=size):
                peers = await rig.pair(max_queued_bytes=KIB)
                results = await asyncio.gather(*(exchange(peer, kind(pattern(size))) for peer in peers))
                self.assertEqual(results, [True, True])

    @with_rig
    async def test_what_arrives_after_a_send_is_left_for_calls(self, rig: Rig) -> None:
        client, server = await rig.pair()
        receiving = await started(server.recv())
        await client.send(bytearray(STALLING_SIZE))
        await receiving
        await server.send(request_message(0, b"early"))
        await server.flush()

        async def repeat(call: uvrdma.Call) -> bytes:
            return call.request

        uvrdma.Calls(client).serve(repeat)
        self.assertTrue((await server.recv()).startswith(b"early"))


if __name__ == "__main__":
    unittest.main()
