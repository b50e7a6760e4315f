#!/usr/bin/env python3
"""Pairs two releases' peer programs, and their "uvrdma cp", with each release as the server in turn.

    pair_releases.py OLD_PEER OLD_TOOL NEW_PEER NEW_TOOL software|verbs HOST...

With "software" the programs choose their own transport, as they do for a user who has no device. The old
programs then also run on the new library, where they must share memory.
"""

import os
import random
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, NamedTuple

PATIENCE_S = 120
FILE_SIZES = [0, 9, (2 << 20) + 1]
STEPS = ["a burst", "a burst after a pause", "messages of all sizes", "keys", "a stream", "a graceful close"]


class Release(NamedTuple):
    name: str
    peer: str
    tool: str


@contextmanager
def started(*command: str) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def address_of(server: "subprocess.Popen[str]") -> str:
    assert server.stdout
    line = server.stdout.readline()
    if "listening on " not in line:
        sys.exit(f"{server.args!r} does not listen: {line}")
    return line.split()[-1]


def outputs_of(*processes: "subprocess.Popen[str]") -> list[str]:
    """Waits for all to end with status 0. If one does not, this shows how far each has come, and exits."""
    try:
        has_passed = all(process.wait(PATIENCE_S) == 0 for process in processes)
    except subprocess.TimeoutExpired:
        print(f"There is no end after {PATIENCE_S} s.")
        has_passed = False
    for process in processes:
        process.kill()
    outputs = [process.communicate()[0] for process in processes]
    if not has_passed:
        for process, output in zip(processes, outputs):
            print(f"{process.args!r} ended with status {process.returncode}:\n{output}")
        sys.exit(1)
    return outputs


def check_conversation(server: Release, client: Release, host: str, transport: str, shares: bool = False) -> None:
    sharing = "memory is shared" if shares else "memory is not shared"
    with started(server.peer, "server", f"{host}:0") as listening:
        with started(client.peer, "client", address_of(listening)) as calling:
            outputs = outputs_of(calling, listening)
    for output in outputs:
        # A line that the library has logged fails this too.
        if output.splitlines() != [f"connected on {transport}", sharing, *STEPS]:
            sys.exit(f"A peer's output is not as expected:\n{output}")


def check_copies(server: Release, client: Release, host: str) -> None:
    with tempfile.TemporaryDirectory() as sources, tempfile.TemporaryDirectory() as copies:
        with started(server.tool, "cp", "--listen", f"{host}:0", copies) as receiver:
            address = address_of(receiver)
            for size in FILE_SIZES:
                source = Path(sources, f"{size} bytes")
                source.write_bytes(random.Random(size).randbytes(size))
                with started(client.tool, "cp", str(source), address) as sender:
                    outputs_of(sender)
                if Path(copies, source.name).read_bytes() != source.read_bytes():
                    sys.exit(f"The copy of {size} bytes differs.")
            receiver.send_signal(signal.SIGINT)
            outputs_of(receiver)


def library_of(program: str) -> Path:
    libraries = subprocess.run(["ldd", program], stdout=subprocess.PIPE, text=True, check=True).stdout
    return Path(re.findall(r"libuvrdma\S* => (.*) \(", libraries)[0]).resolve()


def main(old: Release, new: Release, transport: str, hosts: list[str]) -> None:
    # Both libraries have one soname, so LD_LIBRARY_PATH could make this a test of one release against itself.
    if library_of(old.peer) == library_of(new.peer) or library_of(old.tool) == library_of(new.tool):
        sys.exit("The programs of both releases load the same library.")
    os.environ["UVRDMA_TRANSPORT"] = "verbs" if transport == "verbs" else "automatic"
    for host in hosts:
        for server, client in ((old, new), (new, old)):
            print(f"{server.name} server and {client.name} client on {host}", flush=True)
            check_conversation(server, client, host, transport)
            check_copies(server, client, host)
    if transport == "software":
        print("old programs on the new library", flush=True)
        os.environ["LD_LIBRARY_PATH"] = str(library_of(new.peer).parent)
        check_conversation(old, old, hosts[0], transport, shares=True)
        check_copies(old, old, hosts[0])


if __name__ == "__main__":
    if len(sys.argv) < 7:
        sys.exit(__doc__)
    main(Release("old", *sys.argv[1:3]), Release("new", *sys.argv[3:5]), sys.argv[5], sys.argv[6:])
