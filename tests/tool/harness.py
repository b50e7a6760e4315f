"""What the tests of the uvrdma tool share. They run in the build folder, on TEST_HOST or else on loopback."""

import os
import re
import select
import signal
import socket
import struct
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

TOOL = str(Path("sample_app/tool/uvrdma").resolve())
HOST = os.environ.get("TEST_HOST", "127.0.0.1")
IN_LAB = HOST != "127.0.0.1"
TRANSPORT = "verbs" if IN_LAB else "software"
MIB = 1 << 20
PATIENCE = 300


def tool(*words: str, **options: Any) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([TOOL, *words], capture_output=True, text=True, timeout=PATIENCE, **options)


def await_true(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "what the test waits for did not happen"
        time.sleep(0.002)


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def read_to_end(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as incoming:
        return incoming.read()


def watched_descriptors(process: "subprocess.Popen[bytes]") -> list[int]:
    """libuv tells the kernel what to watch only once its loop runs, so until then there are none."""
    descriptions = ""
    for descriptor in Path(f"/proc/{process.pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            descriptions += descriptor.read_text()
    return [int(number) for number in re.findall(r"tfd: +(\d+)", descriptions)]


def await_complaint(process: "subprocess.Popen[bytes]") -> str:
    """The next line of its standard error."""
    assert process.stderr
    is_readable = select.select([process.stderr], [], [], PATIENCE)[0]
    assert is_readable, "the process says nothing"
    return process.stderr.readline().decode()


@contextmanager
def stopped(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """The process finds all that happens meanwhile at once, as on a busy machine."""
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


class ToolTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        os.environ["UVRDMA_TRANSPORT"] = TRANSPORT

    def start(self, *words: str, **options: Any) -> "subprocess.Popen[bytes]":
        process = self.enterContext(subprocess.Popen([TOOL, *words], stderr=subprocess.PIPE, **options))
        self.addCleanup(process.kill)
        return process

    def serve(self, *words: str, **options: Any) -> "tuple[subprocess.Popen[bytes], str]":
        """Starts a command that listens, and gives its address too."""
        process = self.start(*words, **options)
        assert process.stderr
        line = process.stderr.readline().decode()
        self.assertIn("listening on ", line)
        return process, line.split()[-1]

    def check_ends(self, process: "subprocess.Popen[bytes]", status: int = 0) -> str:
        assert process.stderr
        process.wait(PATIENCE)
        errors = process.stderr.read().decode()
        self.assertEqual(process.returncode, status, errors)
        return errors
