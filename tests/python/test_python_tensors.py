"""uvrdma.tensors, between two sessions of either kind."""

import asyncio
import errno
import os
import random
import struct
import unittest
import weakref
from typing import Any
from unittest import mock

import numpy
import uvrdma
from python_rig import (CLIENT, HOST, IS_LAB, IS_ROCE, KIB, MIB, PATIENCE, SERVER, BlockingTest, OnlyDlpack, Rig, Test,
                        echo, in_thread, pattern, request_for, scaled, started, until, with_rig)
from uvrdma.tensors import _catalogue, _publisher, _reading

ANY_PORT = f"{HOST}:0"


def publish(session: Any, tensors: Any, address: str = ANY_PORT, **options: Any) -> Any:
    return uvrdma.tensors.publish(session, address, tensors, transport=request_for(SERVER), **options)


def fetch(session: Any, address: str, into: Any = None, **options: Any) -> Any:
    return uvrdma.tensors.fetch(session, address, into, transport=request_for(CLIENT), **options)


def random_model(seed: int, filling: int) -> dict[str, Any]:
    """The seed decides the names and types, and the filling decides the strides and the values."""
    chance, own_chance = random.Random(seed), random.Random(filling)
    model = {}
    for index in range(chance.randrange(12)):
        dtype = numpy.dtype(chance.choice(["u1", "f2", "i4", "f8", "c16"]))
        shape = [chance.choice([0, 1, 3, 17, 17, 40]) for _ in range(chance.randrange(4))]
        array = numpy.frombuffer(bytearray(own_chance.randbytes(int(numpy.prod(shape)) * dtype.itemsize)), dtype)
        array = array.reshape(shape[::-1]).T if own_chance.random() < 0.5 else array.reshape(shape)
        model[f"{chance.choice(['', 'Gewicht.ä.', '../', chr(0)])}{index}"] = array
    return model


def contents(tensors: dict[str, Any]) -> dict[str, tuple[str, tuple[int, ...], bytes]]:
    return {name: (str(array.dtype), array.shape, bytes(array) if isinstance(array, uvrdma.Tensor) else array.tobytes())
            for name, array in tensors.items()}


def version(number: int, size: int = 64 * KIB) -> dict[str, Any]:
    return {name: numpy.full(size // 8, number, numpy.int32) for name in "ab"}


def numbers_in(tensors: dict[str, Any]) -> set[int]:
    return {int(number) for tensor in tensors.values() for number in numpy.unique(numpy.from_dlpack(tensor))}


def entry(name: bytes, dtype: bytes, *shape: int) -> bytes:
    """As doc/protocol.md gives it."""
    sizes = struct.pack(">HBB", len(name), len(dtype), len(shape))
    return sizes + name + dtype + struct.pack(f">{len(shape)}Q", *shape)


class FetchTest(Test):
    @with_rig
    async def test_any_model_arrives_byte_for_byte_in_any_layout_and_subset(self, rig: Rig) -> None:
        address = (await publish(rig.server_session, {})).address
        self.assertEqual(await fetch(rig.client_session, address), {})
        for seed in range(scaled(40, 4)):
            chance = random.Random(seed)
            source, target = random_model(seed, filling=1), random_model(seed, filling=2)
            await publish(rig.server_session, source, address)
            names = chance.sample(list(source), chance.randint(0, len(source)))
            expected = contents(target) | contents({name: source[name] for name in names})
            under_way = chance.choice([32, 128, 8192]) * KIB
            with self.subTest(seed), mock.patch.object(_reading, "BYTES_UNDER_WAY", under_way):
                self.assertTrue(contents(await fetch(rig.client_session, address)) == contents(source))
                self.assertEqual(list(await fetch(rig.client_session, address, names=iter(names))), names)
                if seed % 2:
                    await fetch(rig.client_session, address, target, names=names)
                else:
                    await fetch(rig.client_session, address, {name: OnlyDlpack(target[name]) for name in names})
                self.assertTrue(contents(target) == expected)
        await until(lambda: not rig.server_session.endpoints())
        self.assertEqual(rig.server_session.counters().connections_failed, 0)

    @with_rig
    async def test_a_mismatch_is_named_before_anything_moves(self, rig: Rig) -> None:
        address = (await publish(rig.server_session, {"bias": numpy.ones(2), "weight": numpy.ones((2, 3))})).address
        bias = numpy.zeros(2)
        cases: list[tuple[dict[str, Any], type[Exception], str]] = [
            ({"weight": numpy.zeros((3, 2))}, ValueError, r"'weight'.*\(2, 3\).*\(3, 2\)"),
            ({"weight": numpy.zeros((2, 3), numpy.int64)}, ValueError, "'weight'.*float64.*int64"),
            ({"module.weight": numpy.zeros((2, 3))}, ValueError, "no tensor 'module.weight'.*first is 'bias'"),
            ({"weight": numpy.frombuffer(bytes(48)).reshape(2, 3)}, TypeError, "'weight'.*read-only"),
            ({"weight": OnlyDlpack(numpy.zeros((2, 3)), device=(2, 0))}, ValueError, "'weight'.*CUDA"),
            ({"weight": None}, TypeError, "'weight'.*not NoneType"),
        ]
        for odd, kind, words in cases:
            with self.assertRaisesRegex(kind, words):
                await fetch(rig.client_session, address, {"bias": bias, **odd})
        with self.assertRaisesRegex(ValueError, "no tensor 'wieght'"):
            await fetch(rig.client_session, address, names=["bias", "wieght"])
        self.assertEqual((list(bias), rig.client_session.counters().bytes_read), ([0, 0], 0))
        self.assertEqual(rig.client_session.endpoints(), [])

    @with_rig
    async def test_wrong_arguments_are_named(self, rig: Rig) -> None:
        session = rig.server_session
        self.assertRaisesRegex(TypeError, "state_dict", publish, session, [numpy.ones(1)])
        self.assertRaisesRegex(TypeError, "name of a tensor must be a str", publish, session, {1: numpy.ones(1)})
        self.assertRaisesRegex(TypeError, "'nested'.*not dict", publish, session, {"nested": {}})
        self.assertRaisesRegex(ValueError, "more than 1024 bytes", publish, session, {"n" * 1025: b""})
        self.assertRaisesRegex(TypeError, "session must be", publish, ANY_PORT, {})
        self.assertRaisesRegex(TypeError, "list of names", fetch, session, ANY_PORT, names="weight")
        self.assertRaisesRegex(ValueError, "into has no tensor 'a'", fetch, session, ANY_PORT, {}, names=["a"])
        with mock.patch.object(_catalogue, "MAX_SIZE", 10):
            self.assertRaisesRegex(ValueError, "the limit is 10", publish, session, {"name": b""})
        with self.assert_fails(errno.EPROTO, "publishes no tensors"):
            await fetch(rig.client_session, rig.listen(echo).address)

    @with_rig
    async def test_a_catalogue_from_a_peer_is_checked(self, rig: Rig) -> None:
        messages: list[bytes] = []

        async def pretend(fetcher: uvrdma.Endpoint) -> None:
            for message in messages:
                await fetcher.send(message)
            await fetcher.wait_closed()

        address = rig.listen(pretend, private_data=_catalogue.GREETING).address
        key = bytes(4) + uvrdma.RemoteKey(0, 0, 64).to_bytes()
        huge_key = bytes(4) + uvrdma.RemoteKey(0, 0, 2**62).to_bytes()
        good = entry(b"a", b"uint8", 64)
        cases = [
            (errno.EPROTO, "no key", b"", good), (errno.EPROTO, "status", b"text", good),
            (errno.ENOMEM, r"^[ -~]*x1b\[2Jlocked", struct.pack(">I", errno.ENOMEM) + b"\x1b[2Jlocked", b""),
            (errno.EPROTO, "broken", key, good[:-1]), (errno.EPROTO, "two tensors", key, 2 * entry(b"a", b"bool", 0)),
            (errno.EPROTO, "utf-8", key, entry(b"\xff", b"uint8")), (errno.EPROTO, "no dtype", key, entry(b"a", b"O")),
            (errno.EPROTO, "its key has 64", key, entry(b"a", b"uint8", 65)),
            (errno.EPROTO, "65 axes", key, entry(b"a", b"uint8", *[1] * 65)),
            (errno.EPROTO, "impossible shape", key, entry(b"a", b"uint8", 0, 2**40, 2**40)),
            (errno.ENOMEM, "this machine has", huge_key, entry(b"a", b"uint8", 2**60)),
            (errno.EPROTO, "more than 3 tensors", key, b"".join(entry(b"%d" % n, b"bool", 0) for n in range(4))),
        ]
        for number, words, *messages[:] in cases:
            with self.subTest(words), self.assert_fails(number, words), mock.patch.object(_catalogue, "MAX_TENSORS", 3):
                await fetch(rig.client_session, address)
        messages.clear()
        with self.assert_fails(errno.ETIMEDOUT, kind=TimeoutError):
            await fetch(rig.client_session, address, timeout=0.05)
        await until(lambda: not rig.client_session.endpoints())

    def test_a_spoilt_catalogue_is_refused_or_consistent(self) -> None:
        good = entry(b"weight", b"bfloat16", 3, 5) + entry(b"step", b"int64") + entry(b"none", b"bool", 0)
        refused = 0
        for seed in range(2000):
            chance = random.Random(seed)
            data = bytearray(good[:chance.randint(len(good) - 9, len(good) + 30)])
            data[chance.randrange(len(data))] = chance.randrange(256)
            try:
                self.assertEqual(_catalogue.Catalogue.from_bytes(bytes(data)).to_bytes(), data)
            except OSError as error:
                self.assertEqual(error.errno, errno.EPROTO)
                refused += 1
        self.assertTrue(0 < refused < 2000)

    @with_rig
    async def test_a_secret_and_on_request_keep_strangers_out(self, _: Rig) -> None:
        def decide(request: uvrdma.Request) -> None:
            request.accept() if request.private_data == b"friend" else request.reject()

        rig = Rig(secret=b"sixteen bytes or more")
        self.addCleanup(rig.abort)
        address = (await publish(rig.server_session, version(1), on_request=decide)).address
        self.assertEqual(numbers_in(await fetch(rig.client_session, address, private_data=b"friend")), {1})
        with self.assertRaisesRegex(ValueError, "other options"):
            await publish(rig.server_session, version(2), address)
        await uvrdma.tensors.publish(rig.server_session, address, version(3))
        with self.assertRaises(ConnectionRefusedError):
            await fetch(rig.client_session, address)
        async with uvrdma.Session() as stranger:
            with self.assertRaises(PermissionError):
                await fetch(stranger, address, private_data=b"friend")


class VersionsTest(Test):
    async def start_fetch(self, rig: Rig, address: str, **options: Any) -> "asyncio.Task[Any]":
        """A fetch that has begun to read, and has far to go."""
        others = set(rig.client_session.endpoints())
        fetching = await started(fetch(rig.client_session, address, **options))
        while not any(peer.counters().bytes_read for peer in set(rig.client_session.endpoints()) - others):
            await asyncio.sleep(0)
        self.assertFalse(fetching.done())
        return fetching

    def setUp(self) -> None:
        super().setUp()
        patch = mock.patch.object(_reading, "BYTES_UNDER_WAY", 8 * KIB)
        patch.start()
        self.addCleanup(patch.stop)

    @with_rig
    async def test_a_fetch_gets_one_version_whatever_the_publisher_does(self, rig: Rig) -> None:
        model = version(1)
        publishing = publish(rig.server_session, model)
        model["a"][:] = 2  # the snapshot is taken at the call
        publication = await publishing
        first = await self.start_fetch(rig, publication.address)
        self.assertIs(await publish(rig.server_session, version(3), f" {publication.address}\n"), publication)
        second = await self.start_fetch(rig, publication.address)
        publication.close()
        self.assertEqual([numbers_in(await fetching) for fetching in (first, second)], [{1}, {3}])
        with self.assertRaises(ConnectionRefusedError):
            await fetch(rig.client_session, publication.address)
        await publish(rig.server_session, version(4), publication.address)
        self.assertNotEqual((await publish(rig.server_session, {})).port, (await publish(rig.server_session, {})).port)
        self.assertEqual(numbers_in(await fetch(rig.client_session, publication.address)), {4})

    @with_rig
    async def test_stalled_fetchers_keep_only_so_many_old_versions(self, rig: Rig) -> None:
        address = (await publish(rig.server_session, version(0))).address
        stalled = []
        with mock.patch.object(_publisher, "MAX_OLD_BYTES", 0):
            for number in range(1, 6):
                peer = await rig.client_session.connect(address, transport=request_for(CLIENT))
                stalled.append((peer, _catalogue.unpack_key(await peer.recv()).slice(0, 4)))
                await publish(rig.server_session, version(number), address)
        for number, (peer, key) in enumerate(stalled[1:], start=1):
            self.assertEqual(await peer.read(key), numpy.int32(number).tobytes())
        with self.assertRaises(OSError):
            await stalled[0][0].read(stalled[0][1])

    @with_rig
    async def test_a_fetch_whose_version_is_withdrawn_says_so(self, rig: Rig) -> None:
        address = (await publish(rig.server_session, version(1))).address
        fetching = await self.start_fetch(rig, address)
        with mock.patch.multiple(_publisher, MAX_OLD_BYTES=0, MAX_OLD_SNAPSHOTS=0):
            await publish(rig.server_session, version(2), address)
        is_siw = IS_LAB and not IS_ROCE  # it does not tell a reader why the connection has ended
        with self.assert_fails(errno.ECONNRESET if is_siw else errno.ESTALE, "withdrawn this version.*fetch again"):
            await fetching

    @with_rig
    async def test_a_snapshot_is_freed_once_nobody_fetches_it(self, rig: Rig) -> None:
        memories = []

        def allocate(catalogue: _catalogue.Catalogue) -> memoryview:
            memory = numpy.zeros(catalogue.size, numpy.uint8)
            memories.append(weakref.ref(memory))
            return memory.data

        with mock.patch.object(_publisher, "allocate", allocate):
            publication = await publish(rig.server_session, version(1))
            fetching = await self.start_fetch(rig, publication.address)
            for number in (2, 3):
                await publish(rig.server_session, version(number), publication.address)
        self.assertEqual([memory() is None for memory in memories], [False, True, False])
        await fetching
        publication.close()
        await until(lambda: all(memory() is None for memory in memories))

    @with_rig
    async def test_a_fetch_that_has_ended_early_leaves_its_tensors_alone(self, rig: Rig) -> None:
        address = (await publish(rig.server_session, version(1))).address
        for way in ("cancel", "end of the publisher"):
            target = version(0)
            fetching = await self.start_fetch(rig, address, into=target)
            fetching.cancel() if way == "cancel" else rig.server_session.abort()
            with self.assertRaises(asyncio.CancelledError if way == "cancel" else OSError):
                await fetching
            at_the_end = contents(target)
            await until(lambda: not rig.client_session.endpoints() and not rig.server_session.endpoints())
            self.assertTrue(contents(target) == at_the_end != contents(version(1)))


class BlockingTensorsTest(BlockingTest):
    def test_threads_fetch_whole_versions_while_the_publisher_replaces_them(self) -> None:
        size = scaled(MIB, 16 * KIB)
        with publish(self.server_session, version(0, size)) as publication:
            def fetch_some() -> list[set[int]]:
                return [numbers_in(fetch(self.client_session, publication.address)) for _ in range(scaled(10, 2))]

            fetchers = [in_thread(fetch_some) for _ in range(8)]
            number = 0
            while not all(fetcher.done() for fetcher in fetchers):
                number += 1
                publish(self.server_session, version(number, size), publication.address)
            for fetcher in fetchers:
                self.assertEqual({len(numbers) for numbers in fetcher.result()}, {1})
            self.assertEqual(numbers_in(fetch(self.client_session, publication.address, timeout=PATIENCE)), {number})
        self.assertRaises(ConnectionRefusedError, fetch, self.client_session, publication.address)

    def test_a_large_model_arrives_or_names_the_locked_memory_that_it_needs(self) -> None:
        model = {"small": b"odd", "large": pattern(scaled(48, 12) * MIB + 1)}
        address = publish(self.server_session, model).address
        if IS_LAB and os.getuid() != 0:
            with self.assert_fails(errno.ENOMEM, "publisher cannot serve.*locked-memory limit"):
                fetch(self.client_session, address)
            return
        fetched = fetch(self.client_session, address)
        self.assertTrue({name: bytes(tensor) for name, tensor in fetched.items()} == model)


if __name__ == "__main__":
    unittest.main()
