"""Makes asyncio use uvloop's loops, also in a program that knows nothing of them.

    on_uvloop.py SCRIPT [ARGUMENT...]
"""

import asyncio
import os
import runpy
import sys


def switch_to_uvloop() -> None:
    import uvloop

    # Event loop policies end with Python 3.16, and a loop factory would have to be passed by the program itself.
    for module in (asyncio, asyncio.events):
        setattr(module, "new_event_loop", uvloop.new_event_loop)

    async def is_on_uvloop() -> bool:
        return isinstance(asyncio.get_running_loop(), uvloop.Loop)

    assert asyncio.run(is_on_uvloop())


if __name__ == "__main__":
    switch_to_uvloop()
    del sys.argv[0]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
