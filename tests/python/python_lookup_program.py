"""Listens on a name whose lookup waits for another thread of Python.

The variable RESOLV_HOST_CONF names a FIFO, which the C library reads in its first lookup.
"""

import asyncio
import os
import threading

import uvrdma
from python_rig import echo


def let_lookup_go_on() -> None:
    with open(os.environ["RESOLV_HOST_CONF"], "w") as fifo:  # this returns once the lookup has opened it too
        fifo.write("\n")
        print("another thread has run", flush=True)


async def main() -> None:
    threading.Thread(target=let_lookup_go_on, daemon=True).start()
    async with uvrdma.Session() as session:
        session.listen("localhost:0", echo, transport=uvrdma.Transport.software)


asyncio.run(main())
