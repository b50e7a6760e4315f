"""Once an `await` has ended, in any way, its buffer is the caller's."""

import asyncio
import contextlib
import errno
import itertools
import unittest
from collections.abc import Callable, Coroutine
from typing import Any

import uvrdma
from python_rig import KIB, MIB, STALLING_SIZE, Rig, Test, is_held, join, scaled, started, turns, until, with_rig

Work = Coroutine[Any, Any, object]
Operation = Callable[[uvrdma.Endpoint, uvrdma.RemoteKey, bytearray], Work]

SMALL = 64 * KIB
LARGE = scaled(8 * MIB, 300 * KIB)
OPERATIONS: dict[str, Operation] = {
    "write": lambda peer, key, buffer: peer.write(key, buffer),
    "write_and_notify": lambda peer, key, buffer: peer.write_and_notify(key, buffer, b"notice"),
    "write_many": lambda peer, key, buffer: peer.write_many(key, buffer, [(0, 0, len(buffer))]),
    "read": lambda peer, key, buffer: peer.read(key, into=buffer),
    "read_many": lambda peer, key, buffer: peer.read_many(key, buffer, [(0, 0, len(buffer))]),
}


async def cancel(work: Work) -> None:
    (await started(work)).cancel()


async def close_midway(work: Work) -> None:
    work.send(None)
    work.close()


def reuse(buffer: bytearray) -> None:
    """It also resizes, which a buffer that is still held refuses."""
    buffer[:] = b"!" * (len(buffer) + 1)


async def rest_of(peer: uvrdma.Endpoint) -> list[bytes]:
    messages = []
    with contextlib.suppress(OSError):
        async for message in peer:
            messages.append(message)
    return messages


class BuffersTest(Test):
    @with_rig
    async def test_a_transfer_that_is_given_up_leaves_its_buffer_alone(self, rig: Rig) -> None:
        for name, size, give_up in itertools.product(OPERATIONS, (SMALL, LARGE), (cancel, close_midway)):
            with self.subTest(name, size=size, way=give_up.__name__):
                client, server = await rig.pair()
                memory = bytearray(b"r" * size)
                buffer = bytearray(b"l" * size)
                with rig.server_session.expose(memory, uvrdma.Access.read_write) as region:
                    await give_up(OPERATIONS[name](client, region.key(server), buffer))
                    reuse(buffer)
                    # An adapter works by itself, and may have finished in the one turn that `started` takes.
                    counters = client.counters()
                    has_finished = counters.bytes_read + counters.bytes_written == size
                    if size == SMALL or not has_finished:
                        self.assertEqual(client.is_open, size == SMALL)
                    if client.is_open:
                        await client.flush()
                        client.abort()
                    await rest_of(server)
                self.assertEqual((memory.count(b"!"), buffer.count(b"!")), (0, size + 1))

    @with_rig
    async def test_a_large_send_that_times_out_aborts_and_says_why(self, rig: Rig) -> None:
        client, server = await rig.pair()
        buffers = [bytearray(STALLING_SIZE) for _ in range(3)]
        bystander = await started(client.recv())
        with self.assertRaises(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.gather(*map(client.send, buffers)), 0.01)
        for buffer in buffers:
            reuse(buffer)
        self.assertFalse(any(b"!" in message for message in await rest_of(server)))
        for work in (bystander, client.send(b"next"), client.close()):
            with self.assert_fails(errno.ECONNABORTED, "cancelled while it used a buffer"):
                await work

    @with_rig
    async def test_allocated_memory_is_closed_to_the_peer_once_its_send_has_timed_out(self, rig: Rig) -> None:
        client, server = await rig.pair()
        memory = rig.client_session.allocate(STALLING_SIZE)
        with self.assertRaises(asyncio.TimeoutError):
            await asyncio.wait_for(client.send(memory), 0.2)
        memory[:] = b"!" * len(memory)
        self.assertFalse(client.is_open)
        self.assertFalse(any(b"!" in message for message in await rest_of(server)))

    @with_rig
    async def test_a_cancelled_send_stays_queued_with_the_bytes_that_it_was_given(self, rig: Rig) -> None:
        client, server = await rig.pair(max_queued_bytes=KIB)
        await client.send(bytes(STALLING_SIZE))
        buffer = bytearray(SMALL)
        await cancel(client.send(buffer))
        reuse(buffer)
        await cancel(client.send(bytes(LARGE)))
        for size in (STALLING_SIZE, SMALL, LARGE):
            self.assertTrue(await server.recv() == bytes(size))

    @with_rig
    async def test_what_lends_nothing_that_can_change_keeps_the_connection(self, rig: Rig) -> None:
        client, server = await rig.pair()
        region = rig.server_session.expose(bytearray(LARGE), uvrdma.Access.read_write)
        await cancel(client.read(region.key(server)))
        await cancel(client.write(region.key(server), b"w" * LARGE))
        self.assertTrue(await client.read(region.key(server)) == b"w" * LARGE)

    @with_rig
    async def test_small_batches_into_one_buffer_fill_only_their_segments(self, rig: Rig) -> None:
        client, server = await rig.pair()
        region = rig.server_session.expose(b"abcdef", uvrdma.Access.read)
        buffer = bytearray(b"......")
        await asyncio.gather(*(client.read_many(region.key(server), buffer, [(at, at, 2)]) for at in (0, 4)))
        self.assertEqual(buffer, b"ab..ef")

    @with_rig
    async def test_a_group_lets_go_of_a_cancelled_message(self, rig: Rig) -> None:
        group = await join(rig.client_session, max_queued_bytes=1)
        buffers = [bytearray(8) for _ in range(3)]
        sends = [asyncio.create_task(group.send(buffer)) for buffer in buffers]
        await turns(1)
        for send, buffer in zip(sends, buffers):
            send.cancel()
            reuse(buffer)
        await group.send(b"last")
        while (message := (await group.recv())[0]) != b"last":
            self.assertEqual(message, bytes(8))

    @with_rig
    async def test_a_caller_that_gives_up_does_not_make_the_handler_abort(self, rig: Rig) -> None:
        client, server = await rig.pair()
        third, slow_reader = await rig.pair()
        buffer = bytearray(STALLING_SIZE)
        cancels = []

        async def pass_on(call: uvrdma.Call) -> None:
            if call.method == 0:
                return
            try:
                await asyncio.gather(third.send(buffer))
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                cancels.append(is_held(buffer))
                raise

        uvrdma.Calls(server).serve(pass_on)
        calls = uvrdma.Calls(client)
        call = await started(calls.call(1))
        await until(lambda: is_held(buffer))
        call.cancel()
        await turns(2)
        await calls.call(0)  # it follows the cancel
        self.assertEqual(len(await slow_reader.recv()), STALLING_SIZE)
        await until(lambda: cancels)
        self.assertEqual((cancels, third.is_open), ([False], True))


if __name__ == "__main__":
    unittest.main()
