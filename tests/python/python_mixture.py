"""A connection on which both sides do a bit of everything, with a model of what each of them must see.

A side writes ever higher versions to its peer's pages. Each message, call and answer names the versions that were
written before it, so whoever gets it can check that they are in place.
"""

import asyncio
import contextlib
import errno
import functools
import random
import struct
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

import numpy
import uvrdma
from python_rig import HAS_ATOMICS, KIB, Rig, scaled, turns

SIZES = (8, KIB, 64 * KIB, scaled(320 * KIB, 72 * KIB))
PAGES = range(len(SIZES))
HEADER = struct.Struct(f"I{len(SIZES)}s")
ROUNDS = 20


def require(condition: object, words: str) -> None:
    if not condition:
        raise AssertionError(words)


def lowest(data: Any) -> int:
    return int(numpy.frombuffer(data, numpy.uint8).min())


@dataclass
class Step:
    """An operation that has been started."""

    work: Coroutine[Any, Any, Any]
    check: Callable[[Any], None] = lambda _: None
    buffer: bytes | bytearray = b""
    call_number: int | None = None

    @property
    def is_lent(self) -> bool:
        return isinstance(self.buffer, bytearray) and len(self.buffer) > 64 * KIB


class Side:
    other: "Side"

    def __init__(self, seed: float, session: uvrdma.Session, endpoint: uvrdma.Endpoint) -> None:
        self.chance = random.Random(seed)
        self.endpoint = endpoint
        self.calls: uvrdma.Calls | None = None
        self.pages = [bytearray(size) for size in SIZES]
        self.regions = [session.expose(memory, uvrdma.Access.read_write) for memory in (*self.pages, bytearray(8))]
        self.keys = [region.key(endpoint) for region in self.regions]
        self.is_reading = asyncio.Event()
        self.tasks: list[asyncio.Future[Any]] = []
        self.faults: list[Exception] = []

        self.versions = bytearray(len(SIZES))  # of the peer's pages
        self.additions = 0
        self.sent_count = 0
        self.received: list[int] = []
        self.given_up_calls: set[int] = set()
        self.answered_calls: set[int] = set()  # of the peer's
        self.is_closing = False
        self.may_fail = False

    def make_message(self, number: int) -> bytes | bytearray:
        filling = bytes([number + 1]) * self.chance.choice(SIZES)
        return self.as_any_type(HEADER.pack(number, bytes(self.versions)) + filling)

    def next_message(self) -> bytes | bytearray:
        self.sent_count += 1
        return self.make_message(self.sent_count - 1)

    def as_any_type(self, data: bytes) -> bytes | bytearray:
        return bytearray(data) if self.chance.random() < 0.5 else data

    def check_message(self, message: bytes) -> int:
        number: int
        number, versions = HEADER.unpack_from(message)
        filling = message[HEADER.size:]
        require(len(filling) in SIZES and filling.count(number + 1) == len(filling), f"message {number} is spoilt")
        self.check_pages(versions)
        return number

    def check_pages(self, versions: bytes | bytearray) -> None:
        require(all(lowest(self.pages[page]) >= versions[page] for page in PAGES), "a write was overtaken")

    def start_send(self) -> Step:
        message = self.next_message()
        return Step(self.endpoint.send(message), buffer=message)

    def start_call(self) -> Step:
        assert self.calls
        number = self.sent_count
        timeout = self.chance.choice([None, None, None, 0.001])
        if timeout:
            self.given_up_calls.add(number)

        def check(reply: bytes) -> None:
            require(self.check_message(reply) == number, "a call got another's reply")

        return Step(self.calls.call(1, self.next_message(), timeout=timeout), check, call_number=number)

    def start_write(self, way: str) -> Step:
        page = self.chance.choice(PAGES)
        key = self.other.keys[page]
        self.versions[page] += 1
        data = self.as_any_type(bytes([self.versions[page]]) * key.size)
        if way == "batch":
            return Step(self.endpoint.write_many(key, data, [(4, 4, key.size - 4), (0, 0, 4)]), buffer=data)
        if way == "notify":
            return Step(self.endpoint.write_and_notify(key, data, self.next_message()), buffer=data)
        return Step(self.endpoint.write(key, data), buffer=data)

    def start_read(self) -> Step:
        page = self.chance.choice(PAGES)
        key = self.other.keys[page]
        version = self.versions[page]
        buffer = bytearray(key.size)

        def check(result: bytes | None) -> None:
            require(lowest(result or buffer) >= version, "a read has overtaken a write")

        way = self.chance.choice(["new", "into", "batch"])
        if way == "new":
            return Step(self.endpoint.read(key), check)
        if way == "into":
            return Step(self.endpoint.read(key, into=buffer), check, buffer)
        return Step(self.endpoint.read_many(key, buffer, [(4, 4, key.size - 4), (0, 0, 4)]), check, buffer)

    def start_atomic(self) -> Step:
        key = self.other.keys[-1]
        before = self.additions
        self.additions += 1

        def check(old_value: int) -> None:
            require(old_value == before, f"atomic {before} has found {old_value}")

        if self.chance.random() < 0.5:
            return Step(self.endpoint.fetch_add(key, 1), check)
        return Step(self.endpoint.compare_swap(key, before, before + 1), check)

    def start_flush(self) -> Step:
        versions = bytes(self.versions)
        return Step(self.endpoint.flush(), lambda _: self.other.check_pages(versions))

    def start_any(self) -> Step:
        starts: list[Callable[[], Step]] = [self.start_call if self.calls else self.start_send] * 4
        ways = ["plain", "batch", "plain" if self.calls else "notify"]
        starts += [functools.partial(self.start_write, way) for way in ways]
        starts += [self.start_read, self.start_flush, self.start_atomic if HAS_ATOMICS else self.start_read]
        return self.chance.choice(starts)()

    async def follow(self, step: Step, way: str, delay: int) -> None:
        """Awaits the step, or gives it up."""
        if way != "await" and step.call_number is not None:
            self.given_up_calls.add(step.call_number)
        try:
            if way == "await":
                await turns(delay)
                step.check(await step.work)
            elif way == "timeout":
                with contextlib.suppress(asyncio.TimeoutError):
                    step.check(await asyncio.wait_for(step.work, delay / 10_000))
            else:
                task = asyncio.create_task(step.work)
                await turns(delay)
                task.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    step.check(await task)
        except OSError as error:
            require(self.explains(error, step.call_number), f"no reason for {error!r}")
        if isinstance(step.buffer, bytearray):
            step.buffer[:] = bytes(len(step.buffer) + 1)  # a buffer that is still held refuses to grow

    def explains(self, error: OSError, call_number: int | None) -> bool:
        if call_number is None:
            return self.may_fail
        if error.errno == errno.EDQUOT:
            return call_number % 5 == 0
        if error.errno == errno.ETIMEDOUT:
            return call_number in self.given_up_calls
        if self.other.is_closing:
            return call_number not in self.other.answered_calls
        return self.may_fail or self.is_closing

    def spawn(self, work: Awaitable[None]) -> None:
        async def note_fault() -> None:
            try:
                await work
            except Exception as fault:
                self.faults.append(fault)

        self.tasks.append(asyncio.create_task(note_fault()))

    async def act(self) -> None:
        for _ in range(ROUNDS):
            if self.is_closing:
                return
            if self.chance.random() < 0.2:
                self.chance.choice([self.is_reading.set, self.is_reading.clear])()
            steps = [self.start_any() for _ in range(self.chance.randint(1, 3))]
            self.chance.shuffle(steps)  # the order of the awaits must not matter
            for step in steps:
                way = "await" if step.is_lent else self.chance.choice(["await", "await", "timeout", "cancel"])
                self.spawn(self.follow(step, way, self.chance.randrange(4)))
            await turns(self.chance.randrange(4))

    async def receive(self) -> None:
        try:
            await self.is_reading.wait()
            async for message in self.endpoint:
                require(self.check_message(message) == len(self.received), "a message is out of order")
                self.received.append(len(self.received))
                await self.is_reading.wait()
        except OSError as error:
            require(self.may_fail, f"no reason for {error!r}")

    async def answer(self, call: uvrdma.Call) -> bytes | bytearray:
        number = self.check_message(call.request)
        skipped = set(range(self.received[-1] + 1 if self.received else 0, number))
        require(all(number > earlier for earlier in self.received), "a call is out of order")
        require(skipped <= self.other.given_up_calls, "a call was skipped")
        self.received.append(number)
        await self.is_reading.wait()
        if self.endpoint.is_open:
            self.spawn(self.follow(self.start_write("plain"), "await", 2))
            self.answered_calls.add(number)
        if number % 5 == 0:
            raise OSError(errno.EDQUOT, "as planned")
        return self.make_message(number)

    async def finish(self) -> None:
        while not all(task.done() for task in self.tasks):
            await asyncio.wait(self.tasks)


async def end_gracefully(closer: Side) -> None:
    closer.is_closing = True
    closer.other.may_fail = True
    await closer.endpoint.close()
    closer.other.check_pages(closer.versions)


async def end_badly(side: Side) -> None:
    side.may_fail = side.other.may_fail = True
    if side.chance.random() < 0.5:
        side.endpoint.abort()
        return
    buffer = bytearray(SIZES[-1])
    side.endpoint.read(side.other.keys[PAGES[-1]], into=buffer).close()
    require(not side.endpoint.is_open, "the connection still uses a buffer that was taken back")


async def play_connection(rig: Rig, seed: float) -> None:
    chance = random.Random(seed)
    client, server = await rig.pair(max_queued_bytes=chance.choice([1, 4 * KIB, 1000 * KIB]))
    sides = [Side(chance.random(), rig.client_session, client), Side(chance.random(), rig.server_session, server)]
    sides[0].other, sides[1].other = sides[1], sides[0]
    chance.shuffle(sides)
    max_open_calls = chance.choice([0, 0, 2, 128])
    if max_open_calls:
        for side in sides:
            side.calls = uvrdma.Calls(side.endpoint, max_open_calls=max_open_calls)
            side.calls.serve(side.answer)
    receiving = [asyncio.create_task(side.receive()) for side in sides if not side.calls]
    acting = asyncio.gather(*(side.act() for side in sides))

    ending = chance.choice(["after all", "close", "failure"])
    await (acting if ending == "after all" else turns(chance.randrange(2 * ROUNDS)))
    if ending == "failure":
        await end_badly(sides[0])
    closing = asyncio.create_task(end_gracefully(sides[0])) if ending == "close" else None
    await acting
    for side in sides:
        side.is_reading.set()
    if ending == "after all":
        await asyncio.gather(*(side.finish() for side in sides))
        await asyncio.gather(*(side.endpoint.flush() for side in sides))
        await asyncio.gather(*(side.finish() for side in sides))
        await end_gracefully(sides[0])
    if closing:
        await closing
    await asyncio.gather(*receiving, *(side.finish() for side in sides))

    for side in sides:
        if side.faults:
            raise side.faults[0]
    if ending != "failure" and not max_open_calls:
        require(len(sides[1].received) == sides[0].sent_count, "the close has lost messages")
