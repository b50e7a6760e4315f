import hashlib
import os
import pty
import random
import socket
import subprocess
from pathlib import Path
from subprocess import DEVNULL, PIPE

from harness import HOST, IN_LAB, MIB, PATIENCE, ToolTest, read_to_end, reset, stopped, tool


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


class CatTest(ToolTest):
    def test_an_archive_passes_through_pipes_and_files(self) -> None:
        piece = random.Random(1).randbytes(MIB)
        with (self.folder / "data").open("wb") as data:
            for index in range(64 if IN_LAB else 1024):
                data.write(index.to_bytes(4, "big") + piece)
        archive = ["tar", "-c", "-C", str(self.folder), "data"]
        copy = self.folder / "copy.tar"

        with copy.open("wb") as output, subprocess.Popen(archive, stdout=PIPE) as tar:
            server, address = self.serve("cat", "--listen", f"{HOST}:0", stdin=DEVNULL, stdout=output)
            self.check_ends(self.start("cat", address, stdin=tar.stdout))
            self.check_ends(server)
        with subprocess.Popen(archive, stdout=PIPE) as tar:
            expected = subprocess.check_output(["md5sum"], stdin=tar.stdout, text=True).split()[0]
        self.assertEqual(checksum(copy), expected)

        with copy.open("rb") as source:
            server, address = self.serve("cat", "--listen", f"{HOST}:0", stdin=source)
            client = self.start("cat", address, stdin=DEVNULL, stdout=PIPE)
            self.assertEqual(subprocess.check_output(["md5sum"], stdin=client.stdout, text=True).split()[0], expected)
            self.check_ends(client)
            self.check_ends(server)

    def open_terminal(self) -> tuple[int, int]:
        ends = pty.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        return ends

    def test_a_terminal_is_input_and_output(self) -> None:
        keyboard, terminal = self.open_terminal()
        server, address = self.serve("cat", "--listen", f"{HOST}:0", stdin=PIPE, stdout=PIPE)
        assert server.stdin and server.stdout
        client = self.start("cat", address, stdin=terminal, stdout=terminal)
        os.write(keyboard, b"typed\n\x04")
        self.assertEqual(server.stdout.readline(), b"typed\n")
        server.stdin.write(b"answered after the half-close")
        server.stdin.close()
        screen = b""
        while b"answered after the half-close" not in screen:
            screen += os.read(keyboard, 100)
        self.check_ends(client)
        self.check_ends(server)

    def test_a_receiver_at_a_terminal_ends_with_its_peer(self) -> None:
        server, address = self.serve("cat", "--listen", f"{HOST}:0", stdin=self.open_terminal()[1], stdout=PIPE)
        assert server.stdout
        self.assertEqual(tool("cat", address, input="all of it").returncode, 0)
        self.assertEqual(server.stdout.read(), b"all of it")
        self.check_ends(server)

    def test_a_full_disk_fails_both_sides(self) -> None:
        with open("/dev/full", "wb") as full, open("/dev/zero", "rb") as endless:
            server, address = self.serve("cat", "--listen", f"{HOST}:0", stdin=DEVNULL, stdout=full)
            self.check_ends(self.start("cat", address, stdin=endless), 1)
        self.assertIn("no space left", self.check_ends(server, 1))

    def test_a_sender_that_dies_is_no_end_of_file(self) -> None:
        server, address = self.serve("cat", "--listen", f"{HOST}:0", stdin=DEVNULL, stdout=PIPE)
        client = self.start("cat", address, stdin=PIPE, bufsize=0)
        assert client.stdin and server.stdout
        client.stdin.write(b"half\n")
        server.stdout.readline()
        client.terminate()
        self.check_ends(client, 143)
        self.check_ends(server, 1)

    def open_tcp_connection(self) -> tuple[socket.socket, socket.socket]:
        with socket.create_server(("127.0.0.1", 0)) as door:
            ours = self.enterContext(socket.create_connection(door.getsockname(), PATIENCE))
            return ours, self.enterContext(door.accept()[0])

    def test_a_reset_of_the_input_is_no_end_of_file(self) -> None:
        ours, theirs = self.open_tcp_connection()
        server, address = self.serve("cat", "--listen", f"{HOST}:0", stdin=DEVNULL, stdout=PIPE)
        assert server.stdout
        client = self.start("cat", address, stdin=theirs)
        ours.sendall(b"started\n")
        server.stdout.readline()
        with stopped(client):
            ours.sendall(b"half of it")
            reset(ours)
        self.assertIn("standard input: connection reset", self.check_ends(client, 1))
        self.check_ends(server, 1)

    def test_a_socket_as_output_is_reset_unless_all_has_arrived(self) -> None:
        for ending in ("end of file", "the sender is interrupted", "the receiver is interrupted"):
            with self.subTest(ending):
                ours, theirs = self.open_tcp_connection()
                server, address = self.serve("cat", "--listen", f"{HOST}:0", stdin=DEVNULL, stdout=theirs)
                theirs.close()
                client = self.start("cat", address, stdin=PIPE, bufsize=0)
                assert client.stdin
                client.stdin.write(b"?")
                self.assertEqual(ours.recv(1), b"?")
                if ending == "end of file":
                    client.stdin.close()
                    self.assertEqual(read_to_end(ours), b"")
                else:
                    (client if "sender" in ending else server).terminate()
                    self.assertRaises(ConnectionResetError, read_to_end, ours)
