"""Moves the pages of a language model's key-value cache from one process to another.

    kv_cache.py serve ADDRESS          holds a cache, as the process that has read the prompts would
    kv_cache.py fetch ADDRESS PROMPT   copies the pages of prompt 0, 1 or 2 into a cache of its own

One call asks where the pages are, and one batch of reads moves them. The server's Python code never touches them.
"""

import asyncio
import errno
import sys

import numpy
import uvrdma
from numpy.typing import NDArray

LAYERS = 4
PAGES = 64
PAGE_SHAPE = (2, 16, 4, 32)  # keys and values, tokens, heads, numbers in a head
PAGE_TABLES = {b"0": [3, 17, 4], b"1": [60, 9, 33, 34, 35, 2], b"2": [41]}
LOCATE = 1
KEY_SIZE = 24


def empty_cache() -> NDArray[numpy.float16]:
    return numpy.zeros((LAYERS, PAGES, *PAGE_SHAPE), numpy.float16)


def computed_cache() -> NDArray[numpy.float16]:
    """Stands in for the model. Both sides get the same numbers, so the client can check what has arrived."""
    return numpy.random.default_rng(seed=1).random(empty_cache().shape).astype(numpy.float16)


def offsets_of(pages: NDArray[numpy.int64], cache: NDArray[numpy.float16]) -> NDArray[numpy.int64]:
    """Each page has a piece in every layer."""
    layer_starts = numpy.arange(LAYERS) * cache.strides[0]
    return numpy.add.outer(layer_starts, pages * cache.strides[1]).ravel()


async def serve(address: str) -> None:
    async def serve_client(client: uvrdma.Endpoint) -> None:
        async def locate(call: uvrdma.Call) -> bytes:
            if call.request not in PAGE_TABLES:
                raise OSError(errno.ENOENT, "no such prompt")
            return region.key(client).to_bytes() + numpy.array(PAGE_TABLES[call.request], "<i8").tobytes()

        calls = uvrdma.Calls(client)
        calls.serve(locate)
        await calls.wait_closed()

    async with uvrdma.Session() as session:
        with session.expose(computed_cache(), uvrdma.Access.read) as region:
            listener = session.listen(address, serve_client)
            print("listening on", listener.address, flush=True)
            await asyncio.Event().wait()  # until Ctrl-C


async def fetch(address: str, prompt: str) -> None:
    cache = empty_cache()
    async with uvrdma.Session() as session:
        server = await session.connect(address)
        calls = uvrdma.Calls(server)
        reply = await calls.call(LOCATE, prompt.encode(), timeout=30)
        key = uvrdma.RemoteKey.from_bytes(reply[:KEY_SIZE])
        their_pages = numpy.frombuffer(reply, "<i8", offset=KEY_SIZE)
        own_pages = numpy.arange(len(their_pages))

        local = offsets_of(own_pages, cache)
        remote = offsets_of(their_pages, cache)
        sizes = numpy.full_like(local, cache.strides[1])
        await server.read_many(key, cache, numpy.column_stack([local, remote, sizes]))

    if not numpy.array_equal(cache[:, own_pages], computed_cache()[:, their_pages]):
        sys.exit("the pages differ")
    print(f"moved {len(own_pages)} pages of {LAYERS} layers, {sizes.sum()} bytes, over {server.transport}")


def main(arguments: list[str]) -> None:
    try:
        if len(arguments) == 2 and arguments[0] == "serve":
            asyncio.run(serve(arguments[1]))
        elif len(arguments) == 3 and arguments[0] == "fetch":
            asyncio.run(fetch(arguments[1], arguments[2]))
        else:
            sys.exit(__doc__)
    except OSError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main(sys.argv[1:])
