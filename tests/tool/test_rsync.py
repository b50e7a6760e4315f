"""Runs the man page's recipe for rsync as it is written, with only its addresses and its path replaced."""

import os
import random
import re
import signal
import socket
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from harness import HOST, MIB, PATIENCE, TOOL, ToolTest, await_true

DAEMON_PORT = 8730
FORWARDER_PORT = 8731
NOBODY = 65534
BIG_SIZE = 3 * MIB
# The recipe's ports are fixed, so each run of the tests has loopback addresses of its own.
OWN_HOST, TAP_HOST = (socket.inet_ntoa((127 << 24 | os.getpid() << 2 | last).to_bytes(4, "big")) for last in (1, 2))


def example(words: str) -> str:
    """The one example of the man page that has these words."""
    page = Path(TOOL).with_name("uvrdma.1").read_text().replace("\\-", "-").replace("\\e", "\\")
    [block] = [block for block in re.findall(r"^\.RS\n\.nf\n(.*?)^\.fi", page, re.S | re.M) if words in block]
    return str(block).replace("127.0.0.1", OWN_HOST)


def contents(tree: Path) -> dict[Path, object]:
    def describe(path: Path) -> object:
        return path.stat().st_mode, path.is_file() and (int(path.stat().st_mtime), path.read_bytes())

    return {path.relative_to(tree): describe(path) for path in tree.rglob("*")}


def kill_group(shell: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)


class Tap:
    """Stands before the daemon, counts the bytes that go there, and drops those of a connection beyond `limit`."""

    def __init__(self) -> None:
        self.limit: int | None = None
        self.count = 0
        # The daemon could not have the same port if it listened on all addresses.
        self.door = socket.create_server((TAP_HOST, DAEMON_PORT))
        threading.Thread(target=self.serve, daemon=True).start()

    def close(self) -> None:
        self.door.shutdown(socket.SHUT_RDWR)
        self.door.close()

    def serve(self) -> None:
        with suppress(OSError):
            while True:
                client = self.door.accept()[0]
                daemon = socket.create_connection((OWN_HOST, DAEMON_PORT))
                with client, daemon:
                    for way in ((client.dup(), daemon.dup(), True), (daemon.dup(), client.dup(), False)):
                        threading.Thread(target=self.pass_on, args=way, daemon=True).start()

    def pass_on(self, source: socket.socket, target: socket.socket, is_to_daemon: bool) -> None:
        room = self.limit if is_to_daemon else None
        with source, target, suppress(OSError):
            with suppress(OSError):
                while piece := source.recv(MIB):
                    if room is not None:
                        piece = piece[:room]
                        room -= len(piece)
                    if is_to_daemon:
                        self.count += len(piece)
                    target.sendall(piece)
            target.shutdown(socket.SHUT_WR)


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((OWN_HOST, port)) == 0


class RsyncTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.data = self.folder / "data"
        self.data.mkdir()
        if os.getuid() == 0:  # the daemon then works as nobody
            self.folder.chmod(0o755)
            os.chown(self.data, NOBODY, NOBODY)
        self.tree = self.folder / "tree"
        (self.tree / "deep/empty").mkdir(parents=True)
        (self.tree / "a smäll file").write_text("green")
        (self.tree / "deep/big").write_bytes(random.Random(1).randbytes(BIG_SIZE))
        (self.tree / "deep/script").touch(0o700)

        self.check_ends(self.shell(example("/dev/urandom")))
        (self.folder / "rsyncd.conf").write_text(example("[data]").replace("/srv/data", str(self.data)))
        self.tap = self.enterContext(closing(Tap()))
        server = example("--to-tcp").replace(f":7471 {OWN_HOST}", f"{HOST}:0 {TAP_HOST}")
        await_true(lambda: not is_open(DAEMON_PORT))  # the previous test's daemon may still be dying
        self.address = self.start_forwarder(server)[1]
        await_true(lambda: is_open(DAEMON_PORT))

    def shell(self, script: str) -> "subprocess.Popen[bytes]":
        environment = os.environ | {"PATH": f"{Path(TOOL).parent}:{os.environ['PATH']}"}
        shell = subprocess.Popen(["sh", "-ec", script], cwd=self.folder, env=environment, stdin=DEVNULL, stderr=PIPE,
                                 start_new_session=True)
        self.enterContext(shell)
        self.addCleanup(kill_group, shell)
        return shell

    def start_forwarder(self, script: str) -> "tuple[subprocess.Popen[bytes], str]":
        shell = self.shell(script + "wait $!")
        assert shell.stderr
        line = shell.stderr.readline().decode()
        self.assertIn("listening on ", line)
        return shell, line.split()[-1]

    def start_own_forwarder(self) -> "subprocess.Popen[bytes]":
        return self.start_forwarder(example("--from-tcp").replace("storage-1", self.address))[0]

    def test_a_tree_that_is_cut_off_in_mid_file_is_resumed_and_pulled_back(self) -> None:
        push = example("tree rsync://")
        stored = self.data / "tree"
        forwarder = self.start_own_forwarder()
        self.tap.limit = BIG_SIZE * 3 // 4
        rsync = self.shell(push)

        def has_stored_half() -> bool:
            if rsync.poll() is not None:
                self.fail("rsync has ended too early: " + self.check_ends(rsync))
            return any(path.stat().st_size > BIG_SIZE // 2 for path in stored.glob("deep/.big.*"))

        await_true(has_stored_half)
        kill_group(forwarder)
        self.assertNotEqual(rsync.wait(PATIENCE), 0)
        # The daemon now moves its temporary file to where a resume finds it.
        await_true(lambda: not list(stored.glob("deep/.big.*")))
        self.assertFalse((stored / "deep/big").exists())

        await_true(lambda: not is_open(FORWARDER_PORT))
        self.start_own_forwarder()
        self.tap.limit = None
        self.tap.count = 0
        self.check_ends(self.shell(push))
        self.assertLess(self.tap.count, BIG_SIZE * 2 // 3)
        self.assertTrue(contents(stored) == contents(self.tree))

        self.check_ends(self.shell(example("/data/tree/ copy")))
        self.assertTrue(contents(self.folder / "copy") == contents(self.tree))

    def test_neither_the_forwarder_nor_the_daemon_serves_without_the_secret(self) -> None:
        stranger = self.shell(f"uvrdma ping {self.address}")
        self.assertIn("needs a secret", self.check_ends(stranger, 1))
        neighbour = self.shell(f"RSYNC_PASSWORD=guess rsync -a tree rsync://me@{OWN_HOST}:{DAEMON_PORT}/data/")
        self.assertIn("auth failed", self.check_ends(neighbour, 5))
        self.assertEqual(os.listdir(self.data), [])
