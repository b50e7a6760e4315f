"""What the tests of the Python binding share. The environment says where they run:

    TEST_SERVER, TEST_CLIENT  software (the default) or verbs
    TEST_HOST                 the address to use; loopback by default
    TEST_SHARED_MEMORY        if set, software is left to the automatic choice, and so shares memory
    TEST_NO_ATOMICS           if set, the device has no atomics
    TEST_LOOP                 asyncio (the default), uvloop, or serving for that of uvrdma.blocking
    TEST_SAMPLES              the folder of the built C++ samples

This runs the tests whose names contain "cancel":

    meson compile -C build python-stage echo_server echo_client
    cd build/tests/python/stage
    PYTHONPATH=$PWD TEST_SAMPLES=../../../sample_app /usr/bin/python3 -m unittest discover -s tests/python -k cancel
"""

import asyncio
import concurrent.futures
import contextlib
import errno
import functools
import gc
import itertools
import logging
import os
import queue
import random
import struct
import subprocess
import sys
import threading
import time
import unittest
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar

import on_uvloop
import uvrdma
from uvrdma.blocking._selector import ServingSelector

KIB = 1 << 10
MIB = 1 << 20
HOST = os.environ.get("TEST_HOST", "127.0.0.1")
SERVER = uvrdma.Transport(os.environ.get("TEST_SERVER", "software"))
CLIENT = uvrdma.Transport(os.environ.get("TEST_CLIENT", "software"))
SHARES_MEMORY = bool(os.environ.get("TEST_SHARED_MEMORY"))
USES_UVLOOP = os.environ.get("TEST_LOOP") == "uvloop"
IS_LAB = uvrdma.Transport.verbs in (SERVER, CLIENT)
IS_ROCE = IS_LAB and HOST == "192.0.2.1"
HAS_ATOMICS = not IS_LAB or (IS_ROCE and not os.environ.get("TEST_NO_ATOMICS"))
# Several suites may run at once.
GROUP = f"239.200.{os.getpid() >> 8 & 255}.{os.getpid() & 255}:{10_000 + os.getpid() % 20_000}"
# Only a hang takes this long.
PATIENCE = 300 if IS_LAB else 60
# More than a peer that does not receive will take.
STALLING_SIZE = MIB if IS_LAB else 8 * MIB

# Peers complain of what the tests do to them.
logging.getLogger("uvrdma").addHandler(logging.NullHandler())
os.environ.setdefault("UVRDMA_LOG", "off")
if USES_UVLOOP:
    on_uvloop.switch_to_uvloop()


class ServingLoop(asyncio.SelectorEventLoop):
    """Runs its sessions without the GIL in turn, so that every callback of the binding meets that."""

    def __init__(self) -> None:
        self.selector = ServingSelector()
        super().__init__(self.selector)

    def serve_one_of(self, sessions: list[uvrdma.Session]) -> None:
        self.selector.session = sessions[next(SERVING_TURNS) % len(sessions)]._native


SERVING_TURNS = itertools.count()
if os.environ.get("TEST_LOOP") == "serving":
    for module in (asyncio, asyncio.events):
        setattr(module, "new_event_loop", ServingLoop)

Result = TypeVar("Result")
Case = TypeVar("Case", bound="Test")


def request_for(transport: uvrdma.Transport) -> uvrdma.Transport:
    return uvrdma.Transport.automatic if SHARES_MEMORY else transport


def scaled(on_software: int, in_lab: int) -> int:
    """Emulated devices get less work."""
    return in_lab if IS_LAB else on_software


def pattern(size: int, seed: int = 0) -> bytes:
    return random.Random(seed).randbytes(size)


def request_message(call_id: int, body: bytes) -> bytes:
    """A call of method 1 with no timeout, as doc/protocol.md gives it."""
    return body + struct.pack(">IIHBB", 1, 0xFFFFFFFF, call_id, 1, 0xC1)


class OnlyDlpack:
    """Lends a NumPy array as PyTorch lends a tensor: with no buffer."""

    def __init__(self, array: Any, device: tuple[int, int] = (1, 0)) -> None:
        self.array = array
        self.device = device

    def __dlpack__(self, **options: Any) -> object:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def is_held(buffer: bytearray) -> bool:
    try:
        buffer.append(0)
    except BufferError:
        return True
    buffer.pop()
    return False


def count_descriptors() -> int:
    return len(os.listdir("/proc/self/fd"))


async def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the condition never came true")
        await asyncio.sleep(0.001)


async def turns(count: int) -> None:
    for _ in range(count):
        await asyncio.sleep(0)


async def started(work: Coroutine[Any, Any, Result]) -> "asyncio.Task[Result]":
    """A task that has run up to its first wait."""
    task = asyncio.create_task(work)
    await asyncio.sleep(0)
    return task


async def echo(peer: uvrdma.Endpoint) -> None:
    async for message in peer:
        await peer.send(message)


async def join(session: uvrdma.Session, **options: Any) -> uvrdma.Group:
    return await session.join(GROUP, network_interface=HOST, **options)


class Rig:
    """A session for each side, on the running loop."""

    def __init__(self, **options: Any) -> None:
        self.server_session = uvrdma.Session(**options)
        self.client_session = uvrdma.Session(**options)
        if isinstance(loop := asyncio.get_running_loop(), ServingLoop):
            loop.serve_one_of([self.server_session, self.client_session])

    def listen(self, handler: Callable[[uvrdma.Endpoint], Awaitable[object]], **options: Any) -> uvrdma.Listener:
        return self.server_session.listen(f"{HOST}:0", handler, transport=request_for(SERVER), **options)

    async def connect(self, listener: uvrdma.Listener, **options: Any) -> uvrdma.Endpoint:
        options.setdefault("timeout", PATIENCE)
        return await self.client_session.connect(listener.address, transport=request_for(CLIENT), **options)

    async def pair(self, **options: Any) -> tuple[uvrdma.Endpoint, uvrdma.Endpoint]:
        """The client and the server of a new connection."""
        accepted: asyncio.Queue[uvrdma.Endpoint] = asyncio.Queue()

        async def keep(peer: uvrdma.Endpoint) -> None:
            accepted.put_nowait(peer)
            with contextlib.suppress(OSError):
                await peer.wait_closed()

        with self.listen(keep, **options) as listener:
            client = await self.connect(listener, **options)
            return client, await accepted.get()

    def abort(self) -> None:
        self.client_session.abort()
        self.server_session.abort()


async def deliver_and_leave(
    rig: Rig, messages: list[bytes], is_graceful: bool = True, **options: Any
) -> uvrdma.Endpoint:
    """The server of a connection that its client has ended, with all of `messages` unread."""
    client, server = await rig.pair(**options)
    (await started(server.recv())).cancel()  # from now on it reads ahead
    for message in messages:
        await client.send(message)
    await client.flush()
    if is_graceful:
        await client.close()
    else:
        client.abort()
    await until(lambda: not server.is_open)
    return server


class Test(unittest.TestCase):
    def setUp(self) -> None:
        self.reports: list[dict[str, Any]] = []

    def note_report(self, _: object, report: dict[str, Any]) -> None:
        """An exception handler for asyncio. It keeps no task or other object alive."""
        self.reports.append({"message": report["message"], "exception": report.get("exception")})

    def run_on_loop(self, work: Callable[[Rig], Awaitable[None]]) -> None:
        async def run() -> None:
            asyncio.get_running_loop().set_exception_handler(self.note_report)
            rig = Rig()
            try:
                await asyncio.wait_for(work(rig), 2 * PATIENCE)
            finally:
                rig.abort()

        asyncio.run(run())
        gc.collect(1)
        self.assertEqual(self.reports, [])

    @contextlib.contextmanager
    def assert_fails(self, number: int, words: str = "", kind: type[OSError] = OSError) -> Iterator[None]:
        with self.assertRaisesRegex(kind, words) as caught:
            yield
        self.assertEqual(caught.exception.errno, number, caught.exception)

    def assert_closed(self) -> contextlib.AbstractContextManager[None]:
        return self.assert_fails(errno.ENOTCONN, kind=uvrdma.ClosedError)


def with_rig(test: Callable[[Case, Rig], Awaitable[None]]) -> Callable[[Case], None]:
    @functools.wraps(test)
    def run(self: Case) -> None:
        self.run_on_loop(functools.partial(test, self))

    return run


class BlockingTest(Test):
    """It has a blocking session for each side."""

    def setUp(self) -> None:
        super().setUp()
        self.server_session = self.open_session()
        self.client_session = self.open_session()

    def open_session(self, **options: Any) -> uvrdma.blocking.Session:
        session = uvrdma.blocking.Session(**options)
        self.addCleanup(session.abort)
        return session

    def listen(self, handler: Callable[[uvrdma.blocking.Endpoint], object], **options: Any) -> uvrdma.blocking.Listener:
        return self.server_session.listen(f"{HOST}:0", handler, transport=request_for(SERVER), **options)

    def connect(self, listener: uvrdma.blocking.Listener, **options: Any) -> uvrdma.blocking.Endpoint:
        options.setdefault("timeout", PATIENCE)
        return self.client_session.connect(listener.address, transport=request_for(CLIENT), **options)

    def pair(self, **options: Any) -> tuple[uvrdma.blocking.Endpoint, uvrdma.blocking.Endpoint]:
        """The client and the server of a new connection."""
        accepted: queue.SimpleQueue[uvrdma.blocking.Endpoint] = queue.SimpleQueue()

        def keep(peer: uvrdma.blocking.Endpoint) -> None:
            accepted.put(peer)
            with contextlib.suppress(OSError):
                peer.wait_closed()

        with self.listen(keep, **options) as listener:
            return self.connect(listener, **options), accepted.get(timeout=PATIENCE)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the condition never came true")
        time.sleep(0.001)


def in_thread(work: Callable[[], Result]) -> "concurrent.futures.Future[Result]":
    """A daemon thread, so that a test which hangs can still end."""
    future: concurrent.futures.Future[Result] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextlib.contextmanager
def child(*command: object, **variables: str) -> Iterator["subprocess.Popen[str]"]:
    """A process that does not outlive the block."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True, env={**os.environ, **variables}) as process:
        try:
            yield process
        finally:
            process.kill()


def python_command(script: object, *arguments: object) -> list[object]:
    """Runs a script on the event loop under test. It gets Ctrl-C even where the tests were started without."""
    lines = ["import runpy, signal, sys", "signal.signal(signal.SIGINT, signal.default_int_handler)"]
    lines += ["del sys.argv[0]", "sys.path[0] = sys.argv[0].rpartition('/')[0]"]
    lines += ["runpy.run_path(sys.argv[0], run_name='__main__')"]
    launcher = [on_uvloop.__file__] if USES_UVLOOP else []
    return [sys.executable, "-B", "-c", "\n".join(lines), *launcher, script, *arguments]


def first_line(process: "subprocess.Popen[str]") -> str:
    assert process.stdout and process.stderr
    line = process.stdout.readline()
    if not line:
        raise AssertionError(f"the process has ended: {process.stderr.read()}")
    return line.strip()
