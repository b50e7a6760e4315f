"""The code that doc/python.md shows beside the samples."""

import asyncio
import errno
import hmac
import unittest

import numpy
import uvrdma
from numpy.typing import NDArray
from python_rig import GROUP, HAS_ATOMICS, HOST, Rig, Test, echo, with_rig

COLOURS = {b"sky": b"blue"}
COMMIT = 1
TOKEN = b"a token"


async def offer(session: uvrdma.Session, peer: uvrdma.Endpoint, weights: NDArray[numpy.uint64]) -> None:
    with session.expose(weights, uvrdma.Access.read_write) as region:
        await peer.send(region.key(peer).to_bytes())
        await peer.recv()  # the peer has finished


async def use_memory(peer: uvrdma.Endpoint, array: NDArray[numpy.uint64]) -> int:
    key = uvrdma.RemoteKey.from_bytes(await peer.recv())
    await peer.read(key, into=array)
    await peer.write(key.slice(8, 8), array[-1:])
    await peer.read_many(key, array, [(0, 8, 8), (8, 0, 8)])  # each is (local offset, remote offset, size)
    old_value = await peer.fetch_add(key, 1)
    await peer.send(b"finished")
    return old_value


async def serve_calls(peer: uvrdma.Endpoint) -> None:
    async def look_up(call: uvrdma.Call) -> bytes:
        if call.request not in COLOURS:
            raise OSError(errno.ENOENT, "no such key")
        return COLOURS[call.request]

    calls = uvrdma.Calls(peer)
    calls.serve(look_up)
    await calls.wait_closed()


async def make_call(session: uvrdma.Session, address: str) -> bytes:
    calls = uvrdma.Calls(await session.connect(address))
    reply = await calls.call(7, b"sky", timeout=60)
    return reply


async def commit(peer: uvrdma.Endpoint, calls: uvrdma.Calls, pages: list[tuple[uvrdma.RemoteKey, bytes]]) -> None:
    writes = [peer.write(key, page) for key, page in pages]
    await asyncio.gather(calls.call(COMMIT), *writes)


async def multicast(session: uvrdma.Session, address: str, interface: str) -> tuple[bytes, str]:
    async with await session.join(address, network_interface=interface) as group:
        await group.send(b"to all")
        message, sender = await group.recv()
    return message, sender


def check_token(request: uvrdma.Request) -> None:
    if hmac.compare_digest(request.private_data, TOKEN):
        request.accept()
    else:
        request.reject(b"wrong token")


class Model:
    def __init__(self, value: float) -> None:
        self.weight = numpy.full(3, value)

    def state_dict(self) -> dict[str, NDArray[numpy.float64]]:
        return {"weight": self.weight}


def move_model(trained: Model, served: Model, address: str) -> None:
    with uvrdma.blocking.Session() as session:
        publication = uvrdma.tensors.publish(session, address, trained.state_dict())  # in the trainer
        uvrdma.tensors.fetch(session, publication.address, into=served.state_dict())  # in a server


class BlockingManualTest(Test):
    def test_tensors(self) -> None:
        served = Model(0)
        move_model(Model(7), served, f"{HOST}:0")
        self.assertEqual(list(served.weight), [7, 7, 7])


class ManualTest(Test):
    @with_rig
    async def test_remote_memory(self, rig: Rig) -> None:
        client, server = await rig.pair()
        weights = numpy.array([10, 20, 30], numpy.uint64)
        array = numpy.zeros_like(weights)
        offering = asyncio.create_task(offer(rig.server_session, server, weights))
        if HAS_ATOMICS:
            self.assertEqual(await use_memory(client, array), 10)
            await offering
        else:
            with self.assert_fails(errno.ENOTSUP):
                await use_memory(client, array)
            offering.cancel()
        self.assertEqual(list(array), [30, 10, 30])
        self.assertEqual(list(weights), [11 if HAS_ATOMICS else 10, 30, 30])

    @with_rig
    async def test_calls(self, rig: Rig) -> None:
        self.assertEqual(await make_call(rig.client_session, rig.listen(serve_calls).address), b"blue")

    @with_rig
    async def test_on_request(self, rig: Rig) -> None:
        listener = rig.listen(echo, on_request=check_token)
        self.assertTrue((await rig.connect(listener, private_data=TOKEN)).is_open)
        with self.assert_fails(errno.ECONNREFUSED, "wrong token"):
            await rig.connect(listener)

    @with_rig
    async def test_order(self, rig: Rig) -> None:
        client, server = await rig.pair()
        memory = bytearray(2)
        region = rig.server_session.expose(memory, uvrdma.Access.write)
        key = region.key(server)
        committed = []

        async def keep(_: uvrdma.Call) -> None:
            committed.append(bytes(memory))

        uvrdma.Calls(server).serve(keep)
        await commit(client, uvrdma.Calls(client), [(key.slice(0, 1), b"a"), (key.slice(1, 1), b"b")])
        self.assertEqual(committed, [b"ab"])

    @with_rig
    async def test_multicast(self, rig: Rig) -> None:
        self.assertEqual((await multicast(rig.client_session, GROUP, HOST))[0], b"to all")


if __name__ == "__main__":
    unittest.main()
