"""Regions, keys, and the operations on a peer's memory."""

import asyncio
import errno
import mmap
import pickle
import unittest
from collections.abc import Callable, Coroutine
from typing import Any

import numpy
from python_rig import HAS_ATOMICS, KIB, MIB, Rig, Test, is_held, pattern, scaled, started, with_rig
from uvrdma import Access, RemoteKey


class MemoryTest(Test):
    @with_rig
    async def test_an_array_is_read_into_an_array(self, rig: Rig) -> None:
        client, server = await rig.pair()
        source = numpy.arange(scaled(2 * MIB, 64 * KIB), dtype=numpy.float32).reshape(-1, 256)
        target = numpy.zeros_like(source)
        with rig.server_session.expose(source, Access.read) as region:
            await server.send(region.key(server).to_bytes())
            key = RemoteKey.from_bytes(await client.recv())
            await client.read(key, into=target)
            self.assertEqual(await client.read(key.slice(8, 12)), source[0, 2:5].tobytes())
            self.assertEqual(await client.read(key.slice(8, 0)), b"")
        self.assertTrue(numpy.array_equal(source, target))
        self.assertEqual((key.size, key.access), (source.nbytes, Access.read))
        self.assertEqual(client.counters().bytes_read, source.nbytes + 12)

    @with_rig
    async def test_an_mmap_is_written_and_cannot_be_closed_meanwhile(self, rig: Rig) -> None:
        client, server = await rig.pair()
        mapping = mmap.mmap(-1, 256 * KIB)
        with rig.server_session.expose(mapping, Access.write) as region:
            key = region.key(server)
            await client.write(key, pattern(256 * KIB))
            await client.write_and_notify(key.slice(10, 5), b"hello", b"done")
            self.assertEqual(await server.recv(), b"done")
            self.assertTrue(mapping[:] == pattern(256 * KIB)[:10] + b"hello" + pattern(256 * KIB)[15:])
            self.assertRaises(BufferError, mapping.close)
        mapping.close()

    @with_rig
    async def test_an_array_cannot_be_resized_while_a_part_of_it_is_held(self, rig: Rig) -> None:
        array = numpy.zeros(8)
        parts: list[Any] = [array, array[2:][2:], array.data, numpy.frombuffer(array[4:].data)]
        for part in parts:
            with rig.server_session.expose(part, Access.write):
                self.assertRaises(ValueError, array.resize, MIB, refcheck=False)
        del part, parts
        array.resize(MIB, refcheck=False)
        self.assertEqual(array.size, MIB)

    @with_rig
    async def test_allocated_memory_is_zeroed_and_outlives_its_session(self, rig: Rig) -> None:
        client, server = await rig.pair()
        rig.client_session.allocate(64 * KIB)[:] = pattern(64 * KIB)
        memory = rig.client_session.allocate(64 * KIB)
        self.assertTrue(memory == bytes(64 * KIB))
        self.assertEqual(len(rig.client_session.allocate(0)), 0)
        with rig.server_session.expose(pattern(64 * KIB), Access.read) as region:
            await client.read(region.key(server), into=memory)
        await rig.client_session.close()
        self.assertTrue(memory == pattern(64 * KIB))

    @with_rig
    async def test_allocated_memory_may_change_once_its_send_has_ended(self, rig: Rig) -> None:
        """On rxe, the peer reads such a message through a memory window, and nothing copies it."""
        client, server = await rig.pair()
        memory = rig.client_session.allocate(200 * KIB)

        async def send_all() -> None:
            for seed in range(4):
                memory[:] = pattern(len(memory), seed)
                await client.send(memory)
            memory[:] = bytes(len(memory))
            await client.close()

        sending = await started(send_all())
        received = [message async for message in server]
        await sending
        self.assertTrue(received == [pattern(len(memory), seed) for seed in range(4)])

    @with_rig
    async def test_a_batch_takes_tuples_and_arrays(self, rig: Rig) -> None:
        client, server = await rig.pair()
        triples = [(0, 6, 2), (2, 0, 3), (5, 5, 0)]
        forms: list[Any] = [triples, iter(triples), [list(triple) for triple in triples]]
        forms += [numpy.array(triples, kind) for kind in ("uint64", "int64", "int32", ">u8")]
        forms += [numpy.asfortranarray(triples), numpy.array(triples)[::-1]]
        for segments in forms:
            memory = bytearray(b"........")
            copy = bytearray(b"-----")
            with rig.server_session.expose(memory, Access.read_write) as region:
                await client.write_many(region.key(server), b"abcde", segments)
                await client.read_many(region.key(server), copy, triples if iter(segments) is segments else segments)
                await client.read_many(region.key(server), copy, [])
            self.assertEqual((memory, copy), (b"cde...ab", b"abcde"))

    @with_rig
    async def test_a_bad_batch_moves_nothing(self, rig: Rig) -> None:
        client, server = await rig.pair()
        memory = bytearray(8)
        region = rig.server_session.expose(memory, Access.read_write)
        cases: list[tuple[Any, type[Exception], str]] = [
            ([(0, 0, 1), (0, 8, 1)], OSError, "segment 1"),
            (numpy.array([(0, 0, 1), (0, -1, 1)]), OSError, "segment 1"),
            ([(0, 0, 1), (0, -1, 1)], ValueError, "remote offset must be from 0"),
            ([(0, 0)], ValueError, "three numbers"),
            (numpy.zeros((2, 4), "uint64"), ValueError, "three numbers"),
            (numpy.zeros((2, 3)), TypeError, "must be an int"),
            ((0, 0, 1), TypeError, "a segment must be a tuple"),
            (7, TypeError, "not iterable"),
        ]
        for segments, kind, words in cases:
            with self.assertRaisesRegex(kind, words):
                await client.write_many(region.key(server), b"abc", segments)
        self.assertEqual(await client.read(region.key(server)), bytes(8))

    @with_rig
    async def test_atomics_return_the_old_value(self, rig: Rig) -> None:
        client, server = await rig.pair()
        counter = numpy.zeros(1, numpy.uint64)
        region = rig.server_session.expose(counter, Access.read_write)
        key = region.key(server)
        if not HAS_ATOMICS:
            with self.assert_fails(errno.ENOTSUP):
                await client.fetch_add(key, 1)
            return
        olds = await asyncio.gather(*(client.fetch_add(key, 1) for _ in range(50)))
        self.assertEqual(sorted(olds), list(range(50)))
        self.assertEqual(await client.fetch_add(key, -8), 50)
        self.assertEqual(await client.compare_swap(key, 0, 1), 42)
        self.assertEqual(await client.compare_swap(key, 42, 2**64 - 1), 42)
        self.assertEqual(int(counter[0]), 2**64 - 1)
        for amount in (2**64, -(2**64)):
            with self.assertRaisesRegex(ValueError, "amount"):
                await client.fetch_add(key, amount)

    @with_rig
    async def test_an_operation_that_the_key_forbids_fails_alone(self, rig: Rig) -> None:
        client, server = await rig.pair()
        region = rig.server_session.expose(b"constant", Access.read)
        key = region.key(server)
        with self.assert_fails(errno.EACCES, "writing", PermissionError):
            await client.write(key, b"x")
        with self.assert_fails(errno.ERANGE):
            await client.read(key, into=bytearray(9))
        with self.assertRaisesRegex(TypeError, "read-only"):
            await client.read(key, into=bytes(8))
        with self.assertRaisesRegex(TypeError, "RemoteKey, not bytes"):
            await client.read(key.to_bytes())  # type: ignore[call-overload]
        with self.assertRaises(MemoryError):
            await client.read(RemoteKey(key.address, key.rkey, 2**63))
        self.assertEqual(await client.read(key), b"constant")

    @with_rig
    async def test_unfit_memory_is_not_exposed(self, rig: Rig) -> None:
        session = rig.server_session
        self.assertRaisesRegex(TypeError, "read-only", session.expose, b"constant", Access.write)
        self.assertRaisesRegex(TypeError, "not str", session.expose, "text", Access.read)
        self.assertRaisesRegex(TypeError, "objects", session.expose, numpy.array([None]), Access.write)
        self.assertRaisesRegex(ValueError, "contiguous", session.expose, numpy.ones(4)[::2], Access.read)
        self.assertRaisesRegex(ValueError, "Access, not 'rw'", session.expose, b"x", "rw")
        empty = bytearray()
        with self.assert_fails(errno.EINVAL, "empty"):
            session.expose(empty, Access.read)
        self.assertFalse(is_held(empty))

    @with_rig
    async def test_a_buffer_is_held_for_as_long_as_it_is_lent(self, rig: Rig) -> None:
        client, server = await rig.pair()
        region = rig.server_session.expose(bytearray(8), Access.read_write)
        key = region.key(server)
        buffer = bytearray(8)
        operations: list[Callable[[], Coroutine[Any, Any, None]]] = [
            lambda: client.read(key, into=buffer), lambda: client.write(key, buffer),
            lambda: client.write_and_notify(key, buffer, b""), lambda: client.read_many(key, buffer, [(0, 0, 8)]),
            lambda: client.write_many(key, buffer, [(0, 0, 8)]),
        ]
        for operation in operations:
            task = await started(operation())
            self.assertEqual(is_held(buffer), not task.done())
            await task
            self.assertFalse(is_held(buffer))

    @with_rig
    async def test_the_end_of_a_region_revokes_its_keys_and_releases_its_buffer(self, rig: Rig) -> None:
        memory = bytearray(8)
        for is_dropped in (False, True):
            client, server = await rig.pair()
            region = rig.server_session.expose(memory, Access.read)
            key = region.key(server)
            with self.assert_fails(errno.EINVAL, "another session"):
                region.key(client)
            self.assertTrue(is_held(memory))
            if is_dropped:
                del region
            else:
                region.close()
                region.close()
                with self.assert_closed():
                    region.key(server)
            self.assertFalse(is_held(memory))
            with self.assertRaises(OSError):
                await client.read(key)

    def test_a_key_is_a_value(self) -> None:
        key = RemoteKey(address=4096, rkey=7, size=100, access=Access.write)
        self.assertEqual({key, RemoteKey.from_bytes(key.to_bytes()), pickle.loads(pickle.dumps(key))}, {key})
        self.assertEqual(key.slice(10, 90), RemoteKey(4106, 7, 90, Access.write))
        self.assertRaises(OSError, key.slice, 10, 91)
        self.assertRaisesRegex(ValueError, "offset", key.slice, -1, 1)
        self.assertRaisesRegex(ValueError, "rkey", RemoteKey(0, 2**32, 1).to_bytes)
        with self.assert_fails(errno.EINVAL):
            RemoteKey.from_bytes(b"no key")


if __name__ == "__main__":
    unittest.main()
