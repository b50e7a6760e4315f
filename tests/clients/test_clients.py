#!/usr/bin/env python3
"""Runs the clients in other languages against the C++ servers, and the C server against two kinds of client.

    test_clients.py BUILD_FOLDER c|csharp
    test_clients.py BUILD_FOLDER windows WINDOWS_BUILD_FOLDER
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SKIPPED = 77
BUILD = Path(sys.argv[1])
SAMPLES = BUILD / "sample_app"
ROOT = Path(__file__).resolve().parents[2]
CSHARP_ASSEMBLY = BUILD / "lib/bindings/csharp/Uvrdma.Net.dll"
MCS = ("mcs", "-warn:4", "-warnaserror+")


@contextmanager
def running(*command: object) -> Iterator[Iterator[str]]:
    """Gives the last word of each line that the command prints."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield (line.split()[-1] for line in server.stdout)
        finally:
            server.kill()


def run(*command: object, status: int = 0) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    assert result.returncode == status, result
    return result.stdout + result.stderr


def need(*things: str | Path) -> None:
    for thing in things:
        if not (thing.exists() if isinstance(thing, Path) else shutil.which(thing)):
            print(f"skipped: {thing} is missing; run tests/install-packages test, and set the build up again")
            sys.exit(SKIPPED)


def check_memory_client(*command: object) -> None:
    with running(SAMPLES / "memory_server", "127.0.0.1:0") as words:
        address = next(words)
        output = run(*command, address)
        print(output)
        assert all(f"{what} verified" in output for what in ("send", "read", "write"))
        assert "verified" in (next(words), next(words))
    assert "nobody listens" in run(*command, address, status=1)


def c() -> None:
    check_memory_client(SAMPLES / "c_client")
    with running(SAMPLES / "c_server", 0, "127.0.0.1:0") as words:
        tcp_port, rdma_port = next(words), next(words)
        with socket.create_connection(("127.0.0.1", int(tcp_port)), 60) as client:
            for text in ("one", "two"):
                client.sendall(text.encode())
                assert client.recv(10).decode() == text.upper()
                assert run(SAMPLES / "coro_client", f"127.0.0.1:{rdma_port}", text) == text.upper() + "\n"
    with running(SAMPLES / "tcp_echo") as words:
        with socket.create_connection(("127.0.0.1", int(next(words))), 60) as client:
            client.sendall(b"before the port")
            client.shutdown(socket.SHUT_WR)
            assert client.makefile("rb").read() == b"before the port"


def check_csharp_without_memory() -> None:
    with tempfile.TemporaryDirectory() as folder:
        assembly = Path(folder, CSHARP_ASSEMBLY.name)
        run(*MCS, "-target:library", f"-out:{assembly}", *(ROOT / "lib/bindings/csharp").glob("*.cs"))
        assert b"Memory`1" in CSHARP_ASSEMBLY.read_bytes()
        assert b"Memory`1" not in assembly.read_bytes()


def check_csharp_tells_of_lost_work() -> None:
    words_of_way = {
        "unheard": "connection with", "writer": "writer: ", "unobserved": "max_message_size",
        "unobserved-memory": "max_message_size", "escaped": "max_message_size", "disposed": "disposed",
        "exit": "without closing", "answer": "dropped",
    }
    os.environ.pop("UVRDMA_LOG", None)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "LosingProgram.exe")
        run(*MCS, f"-out:{program}", f"-reference:{CSHARP_ASSEMBLY}", ROOT / "tests/clients/LosingProgram.cs")
        for path in ("tcp", "shared-memory"):
            for way, words in words_of_way.items():
                lines = run("mono", program, way, path).splitlines()
                assert len(lines) == 1 and words in lines[0] and "lost" in lines[0], (way, path, lines)
            for way in ("heard", "caught", "idle", "closed", "answer-heard"):
                assert not (output := run("mono", program, way, path)), (way, path, output)
        assert not run("env", "UVRDMA_LOG=off", "mono", program, "unheard", "tcp")
        with running("sh", "-c", 'exec "$@" 2>&1', "-", "mono", program, "running", "tcp") as last_words:
            assert next(last_words, None)


def csharp() -> None:
    need("mono", SAMPLES / "MemoryClient.exe")
    os.environ.update(MONO_PATH=str(CSHARP_ASSEMBLY.parent), LD_LIBRARY_PATH=str(BUILD / "lib"))
    check_memory_client("mono", SAMPLES / "MemoryClient.exe")
    run("mono", BUILD / "tests/BindingTest.exe")
    print(run("mono", BUILD / "tests/Suite.exe", ROOT))
    check_csharp_without_memory()
    check_csharp_tells_of_lost_work()


def check_private_files_stay_private(sender: tuple[object, ...], receiver: tuple[object, ...], folder: Path) -> None:
    """Wine turns a file's mode into the rights of Windows, and back. It gives a user's rights to the group too."""
    folder.mkdir()
    source = folder / "source"
    target = folder / "received"
    target.mkdir()
    with running("sh", "-c", 'umask 022; exec "$@" 2>&1', "-", *receiver, "cp", "--listen", "127.0.0.1:0", target,
                 "--overwrite") as words:
        address = next(words)
        for mode, replaced_mode, is_public in ((0o600, None, False), (0o640, None, False), (0o644, None, True),
                                               (0o600, 0o644, False), (0o644, 0o600, False), (0o644, 0o644, True)):
            copy = target / f"zwölf 十二 {mode:o} {replaced_mode}"
            if replaced_mode:
                copy.touch()
                copy.chmod(replaced_mode)
            source.write_text(copy.name)
            source.chmod(mode)
            run(*sender, "cp", source, address, copy.name)
            assert copy.read_text() == copy.name
            assert copy.stat().st_mode & 0o606 == (0o604 if is_public else 0o600), (copy, oct(copy.stat().st_mode))


def windows() -> None:
    need("wine", SAMPLES / "memory_server", SAMPLES / "tool/uvrdma")
    samples = Path(sys.argv[3], "sample_app")
    check_memory_client("wine", samples / "memory_client.exe")
    check_memory_client("wine", samples / "c_client.exe")
    tool = ("wine", samples / "tool/uvrdma.exe")
    assert "NetworkDirect" in run(*tool, "info")
    folder = Path(sys.argv[3], "copies")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with running("sh", "-c", 'exec "$@" 2>&1', "-", SAMPLES / "tool/uvrdma", "cp", "--listen", "127.0.0.1:0",
                 folder) as words:
        address = next(words)
        assert "this is uvrdma cp" in run(*tool, "ping", address, status=1)
        run(*tool, "cp", tool[1], address)
        assert (folder / "uvrdma.exe").read_bytes() == tool[1].read_bytes()
    check_private_files_stay_private(tool, (SAMPLES / "tool/uvrdma",), folder / "from-windows")
    check_private_files_stay_private((SAMPLES / "tool/uvrdma",), tool, folder / "to-windows")
    # Each system has an OpenSSL of its own, and its own line ending.
    (folder / "lf").write_bytes(b"sixteen bytes...\n")
    (folder / "crlf").write_bytes(b"sixteen bytes...\r\n")
    with running("sh", "-c", 'exec "$@" 2>&1', "-", SAMPLES / "tool/uvrdma", "ping", "--listen", "127.0.0.1:0",
                 "--secret-file", folder / "lf") as words:
        output = run(*tool, "ping", "--count", 1, next(words), "--secret-file", folder / "crlf")
        assert "(encrypted)" in output and "round trip" in output, output
    with running(SAMPLES / "cache_server", "127.0.0.1:0") as words:
        assert "the peer says: no such key" in run("wine", samples / "cache_client.exe", next(words), "colour")


if __name__ == "__main__":
    {"c": c, "csharp": csharp, "windows": windows}[sys.argv[2]]()
