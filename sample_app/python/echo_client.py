import asyncio
import sys
import uvrdma


async def main() -> None:
    async with uvrdma.Session() as session:
        server = await session.connect(sys.argv[1])
        await server.send(sys.argv[2].encode())
        print(f"echo over {server.transport}: {(await server.recv()).decode()}")
asyncio.run(main())
