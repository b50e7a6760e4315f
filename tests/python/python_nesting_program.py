"""Runs the event loop within a task that a message has woken, as a notebook does for a blocking wrapper."""

import asyncio
import importlib

import uvrdma
from python_rig import Rig, echo


async def round_trip(peer: uvrdma.Endpoint, message: bytes) -> bytes:
    await peer.send(message)
    return await peer.recv()


async def main() -> None:
    async def pass_on(client: uvrdma.Endpoint) -> None:
        await client.send(loop.run_until_complete(round_trip(backend, b"handler")))

    rig = Rig()
    backend = await rig.connect(rig.listen(echo))
    replies = [await round_trip(backend, b"outer"), loop.run_until_complete(round_trip(backend, b"inner"))]
    replies.append(await (await rig.connect(rig.listen(pass_on))).recv())
    print(replies)
    rig.abort()


loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
importlib.import_module("nest_asyncio").apply(loop)
loop.run_until_complete(main())
