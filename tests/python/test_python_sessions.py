"""Sessions, listeners and their handlers, and how they live on an event loop."""

import asyncio
import concurrent.futures
import contextvars
import errno
import resource
import socket
import unittest

import uvrdma
from python_rig import HOST, KIB, STALLING_SIZE, Rig, Test, echo, is_held, scaled, started, until, with_rig


async def set_up() -> tuple[Rig, uvrdma.Endpoint, uvrdma.Endpoint]:
    rig = Rig()
    return rig, *await rig.pair()


class ListeningTest(Test):
    @with_rig
    async def test_each_client_has_a_handler_of_its_own(self, rig: Rig) -> None:
        listener = rig.listen(echo)
        self.assertEqual(listener.address, f"{HOST}:{listener.port}")
        clients = [await rig.connect(listener) for _ in range(scaled(20, 4))]
        for client in reversed(clients):
            await client.send(client.local_address.encode())
            self.assertEqual(await client.recv(), client.local_address.encode())
        self.assertEqual(rig.client_session.endpoints(), clients)
        self.assertEqual(rig.server_session.counters().connections_accepted, len(clients))
        await clients.pop().close()
        self.assertEqual(set(rig.client_session.endpoints()), set(clients))

    @with_rig
    async def test_a_closed_listener_refuses_and_its_endpoints_go_on(self, rig: Rig) -> None:
        with rig.listen(echo) as listener:
            client = await rig.connect(listener)
            await client.send(b"served")
            await client.recv()
            with self.assert_fails(errno.EADDRINUSE):
                rig.client_session.listen(listener.address, echo)
        with self.assert_fails(errno.ECONNREFUSED, kind=ConnectionRefusedError):
            await rig.connect(listener)
        await client.send(b"still")
        self.assertEqual(await client.recv(), b"still")

    @with_rig
    async def test_a_handler_that_returns_closes_its_endpoint(self, rig: Rig) -> None:
        client = await rig.connect(rig.listen(lambda peer: peer.send(b"bye")))
        self.assertEqual([message async for message in client], [b"bye"])

    @with_rig
    async def test_a_handler_that_raises_is_reported_and_its_endpoint_aborted(self, rig: Rig) -> None:
        async def fail(peer: uvrdma.Endpoint) -> None:
            raise KeyError(await peer.recv())

        client = await rig.connect(rig.listen(fail))
        await client.send(b"cause")
        with self.assertRaises(ConnectionResetError):
            await client.recv()
        self.assertEqual(self.reports.pop()["exception"].args, (b"cause",))

    @with_rig
    async def test_a_connection_that_breaks_under_a_handler_is_only_logged(self, rig: Rig) -> None:
        client = await rig.connect(rig.listen(echo))
        await client.send(b"served")
        await client.recv()
        with self.assertLogs("uvrdma", "WARNING") as log:
            client.abort()
            await until(lambda: log.records)
        self.assertIn("connection with", log.output[0])

    @with_rig
    async def test_a_failed_handshake_is_logged(self, rig: Rig) -> None:
        listener = rig.server_session.listen(f"{HOST}:0", echo, transport=uvrdma.Transport.software)
        with self.assertLogs("uvrdma", "WARNING") as log, socket.create_connection((HOST, listener.port)) as stranger:
            stranger.sendall(b"GET /%s HTTP/1.1\r\nHost: example\r\n\r\n")
            await until(lambda: log.records)
        self.assertIn(HOST, log.output[0])

    @with_rig
    async def test_a_connect_times_out_by_the_librarys_timer(self, rig: Rig) -> None:
        with socket.create_server((HOST, 0)) as silent:
            with self.assert_fails(errno.ETIMEDOUT, kind=TimeoutError):
                address = f"{HOST}:{silent.getsockname()[1]}"
                await rig.client_session.connect(address, transport=uvrdma.Transport.software, timeout=0.03)

    @with_rig
    async def test_a_bad_address_or_handler_is_named(self, rig: Rig) -> None:
        with self.assert_fails(errno.EINVAL, "no port"):
            await rig.client_session.connect("no port")
        self.assertRaisesRegex(TypeError, "address must be a str", rig.server_session.listen, (HOST, 0), echo)
        self.assertRaisesRegex(TypeError, "handler must be callable", rig.server_session.listen, f"{HOST}:0", None)


class ClosingTest(Test):
    @with_rig
    async def test_close_sends_what_is_queued_and_then_refuses_everything(self, rig: Rig) -> None:
        client, server = await rig.pair()
        memory = bytearray(8)
        async with rig.client_session as session:
            region = session.expose(memory, uvrdma.Access.read)
            receiving = await started(server.recv())
            await client.send(bytes(STALLING_SIZE))
        self.assertEqual(len(await receiving), STALLING_SIZE)
        self.assertFalse(is_held(memory))
        for work in (client.send(b""), client.recv(), client.flush(), session.connect(client.peer_address)):
            with self.assert_closed():
                await work
        for call in (lambda: region.key(client), lambda: session.listen(f"{HOST}:0", echo), session.counters):
            with self.assert_closed():
                call()
        self.assertEqual(session.endpoints(), [])
        await session.close()

    @with_rig
    async def test_close_logs_what_it_could_not_send(self, rig: Rig) -> None:
        client, _ = await rig.pair(close_timeout=0.05)
        await client.send(bytes(STALLING_SIZE))
        with self.assertLogs("uvrdma", "WARNING") as log:
            await rig.client_session.close()
        self.assertIn("close timed out", log.output[0])

    @with_rig
    async def test_close_cancels_handlers_and_may_come_from_one(self, rig: Rig) -> None:
        events = []

        async def sleep_or_close(peer: uvrdma.Endpoint) -> None:
            order = await peer.recv()
            events.append(order)
            try:
                await (rig.server_session.close() if order == b"close" else asyncio.Event().wait())
            finally:
                events.append(order + b" has ended")

        listener = rig.listen(sleep_or_close)
        for order in (b"sleep", b"close"):
            await (await rig.connect(listener)).send(order)
            await until(lambda: order in events)
        await until(lambda: len(events) == 4)
        self.assertEqual(events[2:], [b"sleep has ended", b"close has ended"])

    @with_rig
    async def test_an_exception_aborts_without_waiting_for_a_stalled_peer(self, rig: Rig) -> None:
        client, _ = await rig.pair(max_queued_bytes=KIB, close_timeout=float("inf"))
        buffer = bytearray(STALLING_SIZE)
        waits = [await started(work) for work in (client.send(buffer), client.send(buffer), client.recv())]
        with self.assertRaises(KeyError):
            async with rig.client_session:
                raise KeyError
        self.assertFalse(is_held(buffer))
        for wait in waits:
            with self.assertRaises(ConnectionAbortedError):
                await wait


class LoopTest(Test):
    def test_a_session_needs_a_running_loop(self) -> None:
        self.assertRaisesRegex(RuntimeError, "no running event loop", uvrdma.Session)

    @with_rig
    async def test_another_thread_gets_an_error(self, rig: Rig) -> None:
        client, _ = await rig.pair()
        for call in (client.abort, rig.client_session.counters, lambda: asyncio.run(client.send(b"x"))):
            with self.assertRaisesRegex(RuntimeError, "thread of its session"):
                await asyncio.to_thread(call)
        self.assertTrue(client.is_open)

    def test_a_loop_that_moves_to_another_thread_aborts_its_sessions(self) -> None:
        loop = asyncio.new_event_loop()
        self.addCleanup(loop.close)
        loop.set_exception_handler(self.note_report)
        rig, client, server = loop.run_until_complete(set_up())
        waiting = loop.run_until_complete(started(server.recv()))
        client.abort()
        server.abort()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            self.assertRaises(ConnectionAbortedError, pool.submit(lambda: loop.run_until_complete(waiting)).result)
        self.assertIn("moved to another thread", str(self.reports[0]["exception"]))
        self.assertEqual(rig.server_session.endpoints(), [])

    def test_another_loop_gets_an_error_and_the_own_one_can_go_on(self) -> None:
        loop = asyncio.new_event_loop()
        self.addCleanup(loop.close)
        rig, client, server = loop.run_until_complete(set_up())
        self.assertRaisesRegex(RuntimeError, "another event loop", asyncio.run, client.send(b"stray"))
        self.assertRaisesRegex(RuntimeError, "another event loop", asyncio.run, server.recv())

        async def listen() -> None:
            rig.listen(echo)

        self.assertRaisesRegex(RuntimeError, "another event loop", asyncio.run, listen())
        loop.run_until_complete(client.send(b"own"))
        self.assertEqual(loop.run_until_complete(server.recv()), b"own")
        loop.run_until_complete(rig.server_session.close())
        loop.run_until_complete(rig.client_session.close())

    @with_rig
    async def test_a_resumed_task_keeps_its_identity_and_context(self, rig: Rig) -> None:
        client = await rig.connect(rig.listen(echo))
        variable: contextvars.ContextVar[int] = contextvars.ContextVar("variable")
        variable.set(7)
        task = asyncio.current_task()
        await client.send(b"x")
        await client.recv()
        self.assertEqual((variable.get(), asyncio.current_task()), (7, task))

    @with_rig
    async def test_endless_traffic_leaves_the_loop_to_others(self, rig: Rig) -> None:
        listener = rig.listen(echo)
        client = await rig.server_session.connect(listener.address, transport=(await rig.connect(listener)).transport)

        async def play() -> None:
            while True:
                await client.send(b"ball")
                await client.recv()

        playing = await started(play())
        await until(lambda: client.counters().messages_received > 100)
        playing.cancel()

    @with_rig
    async def test_the_loop_sleeps_except_for_the_time_of_busy_poll(self, _: Rig) -> None:
        async def has_slept() -> bool:
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            await asyncio.sleep(0.02)
            return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw > before

        for busy_poll, must_sleep in ((0, True), (0.00001, True), (0.01, True), (1000, False)):
            rig = Rig(busy_poll=busy_poll)
            client = await rig.connect(rig.listen(echo))
            await client.send(b"x")
            self.assertEqual(await client.recv(), b"x")
            while await has_slept() != must_sleep:
                pass  # the test's deadline ends this
            rig.abort()


if __name__ == "__main__":
    unittest.main()
