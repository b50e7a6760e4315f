import asyncio
import sys
import uvrdma


async def main() -> None:
    async def echo(peer: uvrdma.Endpoint) -> None:
        async for message in peer:
            await peer.send(message)

    async with uvrdma.Session() as session:
        print("listening on", session.listen(sys.argv[1], echo).address, flush=True)
        await asyncio.Event().wait()  # until Ctrl-C
asyncio.run(main())
