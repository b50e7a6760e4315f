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
from contextlib import contextmanager
from pathlib import Path

SKIPPED = 77
PATIENCE = 60
BUILD = Path(sys.argv[1]).resolve()
SAMPLES = BUILD / "sample_app"
LUA_SAMPLES = Path(__file__).resolve().parents[2] / "sample_app/lua"

# Each of these ends the program at its client's first message, with the listener and that client still open.
NODE_SERVER = "console.log(require('./uvrdma.node').listen('127.0.0.1:0', () => { %s; return 'bye'; }).address);"
NODE_WORKER = """
    const { Worker } = require('node:worker_threads');
    const worker = new Worker(`%s`, { eval: true });
    worker.on('message', () => worker.terminate());
""" % (NODE_SERVER % "require('node:worker_threads').parentPort.postMessage('end')")
LUA_SERVER = """
    local uv = require('luv')
    print(require('uvrdma').listen('127.0.0.1:0', function() %s return 'bye' end).address)
    io.stdout:flush()
    uv.run()
"""


@contextmanager
def serving(folder: Path, *command: str) -> Iterator[str]:
    """Gives the server's address. In the end the server must exit by itself, with 0 and with no complaint."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout and select.select([server.stdout], [], [], PATIENCE)[0]
            words = server.stdout.readline().split()
            assert words, server.communicate()
            yield words[-1]
            complaints = server.communicate(timeout=PATIENCE)[1]
            assert (server.returncode, complaints) == (0, ""), (command, server.returncode, complaints)
        finally:
            server.kill()


def ask(address: str, text: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([SAMPLES / "coro_client", address, text], capture_output=True, text=True, timeout=PATIENCE)


def ticks_at(address: str, text: str) -> int:
    result = ask(address, text)
    assert result.returncode == 0 and result.stdout.startswith(f"{text} after "), result
    return int(result.stdout.split()[-2])


def check_sample(folder: Path, *command: str) -> None:
    with serving(folder, *command, "127.0.0.1:0") as address:
        first = ticks_at(address, "zwölf")
        deadline = time.monotonic() + PATIENCE
        while ticks_at(address, "again") < first + 3:
            assert time.monotonic() < deadline, "the host's timer stands still"
        ticks_at(address, "stop")


def check_ends_with_open_client(folder: Path, *command: str) -> None:
    with serving(folder, *command) as address:
        result = ask(address, "end now")
        assert result.stdout == "bye\n" or "connection with" in result.stderr, result


def skip_unless(is_there: object, what: str) -> None:
    if not is_there:
        print(f"skipped: {what} is missing; run tests/install-packages test, and set the build up again")
        sys.exit(SKIPPED)


def node() -> None:
    folder = SAMPLES / "node"
    skip_unless(shutil.which("node") and (folder / "uvrdma.node").exists(), "Node")
    check_sample(folder, "node", "server.js")
    check_ends_with_open_client(folder, "node", "-e", NODE_SERVER % "process.exit(0)")
    check_ends_with_open_client(folder, "node", "-e", NODE_WORKER)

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
    for ending in ("uv.stop()", "uv.new_timer():start(0, 0, uv.stop)"):
        check_ends_with_open_client(LUA_SAMPLES, "luajit", "-e", LUA_SERVER % ending)


if __name__ == "__main__":
    # Such variables can make Node print warnings of its own.
    for name in [name for name in os.environ if name.startswith("NODE_")]:
        del os.environ[name]
    os.environ["LD_LIBRARY_PATH"] = str(BUILD / "lib")
    for shared_memory in ("on", "off"):
        os.environ["UVRDMA_SHARED_MEMORY"] = shared_memory
        {"node": node, "lua": lua}[sys.argv[2]]()
