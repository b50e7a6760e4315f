"""The package is an ordinary citizen of asyncio."""

import asyncio
import contextvars
import errno
import os
import re
import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvrdma
from python_rig import (CLIENT, HOST, PATIENCE, Rig, Test, child, echo, first_line, join, python_command,
                        request_for, started, turns, until, with_rig)

TENANT = contextvars.ContextVar("tenant", default="nobody")
ABORTING_PROGRAM = Path(__file__).with_name("python_aborting_program.py")
LOOKUP_PROGRAM = Path(__file__).with_name("python_lookup_program.py")
NESTING_PROGRAM = Path(__file__).with_name("python_nesting_program.py")


def cancel_when_woken(task: "asyncio.Task[Any]", is_due: Callable[[], object]) -> None:
    """Cancels the task after the library has given it something, and before its next step."""
    loop = asyncio.get_running_loop()

    def look() -> None:  # it is always ahead of the task in the loop's queue
        if is_due():
            task.cancel()
        else:
            loop.call_soon(look)

    look()


class SchedulerTest(Test):
    def test_it_uses_no_private_name_of_asyncio(self) -> None:
        owners = (asyncio, asyncio.events, asyncio.tasks, asyncio.futures, asyncio.Future, asyncio.Task)
        # The package's own objects have a `_loop` too.
        private = {name for owner in owners for name in dir(owner) if re.match("_[a-z]", name)} - {"_loop"}
        self.assertLessEqual({"_callbacks", "_get_running_loop"}, private)
        package = Path(uvrdma.__file__).parent
        in_python = {name for file in package.rglob("*.py") for name in re.findall(r"\w+", file.read_text())}
        in_extension = next(package.glob("_native*.so")).read_bytes()
        self.assertEqual([name for name in private if name in in_python or f"\0{name}\0".encode() in in_extension], [])

    @with_rig
    async def test_a_task_resumes_behind_what_was_scheduled_before(self, rig: Rig) -> None:
        client, server = await rig.pair()
        events = []

        async def receive() -> None:
            events.append(await server.recv())

        receiving = await started(receive())
        await client.send(b"resumed")
        while server.counters().messages_received == 0:
            await asyncio.sleep(0)
        events.append(b"arrived")
        await receiving
        self.assertEqual(events, [b"arrived", b"resumed"])

    @with_rig
    async def test_a_receiver_that_is_cancelled_as_it_wakes_passes_the_message_on(self, rig: Rig) -> None:
        client, server = await rig.pair()
        first, second = [await started(server.recv()) for _ in range(2)]
        cancel_when_woken(first, lambda: server.counters().messages_received)
        await client.send(b"only")
        self.assertEqual(await second, b"only")
        self.assertTrue(first.cancelled())

    @with_rig
    async def test_a_receiver_that_is_closed_swallows_no_turn(self, rig: Rig) -> None:
        client, server = await rig.pair()
        group = await join(rig.client_session)
        ends: list[tuple[Any, Any]] = [(server, client), (group, group)]
        for receiver, sender in ends:
            closed = receiver.recv()
            closed.send(None)
            waiting: asyncio.Task[object] = await started(receiver.recv())
            closed.close()
            await sender.send(b"only")
            self.assertIn("only", str(await waiting))

    @with_rig
    async def test_a_connect_that_is_cancelled_as_it_wakes_leaves_no_connection(self, rig: Rig) -> None:
        connecting = await started(rig.connect(rig.listen(echo)))
        cancel_when_woken(connecting, rig.client_session.endpoints)
        await asyncio.wait([connecting])
        self.assertTrue(connecting.cancelled())
        await until(lambda: not rig.client_session.endpoints())

    def test_a_loop_may_be_nested(self) -> None:
        with child(sys.executable, "-B", NESTING_PROGRAM, TEST_LOOP="asyncio") as program:  # uvloop cannot nest
            self.assertEqual(first_line(program), "[b'outer', b'inner', b'handler']")

    def test_a_lookup_waits_without_the_gil(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            os.mkfifo(f"{folder}/fifo")
            with child(*python_command(LOOKUP_PROGRAM), RESOLV_HOST_CONF=f"{folder}/fifo") as program:
                self.assertEqual(program.communicate(timeout=PATIENCE), ("another thread has run\n", ""))

    def test_an_abort_at_any_moment_leaves_no_task_hanging(self) -> None:
        for way in ("session-at-each-line", "endpoint-at-each-line", "signal-in-sleep"):
            with self.subTest(way), child(*python_command(ABORTING_PROGRAM, way)) as program:
                output, errors = program.communicate(timeout=5 * PATIENCE)
                self.assertEqual((program.returncode, errors), (0, ""), errors)
                self.assertGreater(int(output), 0 if way == "signal-in-sleep" else 20)


class ContextTest(Test):
    @with_rig
    async def test_each_handler_gets_its_own_copy_of_the_variables_of_its_call(self, rig: Rig) -> None:
        seen = []

        def note(place: str) -> None:
            seen.append((place, TENANT.get()))
            TENANT.set("spoilt")

        def decide(request: uvrdma.Request) -> None:
            note("on_request")
            request.accept()

        async def answer(_: uvrdma.Call) -> None:
            note("serve")

        async def serve(peer: uvrdma.Endpoint) -> None:
            note("listen")
            TENANT.set("green")
            uvrdma.Calls(peer).serve(answer)
            TENANT.set("spoilt")
            await peer.wait_closed()

        async def call_twice(server: uvrdma.Endpoint) -> None:
            note("keep_connected")
            calls = uvrdma.Calls(server)
            TENANT.set("yellow")
            await calls.call(1)
            await calls.call(1, on_settled=lambda: note("on_settled"))
            await turns(2)

        TENANT.set("red")
        listener = rig.listen(serve, on_request=decide)
        TENANT.set("blue")
        with rig.client_session.keep_connected(listener.address, call_twice, transport=request_for(CLIENT)):
            TENANT.set("spoilt")
            await until(lambda: len(seen) >= 12)
        one_client = [("on_request", "red"), ("listen", "red"), ("keep_connected", "blue"), ("serve", "green"),
                      ("serve", "green"), ("on_settled", "yellow")]
        self.assertCountEqual(seen[:12], 2 * one_client)


class RequestsTest(Test):
    @with_rig
    async def test_a_coroutine_decides_before_there_is_a_connection(self, rig: Rig) -> None:
        addresses = []

        async def decide(request: uvrdma.Request) -> None:
            addresses.append(request.peer_address)
            await turns(3)
            self.assertRaises(OSError, request.accept, bytes(100))
            if request.private_data == b"friend":
                request.accept(b"welcome")
            request.reject(b"\x1b[2Jstranger")

        for secret in (None, b"sixteen bytes or more"):
            rig = Rig(secret=secret)
            self.addCleanup(rig.abort)
            listener = rig.listen(echo, on_request=decide)
            with self.assert_fails(errno.ECONNREFUSED, r"^[ -~]*stranger[ -~]*$", ConnectionRefusedError):
                await rig.connect(listener)
            self.assertEqual(rig.server_session.counters().connections_accepted, 0)
            client = await rig.connect(listener, private_data=b"friend")
            self.assertEqual((client.private_data, addresses[-1].rpartition(":")[0]), (b"welcome", HOST))
            await client.send(b"served")
            self.assertEqual(await client.recv(), b"served")

    @with_rig
    async def test_a_client_is_rejected_unless_it_is_accepted(self, rig: Rig) -> None:
        deciders: list[tuple[Callable[[uvrdma.Request], object], type[Exception]]] = [
            (lambda _: True, RuntimeError), (lambda _: False, RuntimeError), (lambda _: 1 // 0, ZeroDivisionError),
        ]
        for decide, kind in deciders:
            with self.assertRaises(ConnectionRefusedError):
                await rig.connect(rig.listen(echo, on_request=decide))
            self.assertIsInstance(self.reports.pop()["exception"], kind)
        self.assertRaisesRegex(TypeError, "on_request must be callable", rig.listen, echo, on_request=True)

    @with_rig
    async def test_decisions_that_outlast_their_clients_are_limited_in_number_and_time(self, rig: Rig) -> None:
        running: list[asyncio.Task[Any] | None] = []

        async def dither(_: uvrdma.Request) -> None:
            running.append(asyncio.current_task())
            await asyncio.Event().wait()

        listener = rig.listen(echo, on_request=dither, timeout=0.05)
        with self.assertRaises(OSError):
            await rig.connect(listener)
        await until(lambda: all(task and task.cancelled() for task in running))

        running.clear()
        listener = rig.listen(echo, on_request=dither, max_handshakes=1, timeout=PATIENCE)
        leaving = await started(rig.connect(listener))
        await until(lambda: running)
        leaving.cancel()
        with self.assert_fails(errno.ECONNREFUSED, "too many requests"):
            await rig.connect(listener)
        self.assertEqual(len(running), 1)


if __name__ == "__main__":
    unittest.main()
