"""uvrdma.blocking: threads, timeouts and handlers."""

import asyncio
import contextlib
import contextvars
import errno
import functools
import gc
import inspect
import itertools
import queue
import signal
import socket
import threading
import time
import unittest
import weakref
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy
import uvrdma
from python_rig import (CLIENT, GROUP, HAS_ATOMICS, HOST, KIB, PATIENCE, STALLING_SIZE, BlockingTest, count_descriptors,
                        in_thread, is_held, pattern, request_for, scaled, wait_until)
from uvrdma import Access, blocking
from uvrdma.blocking import _errand, _handler_threads


def echo(peer: blocking.Endpoint) -> None:
    for message in peer:
        peer.send(message)


def allow_ctrl_c(test: unittest.TestCase) -> None:
    """The tests may have been started without it."""
    test.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))


class SurfaceTest(unittest.TestCase):
    def test_it_has_all_that_asyncio_has_with_a_timeout_and_a_docstring(self) -> None:
        for class_name in blocking.__all__:
            own, original = getattr(blocking, class_name), getattr(uvrdma, class_name)
            public = [name for name in dir(own) if not name.startswith("_")]
            self.assertLessEqual({name for name in dir(original) if not name.startswith("_")}, set(public))
            for name in public:
                member = getattr(own, name)
                self.assertTrue(member.__doc__, name)
                self.assertTrue(isinstance(member, property) or "timeout" in inspect.signature(member).parameters, name)


class ThreadsTest(BlockingTest):
    def test_eight_threads_share_a_session_and_its_endpoints(self) -> None:
        rounds = scaled(40, 3)
        size = 80 * KIB
        memory = bytearray(8 * size + 8)
        region = self.server_session.expose(memory, Access.read_write)
        shared, owner = self.pair()
        key = region.key(owner)
        caller, callee = self.pair()
        blocking.Calls(callee).serve(lambda call: call.request[::-1])
        calls = blocking.Calls(caller)
        listener = self.listen(echo)

        def work(number: int) -> list[bytes]:
            own_key = key.slice(8 + number * size, size)
            received = []
            with self.connect(listener) as own:
                for turn in range(rounds):
                    data = pattern(size, seed=number * rounds + turn)
                    copy = bytearray(size)
                    own.send(bytearray(data))
                    shared.write(own_key, bytearray(data))
                    shared.read(own_key, into=copy)
                    shared.send(b"%d %d" % (number, turn))
                    self.assertTrue(own.recv() == copy == data and calls.call(1, data[:99]) == data[98::-1])
                    received.append(owner.recv())
                    if HAS_ATOMICS:
                        shared.fetch_add(key, 1)
            return received

        workers = [in_thread(functools.partial(work, number)) for number in range(8)]
        received = [message for worker in workers for message in worker.result(2 * PATIENCE)]
        self.assertCountEqual(received, [b"%d %d" % pair for pair in itertools.product(range(8), range(rounds))])
        self.assertEqual(numpy.frombuffer(memory, numpy.uint64)[0], 8 * rounds * HAS_ATOMICS)

    def test_a_session_that_polls_without_end_still_hears_its_callers(self) -> None:
        self.client_session = self.open_session(busy_poll=float("inf"))
        client = self.connect(self.listen(echo))
        client.send(b"ball")
        self.assertEqual(client.recv(timeout=PATIENCE), b"ball")
        self.assertRaises(TimeoutError, client.recv, timeout=0.01)
        self.client_session.close(timeout=PATIENCE)

    def test_the_other_operations(self) -> None:
        client, server = self.pair()
        memory = self.server_session.allocate(16)
        with self.server_session.expose(memory, Access.read_write) as region:
            key = region.key(server)
            client.write_many(key, b"ab", [(0, 9, 1), (1, 8, 1)])
            client.write_and_notify(key.slice(10, 1), b"c", b"notice")
            self.assertEqual((server.recv(), bytes(memory[8:11])), (b"notice", b"bac"))
            copy = bytearray(2)
            client.read_many(key, copy, [(0, 9, 2)])
            self.assertEqual((copy, client.read(key.slice(8, 1))), (b"ac", b"b"))
            if HAS_ATOMICS:
                self.assertEqual([client.compare_swap(key, 0, 5), client.fetch_add(key, -1)], [0, 5])
        client.flush()
        self.assertEqual((client.counters().messages_sent, client.queued_bytes), (1, 0))
        self.assertEqual(self.client_session.endpoints(), [client])
        with self.client_session.join(GROUP, network_interface=HOST) as group:
            group.send(b"to all")
            self.assertEqual(next(group)[0], b"to all")
        self.assertEqual((group.is_open, list(group)), (False, []))

    def test_the_end_of_a_session_releases_every_thread_and_descriptor(self) -> None:
        listener = self.listen(echo)
        self.connect(listener).close()  # so that the server has all that it keeps
        for way, kind in (("close", uvrdma.ClosedError), ("abort", ConnectionAbortedError)):
            wait_until(lambda: not self.server_session.endpoints())
            descriptors = count_descriptors()
            self.client_session = session = self.open_session()
            client = self.connect(listener)
            buffer = bytearray(8)
            region = session.expose(buffer, Access.read)
            waits = [in_thread(client.recv) for _ in range(4)]
            client.flush()
            for ending in [in_thread(getattr(session, way)) for _ in range(4)]:
                ending.result(PATIENCE)
            for wait in waits:
                self.assertIsInstance(wait.exception(PATIENCE), (kind, uvrdma.ClosedError))
            self.assertEqual((is_held(buffer), client.is_open, session.endpoints()), (False, False, []))
            self.assertRaises(uvrdma.ClosedError, client.send, b"late")
            for end in (client.close, client.abort, region.close, session.close):
                end()
            wait_until(lambda: count_descriptors() <= descriptors)

    def test_a_session_that_is_dropped_closes_unless_it_listens(self) -> None:
        listener = self.listen(echo)
        threads = threading.active_count()
        with self.assertWarnsRegex(ResourceWarning, "not closed"):
            blocking.Session().connect(listener.address, transport=request_for(CLIENT)).send(b"last")
            wait_until(lambda: gc.collect() >= 0 and threading.active_count() <= threads)
        self.assertEqual(self.server_session.counters().messages_received, 1)

        session = blocking.Session()
        address = uvrdma.tensors.publish(session, f"{HOST}:0", {"kept": b"1"}).address
        self.addCleanup(blocking.Session.abort, weakref.proxy(session))
        del session
        gc.collect()
        self.assertEqual(list(uvrdma.tensors.fetch(self.client_session, address)), ["kept"])

    def test_it_works_within_a_running_loop_and_refuses_its_own(self) -> None:
        async def count() -> int:
            return self.client_session.counters().connections_open

        self.assertEqual(asyncio.run(count()), 0)
        self.assertRaisesRegex(RuntimeError, "own thread", self.client_session.run, lambda _: count())

    def test_bad_arguments_raise_in_the_caller(self) -> None:
        threads = threading.active_count()
        anything: Any = self.client_session
        self.assertRaisesRegex(OSError, "secret", blocking.Session, secret=b"short")
        self.assertRaisesRegex(TypeError, "tiemout", anything.connect, "host:1", tiemout=1)
        self.assertRaisesRegex(TypeError, "timeout must be a number", anything.counters, timeout="5")
        self.assertRaisesRegex(ValueError, "0 seconds or more", anything.counters, timeout=float("nan"))
        self.assertRaisesRegex(TypeError, "plain function", anything.listen, f"{HOST}:0", asyncio.sleep)
        wait_until(lambda: threading.active_count() <= threads)


class GivingUpTest(BlockingTest):
    def waits(self) -> dict[str, Callable[[float | None], object]]:
        """Each waits for ever, or for its timeout."""
        silent = socket.create_server((HOST, 0))
        self.addCleanup(silent.close)
        address = f"{HOST}:{silent.getsockname()[1]}"
        software = uvrdma.Transport.software
        stalled, _ = self.pair(max_queued_bytes=KIB, close_timeout=float("inf"))
        stalled.send(bytes(STALLING_SIZE))  # the oldest operation needs no room, but never finishes
        calls = blocking.Calls(self.pair()[0])
        group = self.client_session.join(GROUP, network_interface=HOST)
        session = self.client_session
        return {
            "connect": lambda timeout: session.connect(address, timeout=timeout, transport=software),
            "fetch": lambda timeout: uvrdma.tensors.fetch(session, address, timeout=timeout, transport=software),
            "recv": lambda timeout: stalled.recv(timeout=timeout),
            "send": lambda timeout: stalled.send(b"more", timeout=timeout),
            "flush": lambda timeout: stalled.flush(timeout=timeout),
            "wait_closed": lambda timeout: stalled.wait_closed(timeout=timeout),
            "call": lambda timeout: calls.call(1, timeout=timeout),
            "group": lambda timeout: group.recv(timeout=timeout),
            "close": lambda timeout: stalled.close(timeout=timeout),
            "close of the session": lambda timeout: session.close(timeout=timeout),
        }

    def interrupt_after(self, seconds: float) -> None:
        """The signal goes to another thread, which is the harder case."""
        allow_ctrl_c(self)
        threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()

    def test_each_wait_has_a_timeout(self) -> None:
        for name, wait in self.waits().items():
            with self.subTest(name), self.assert_fails(errno.ETIMEDOUT, kind=TimeoutError):
                wait(0.02)

    def test_ctrl_c_interrupts_each_wait(self) -> None:
        for name, wait in self.waits().items():
            with self.subTest(name), self.assertRaises(KeyboardInterrupt):
                self.interrupt_after(0.02)
                wait(None)

    def test_a_signal_handler_may_abort_the_session_that_the_program_waits_for(self) -> None:
        client, _ = self.pair()
        self.addCleanup(signal.signal, signal.SIGALRM, signal.getsignal(signal.SIGALRM))
        signal.signal(signal.SIGALRM, lambda *_: self.client_session.abort())
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        self.assertRaises(ConnectionError, client.recv)

    def test_a_large_buffer_is_the_callers_again_after_a_timeout_or_ctrl_c(self) -> None:
        for timeout, kind in ((0.02, TimeoutError), (None, KeyboardInterrupt)):
            client, _ = self.pair()
            buffer = bytearray(STALLING_SIZE)
            with self.assertRaises(kind):
                if timeout is None:
                    self.interrupt_after(scaled(1, 20) / 10)
                client.send(buffer, timeout=timeout)
            self.assertFalse(is_held(buffer))

    def test_no_message_is_lost_or_passed_when_timeouts_race_with_arrivals(self) -> None:
        client, server = self.pair()
        messages = [b"%d" % number for number in range(scaled(500, 30))]
        sending = in_thread(lambda: list(map(client.send, messages)))
        received: list[bytes] = []
        with mock.patch("uvrdma.blocking._loop_thread._CANCEL_TIME", 0):  # so that results come too late
            for turn in itertools.takewhile(lambda _: len(received) < len(messages), itertools.count()):
                with contextlib.suppress(TimeoutError):
                    received.append(server.recv(timeout=turn % 4 * scaled(1, 300) / 10_000))
        sending.result(PATIENCE)
        self.assertEqual(received, messages)

    def test_a_result_that_ctrl_c_keeps_from_its_caller_is_taken_back(self) -> None:
        client, server = self.pair()
        listener = self.listen(echo)
        with self.listen(echo) as closed:
            free_address = closed.address
        memory = bytearray(8)
        for message in (b"first", b"second"):
            client.send(message)
        outcome = _errand.Errand.outcome

        def interrupt_main_thread(errand: _errand.Errand[object]) -> object:
            if threading.current_thread() is threading.main_thread():
                raise KeyboardInterrupt
            return outcome(errand)

        with mock.patch.object(_errand.Errand, "outcome", interrupt_main_thread):
            self.assertRaises(KeyboardInterrupt, server.recv)
            self.assertRaises(KeyboardInterrupt, next, server)
            self.assertRaises(KeyboardInterrupt, self.connect, listener)
            self.assertRaises(KeyboardInterrupt, self.server_session.listen, free_address, echo)
            self.assertRaises(KeyboardInterrupt, self.server_session.expose, memory, Access.read)
        self.assertEqual([server.recv(timeout=PATIENCE) for _ in range(2)], [b"first", b"second"])
        self.assertFalse(is_held(memory))
        self.server_session.listen(free_address, echo)
        wait_until(lambda: self.client_session.endpoints() == [client])

    def test_a_timeout_holds_while_the_sessions_thread_is_stuck(self) -> None:
        client, server = self.pair()
        client.send(b"kept")
        is_stuck, may_go_on = threading.Event(), threading.Event()

        async def block(_: uvrdma.Session) -> None:
            is_stuck.set()
            may_go_on.wait(PATIENCE)

        stuck = in_thread(lambda: self.server_session.run(block))
        is_stuck.wait(PATIENCE)
        self.assertRaises(TimeoutError, server.recv, timeout=0)
        may_go_on.set()
        stuck.result(PATIENCE)
        self.assertEqual(server.recv(), b"kept")


class HandlersTest(BlockingTest):
    def test_handlers_run_in_threads_with_the_variables_of_their_call(self) -> None:
        tenant = contextvars.ContextVar("tenant", default=b"nobody")
        greetings: queue.SimpleQueue[bytes] = queue.SimpleQueue()

        def decide(request: blocking.Request) -> None:
            request.accept(tenant.get()) if request.private_data == b"friend" else request.reject(b"stranger")

        tenant.set(b"red")
        listener = self.listen(lambda peer: peer.send(tenant.get()), on_request=decide)
        self.assertRaisesRegex(ConnectionRefusedError, "stranger", self.connect, listener)
        tenant.set(b"blue")
        with self.client_session.keep_connected(
            listener.address, lambda server: greetings.put(server.private_data + server.recv() + tenant.get()),
            private_data=b"friend", transport=request_for(CLIENT),
        ):
            self.assertEqual([greetings.get(timeout=PATIENCE) for _ in range(2)], 2 * [b"redredblue"])

    def test_a_handler_that_raises_is_logged_and_ends_only_its_connection(self) -> None:
        listener = self.listen(lambda peer: {b"known": 1}[peer.recv()])
        client = self.connect(listener)
        with self.assertLogs("asyncio") as log:
            client.send(b"cause")
            self.assertRaises(ConnectionResetError, client.recv)
        self.assertIn("KeyError: b'cause'", log.output[0])
        self.assertTrue(self.connect(listener).is_open)

    def test_a_call_waits_for_serve_and_is_settled_only_when_its_handler_has_returned(self) -> None:
        client, server = self.pair()
        events: queue.SimpleQueue[str] = queue.SimpleQueue()

        def answer(call: blocking.Call) -> None:
            if call.method == 1:
                raise OSError(errno.EDQUOT, "as planned")
            events.put("begun")
            signal.raise_signal(signal.SIGINT)
            wait_until(lambda: call.is_cancelled)
            time.sleep(0.05)
            events.put("returned")

        served, calls = blocking.Calls(server), blocking.Calls(client)
        early = in_thread(lambda: calls.call(1))
        wait_until(lambda: client.counters().messages_sent)
        client.flush()
        served.serve(answer)
        self.assertEqual(getattr(early.exception(PATIENCE), "errno"), errno.EDQUOT)
        allow_ctrl_c(self)
        last_event = contextvars.ContextVar("last_event", default="settled without its context")
        last_event.set("settled")
        with self.assertRaises(KeyboardInterrupt):
            calls.call(2, on_settled=lambda: events.put(last_event.get()))
        self.assertEqual([events.get(timeout=PATIENCE) for _ in range(3)], ["begun", "returned", "settled"])

    def test_a_handler_that_fails_after_its_session_has_ended_is_still_reported(self) -> None:
        has_begun, has_ended = threading.Event(), threading.Event()
        reports: queue.SimpleQueue[threading.ExceptHookArgs] = queue.SimpleQueue()

        def save(_: blocking.Endpoint) -> None:
            has_begun.set()
            has_ended.wait(PATIENCE)
            raise OSError(errno.ENOSPC, "the disk is full")

        self.connect(self.listen(save))
        has_begun.wait(PATIENCE)
        self.server_session.close()
        with mock.patch.object(threading, "excepthook", reports.put):
            has_ended.set()
            self.assertIn("the disk is full", str(reports.get(timeout=PATIENCE).exc_value))

    def test_the_number_of_handlers_is_limited(self) -> None:
        listener = self.listen(echo)
        with mock.patch.object(_handler_threads, "MAX_THREADS", 1), self.assertLogs("asyncio") as log:
            first = self.connect(listener)
            first.send(b"served")
            first.recv()
            with self.assertRaises(ConnectionResetError):
                self.connect(listener).recv()
        self.assertIn("1 handlers of this session are running", log.output[0])

    def test_a_handler_may_close_its_session(self) -> None:
        has_closed = threading.Event()

        def close(peer: blocking.Endpoint) -> None:
            peer.send(b"bye")
            self.server_session.close()
            has_closed.set()

        self.assertEqual(list(self.connect(self.listen(close))), [b"bye"])
        self.assertTrue(has_closed.wait(PATIENCE))


if __name__ == "__main__":
    unittest.main()
