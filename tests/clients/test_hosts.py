#!/usr/bin/env python3
"""Runs a session as a guest on the loops of Node and luv, and has each end in several ways.

    test_hosts.py BUILD_FOLDER node|lua
"""

import os
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import PIPE

SKIPPED = 77
PATIENCE = 60
BUILD = Path(sys.argv[1]).resolve()
SAMPLES = BUILD / "sample_app"
LUA_SAMPLES = Path(__file__).resolve().parents[2] / "sample_app/lua"

# These programs end with their standard input, while a listener and a client are open and referenced.
NODE_SERVER = "console.log(require('./uvrdma.node').listen('127.0.0.1:0', (text) => text).address);"
NODE_THAT_EXITS = NODE_SERVER + "process.stdin.resume().on('end', () => process.exit(0));"
NODE_WITH_WORKER = f"""
    const worker = new (require('node:worker_threads').Worker)(`{NODE_SERVER}`, {{ eval: true }});
    process.stdin.resume().on('end', () => worker.terminate());
"""
LUA_THAT_STOPS = """
    local uv = require('luv')
    print(require('uvrdma').listen('127.0.0.1:0', function(text) return text end).address)
    io.stdout:flush()
    local input = uv.new_pipe()
    input:open(0)
    input:read_start(function() uv.stop() end)
    uv.run()
"""


@contextmanager
def serving(folder: Path, *command: str) -> Iterator[str]:
    """Gives the server's address, and then ends its input. It must exit by itself, with 0 and with no complaint."""
    with subprocess.Popen(command, cwd=folder, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as server:
        try:
            assert server.stdout and select.select([server.stdout], [], [], PATIENCE)[0]
            words = server.stdout.readline().split()
            assert words, server.communicate()
            yield words[-1]
            complaints = server.communicate(timeout=PATIENCE)[1]
            assert (server.returncode, complaints) == (0, ""), (command, server.returncode, complaints)
        finally:
            server.kill()


def ticks_at(address: str, text: str) -> int:
    reply = subprocess.check_output([SAMPLES / "coro_client", address, text], text=True, timeout=PATIENCE)
    assert reply.startswith(f"{text} after "), reply
    return int(reply.split()[-2])


def check_sample(folder: Path, *command: str) -> None:
    with serving(folder, *command, "127.0.0.1:0") as address:
        first = ticks_at(address, "zwölf")
        deadline = time.monotonic() + PATIENCE
        while ticks_at(address, "again") < first + 3:
            assert time.monotonic() < deadline, "the host's timer stands still"
        ticks_at(address, "stop")


def check_ends_with_open_client(folder: Path, *command: str) -> None:
    with ExitStack() as at_end:
        with serving(folder, *command) as address:
            cat = subprocess.Popen([SAMPLES / "tool/uvrdma", "cat", address], stdin=PIPE, stdout=PIPE, stderr=PIPE)
            client = at_end.enter_context(cat)
            at_end.callback(client.kill)
            assert client.stdin and client.stdout
            client.stdin.write(b"hello")
            client.stdin.flush()
            assert client.stdout.read(5) == b"hello"


def skip_unless(is_there: object, what: str) -> None:
    if not is_there:
        print(f"skipped: {what} is missing; run tests/install-packages test, and set the build up again")
        sys.exit(SKIPPED)


def node() -> None:
    folder = SAMPLES / "node"
    skip_unless(shutil.which("node") and (folder / "uvrdma.node").exists(), "Node")
    check_sample(folder, "node", "server.js")
    check_ends_with_open_client(folder, "node", "-e", NODE_THAT_EXITS)
    check_ends_with_open_client(folder, "node", "-e", NODE_WITH_WORKER)

    client = ["node", str(folder / "client.js")]
    with serving(folder, "node", "server.js", "127.0.0.1:0") as address:
        replies = subprocess.check_output([*client, address, "one", "zwölf"], text=True, timeout=PATIENCE)
        assert [line.split()[1] for line in replies.splitlines()] == ["one", "zwölf"], replies
        ticks_at(address, "stop")
    late = subprocess.run([*client, address, "anyone?"], capture_output=True, text=True, timeout=PATIENCE)
    assert late.returncode == 1 and "nobody listens" in late.stderr, late


def lua() -> None:
    has_luv = shutil.which("luajit") and subprocess.run(["luajit", "-l", "luv", "-e", ""]).returncode == 0
    skip_unless(has_luv, "LuaJIT or luv")
    check_sample(LUA_SAMPLES, "luajit", "server.lua")
    check_ends_with_open_client(LUA_SAMPLES, "luajit", "-e", LUA_THAT_STOPS)


if __name__ == "__main__":
    # Such variables can make Node print warnings of its own.
    for name in [name for name in os.environ if name.startswith("NODE_")]:
        del os.environ[name]
    os.environ["LD_LIBRARY_PATH"] = str(BUILD / "lib")
    for shared_memory in ("on", "off"):
        os.environ["UVRDMA_SHARED_MEMORY"] = shared_memory
        {"node": node, "lua": lua}[sys.argv[2]]()
