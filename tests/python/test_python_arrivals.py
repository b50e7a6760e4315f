"""Every whole message reaches a program that receives, however slow it is and however the sender ends."""

import asyncio
import errno
import itertools
import signal
import unittest
from pathlib import Path
from typing import Any

import uvrdma
from python_rig import (KIB, MIB, STALLING_SIZE, Rig, Test, child, deliver_and_leave, pattern, python_command, started,
                        until, with_rig)

PROGRAM = Path(__file__).with_name("python_losing_program.py")
# More than an endpoint reads ahead, so that some wait in the library.
MESSAGES = [pattern(KIB, number) for number in range(80)]


class ArrivalsTest(Test):
    async def check_rest(self, peer: uvrdma.Endpoint) -> None:
        await until(lambda: not peer.is_open)
        await asyncio.sleep(0.03)  # past the close_timeout
        received = []
        with self.assertRaises(ConnectionResetError):
            async for message in peer:
                received.append(message)
        self.assertEqual(len(received), len(MESSAGES) - 1)
        self.assertTrue(received == MESSAGES[1:])

    @with_rig
    async def test_the_sender_aborts(self, rig: Rig) -> None:
        client, server = await rig.pair(close_timeout=0.01)
        for message in MESSAGES:
            await client.send(message)
        await server.recv()
        await client.flush()
        client.abort()
        await self.check_rest(server)

    @with_rig
    async def test_the_sender_is_killed(self, rig: Rig) -> None:
        checked = asyncio.Event()

        async def receive(peer: uvrdma.Endpoint) -> None:
            try:
                await peer.recv()
                await self.check_rest(peer)
            finally:
                checked.set()

        listener = rig.listen(receive, close_timeout=0.01)
        with child(*python_command(PROGRAM, "send-and-die", listener.address, len(MESSAGES))) as sender:
            await checked.wait()
            self.assertEqual(sender.wait(), -signal.SIGKILL)

    @with_rig
    async def test_the_first_recv_comes_after_the_failure(self, rig: Rig) -> None:
        client, server = await rig.pair()
        await client.send(b"last words")
        await client.flush()
        client.abort()
        await until(lambda: not server.is_open)
        self.assertEqual(await server.recv(), b"last words")
        with self.assertRaises(ConnectionResetError):
            await server.recv()

    @with_rig
    async def test_a_program_that_has_only_sent_hears_of_a_failure(self, rig: Rig) -> None:
        with self.assertLogs("uvrdma", "WARNING") as log:
            client, server = await rig.pair(close_timeout=0.01)
            await asyncio.gather(server.send(bytearray(100 * KIB)), client.recv())
            await client.send(b"never received")
            await client.flush()
            client.abort()
            with self.assertRaises(ConnectionResetError):
                await server.wait_closed()
        self.assertIn("close_timeout", log.output[0])

    @with_rig
    async def test_plain_messages_wait_up_to_the_receive_budget(self, _: Rig) -> None:
        rig = Rig(receive_budget=MIB)
        self.addCleanup(rig.abort)
        options: dict[str, Any] = {"protocol": uvrdma.Protocol.plain, "receive_size": 16 * KIB}
        client, server = await rig.pair(**options)
        region = rig.server_session.expose(b"x", uvrdma.Access.read)
        key = region.key(server)

        async def send(count: int) -> None:
            for _ in range(count):
                await client.send(bytes(16 * KIB))
                await client.read(key)  # an adapter's receive buffers are never overrun at this pace

        for _round in range(2):
            await send(50)
            for _number in range(50):
                await server.recv()
        with self.assertRaises(OSError):
            await send(200)
        with self.assert_fails(errno.ENOBUFS):
            async for _message in server:
                pass


class AnswersTest(Test):
    """The end of a connection is told after the messages that came before it."""

    @with_rig
    async def test_a_loop_that_answers_gets_every_message(self, rig: Rig) -> None:
        # The endpoint's read-ahead holds all of a few messages. Of many, the rest waits in the library.
        lists = {"few": [b"a", b"b", b"c"], "many": MESSAGES}
        for name, is_graceful, answer in itertools.product(lists, (True, False), (b"ok", bytearray(100 * KIB))):
            with self.subTest(name, is_graceful=is_graceful, size=len(answer)):
                server = await deliver_and_leave(rig, lists[name], is_graceful)
                received = []
                with self.assertRaises(ConnectionError):
                    async for message in server:
                        received.append(message)
                        await server.send(answer)
                self.assertEqual(len(received), len(lists[name]))

    @with_rig
    async def test_an_answer_that_is_under_way_at_the_end_is_dropped(self, rig: Rig) -> None:
        client, server = await rig.pair()
        await client.send(b"first")
        await client.send(b"second")
        await client.flush()
        await server.recv()
        answering = await started(server.send(bytearray(STALLING_SIZE)))
        client.abort()
        await answering
        self.assertEqual(await server.recv(), b"second")

    @with_rig
    async def test_only_the_first_sends_after_a_message_are_dropped(self, rig: Rig) -> None:
        client, server = await rig.pair()
        for message in MESSAGES:
            await client.send(message)
        await server.recv()
        await client.flush()
        for _ in range(10):
            await server.send(b"arrives")
        client.abort()
        await until(lambda: not server.is_open)
        for count in (6, 16):
            for _ in range(count):
                await server.send(b"dropped")
            with self.assertRaises(ConnectionError):
                await server.send(b"one too many")
            await server.recv()

    @with_rig
    async def test_a_program_that_has_received_nothing_hears_at_once(self, rig: Rig) -> None:
        server = await deliver_and_leave(rig, MESSAGES)
        with self.assert_closed():
            await server.send(b"news")

    @with_rig
    async def test_a_send_still_fails_by_its_own_fault_and_after_the_programs_own_end(self, rig: Rig) -> None:
        for way in ("too large", "close", "abort", "close the session"):
            with self.subTest(way):
                server = await deliver_and_leave(rig, [b"a", b"b"], max_message_size=KIB)
                await server.recv()
                await server.wait_closed()
                if way == "close":
                    await server.close()
                elif way == "abort":
                    server.abort()
                elif way == "close the session":
                    await rig.server_session.close()
                with self.assertRaises(OSError):
                    await server.send(bytes(2 * KIB if way == "too large" else 1))


class CancelledTransferTest(Test):
    """The abort that takes a large buffer back costs no message that has arrived."""

    async def cancel_with_messages_unread(self, rig: Rig) -> uvrdma.Endpoint:
        client, server = await rig.pair()
        for message in MESSAGES:
            await server.send(message)
        await client.recv()
        await server.flush()
        (await started(client.send(bytearray(STALLING_SIZE)))).cancel()
        return client

    @with_rig
    async def test_every_message_comes_and_then_the_cause(self, rig: Rig) -> None:
        client = await self.cancel_with_messages_unread(rig)
        for work in (client.send(b"next"), client.flush(), client.wait_closed()):
            with self.assert_fails(errno.ECONNABORTED, "cancelled while it used a buffer"):
                await work
        for message in MESSAGES[1:]:
            self.assertTrue(await client.recv() == message)
        with self.assert_fails(errno.ECONNABORTED, "cancelled while it used a buffer"):
            await client.recv()

    @with_rig
    async def test_a_program_that_leaves_them_unread_can_end_in_any_way(self, rig: Rig) -> None:
        client = await self.cancel_with_messages_unread(rig)
        with self.assert_fails(errno.ECONNABORTED, "cancelled while it used a buffer"):
            await client.close()
        (await self.cancel_with_messages_unread(rig)).abort()
        await until(lambda: not rig.client_session.endpoints())
        await self.cancel_with_messages_unread(rig)
        await rig.client_session.close()

    @with_rig
    async def test_calls_end_with_the_cause(self, rig: Rig) -> None:
        client, server = await rig.pair()
        region = rig.server_session.expose(bytes(MIB), uvrdma.Access.read)
        calls = uvrdma.Calls(client)
        call = await started(calls.call(1))
        while client.is_open:  # an adapter can finish a read before its cancel
            (await started(client.read(region.key(server), into=bytearray(MIB)))).cancel()
            await asyncio.sleep(0)
        for work in (call, calls.wait_closed()):
            with self.assert_fails(errno.ECONNABORTED, "cancelled while it used a buffer"):
                await work
        await until(lambda: not rig.client_session.endpoints())


if __name__ == "__main__":
    unittest.main()
