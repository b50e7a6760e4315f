import fcntl
import hashlib
import os
import pty
import random
import select
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO, Any

from harness import HOST, IN_LAB, MIB, PATIENCE, ToolTest, read_to_end, reset, stopped, tool, tracing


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

    def start_pair(self, sender_listens: bool, source: Any, **receiving: Any) -> "list[subprocess.Popen[bytes]]":
        """Gives the sender and the receiver."""
        sides = [{"stdin": source, "stdout": DEVNULL}, {"stdin": DEVNULL, **receiving}]
        order = 1 if sender_listens else -1
        listening, connecting = sides[::order]
        server, address = self.serve("cat", "--listen", f"{HOST}:0", **listening)
        return [server, self.start("cat", address, **connecting)][::order]

    def open_source(self) -> IO[bytes]:
        (self.folder / "source").write_bytes(b"a few bytes")
        return self.enterContext((self.folder / "source").open("rb"))

    def open_pipe(self) -> tuple[IO[bytes], IO[bytes]]:
        reading, writing = os.pipe()
        return self.enterContext(open(reading, "rb", 0)), self.enterContext(open(writing, "wb", 0))

    def test_the_sender_fails_if_its_last_bytes_are_never_written(self) -> None:
        for sender_listens in (False, True):
            for number, status in ((None, 1), (signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)):
                with self.subTest(sender_listens=sender_listens, signal=number):
                    reading, writing = self.open_pipe()
                    room = fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
                    (self.folder / "source").write_bytes(bytes(3 * room))
                    source = self.enterContext((self.folder / "source").open("rb"))
                    sender, receiver = self.start_pair(sender_listens, source, stdout=writing)
                    reading.read(1)
                    self.assertRaises(subprocess.TimeoutExpired, sender.wait, 0.3)
                    if number:
                        receiver.send_signal(number)
                    else:
                        reading.close()
                    self.check_ends(receiver, status)
                    self.check_ends(sender, 1)

    def test_an_error_that_a_file_reports_late_fails_both_sides(self) -> None:
        copy = self.folder / "copy"
        for sender_listens in (False, True):
            for call in ("fsync", "close"):
                with self.subTest(call, sender_listens=sender_listens), copy.open("wb") as output:
                    failing = tracing(self.folder / "calls", "-P", str(copy), "-e", f"inject={call}:error=EIO")
                    source = self.open_source()
                    sender, receiver = self.start_pair(sender_listens, source, stdout=output, prefix=failing)
                    self.assertIn("standard output: i/o error", self.check_ends(receiver, 1))
                    self.check_ends(sender, 1)

    def test_input_that_cannot_be_read_fails_both_sides(self) -> None:
        folder = os.open(self.folder, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        for sender_listens in (False, True):
            for source in (folder, self.open_pipe()[1]):
                sender, receiver = self.start_pair(sender_listens, source, stdout=DEVNULL)
                self.assertIn("standard input: ", self.check_ends(sender, 1))
                self.check_ends(receiver, 1)

    def test_shared_pipes_and_sockets_keep_their_mode_and_work_in_either(self) -> None:
        for is_blocking in (True, False):
            source, feed = self.open_pipe()
            drain, output = [self.enterContext(end) for end in socket.socketpair()]
            shared = (source.fileno(), output.fileno())
            for descriptor in shared:
                os.set_blocking(descriptor, is_blocking)
            sender, receiver = self.start_pair(False, source, stdout=output)
            with drain.makefile("rb") as incoming:
                for piece in (b"?", random.Random(1).randbytes(MIB // 2)):
                    with open(feed.fileno(), "wb", closefd=False) as outgoing:
                        outgoing.write(piece)
                    self.assertTrue(incoming.read(len(piece)) == piece)
                    self.assertEqual([os.get_blocking(descriptor) for descriptor in shared], [is_blocking] * 2)
            feed.close()
            self.check_ends(sender)
            self.check_ends(receiver)
            self.assertEqual([os.get_blocking(descriptor) for descriptor in shared], [is_blocking] * 2)

    def test_a_listener_that_gives_no_receipt_fails_the_client(self) -> None:
        # A cp receiver closes gracefully after its answer, and stores nothing of this.
        _, address = self.serve_in_disguise("cp", "--listen", "127.0.0.1:0", str(self.folder), client_says=b"cp2",
                                            listener_says=b"cat1")
        client = self.start("cat", address, stdin=self.open_source(), stdout=DEVNULL)
        self.assertIn("closed", self.check_ends(client, 1))

    def test_a_program_with_a_stream_is_a_listener_too(self) -> None:
        echo = self.enterContext(subprocess.Popen(["sample_app/stream_echo", HOST], stdout=PIPE, text=True))
        self.addCleanup(echo.kill)
        assert echo.stdout
        address = f"{HOST}:{echo.stdout.readline().split()[-1]}"
        for text in ("", "x" * MIB):
            result = tool("cat", address, input=text)
            self.assertEqual((result.returncode, result.stdout == text), (0, True), result.stderr)

    def open_tcp_connection(self) -> tuple[socket.socket, socket.socket]:
        with socket.create_server(("127.0.0.1", 0)) as door:
            ours = self.enterContext(socket.create_connection(door.getsockname(), PATIENCE))
            return ours, self.enterContext(door.accept()[0])

    def check_answers_after_the_end(self, listens: bool, theirs: Sequence[Any], incoming: Any,
                                    answer: Callable[[bytes], object]) -> None:
        """`theirs` are one side's input, its output, and what else it inherits.

        `answer` writes to that input, and ends it.
        """
        answering = {"stdin": theirs[0], "stdout": theirs[1], "pass_fds": [end.fileno() for end in theirs[2:]]}
        asking = {"stdin": self.open_source(), "stdout": PIPE}
        server, address = self.serve("cat", "--listen", f"{HOST}:0", **(answering if listens else asking))
        client = self.start("cat", address, **(asking if listens else answering))
        for end in theirs:
            end.close()
        request = b""
        while True:
            self.assertTrue(select.select([incoming], [], [], PATIENCE)[0], "the output does not end")
            if not (piece := incoming.read(100)):
                break
            request += piece
        answer(request.upper())
        answers = (client if listens else server).stdout
        assert answers
        self.assertEqual(answers.read(), b"A FEW BYTES")
        self.check_ends(client)
        self.check_ends(server)

    def test_a_socket_as_input_and_output_is_half_closed(self) -> None:
        for listens in (True, False):
            for ours, theirs in (self.open_tcp_connection(), socket.socketpair()):
                def answer(text: bytes) -> None:
                    ours.sendall(text)
                    ours.shutdown(socket.SHUT_WR)

                with self.subTest(ours.family.name, listens=listens), ours, ours.makefile("rb", 0) as incoming:
                    self.check_answers_after_the_end(listens, (theirs, theirs), incoming, answer)

    def open_fifo(self) -> tuple[IO[bytes], IO[bytes]]:
        path = self.folder / "fifo"
        os.mkfifo(path)
        reading = self.enterContext(open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0))
        writing = self.enterContext(path.open("wb", 0))
        path.unlink()
        return reading, writing

    def open_local_socket(self) -> tuple[IO[bytes], IO[bytes]]:
        reading, writing = [end.detach() for end in socket.socketpair()]
        return self.enterContext(open(reading, "rb", 0)), self.enterContext(open(writing, "wb", 0))

    def test_the_reader_of_a_pipe_sees_the_end_and_can_answer(self) -> None:
        for listens in (True, False):
            for open_output in (self.open_pipe, self.open_fifo, self.open_local_socket):
                source, feed = self.open_pipe()
                drain, output = open_output()
                duplicate = self.enterContext(open(os.dup(output.fileno()), "wb"))  # as from Bash's >(command)

                def answer(text: bytes) -> None:
                    feed.write(text)
                    feed.close()

                with self.subTest(open_output.__name__, listens=listens):
                    self.check_answers_after_the_end(listens, (source, output, duplicate), drain, answer)

    def test_a_local_socket_that_stands_for_a_pipe_serves_the_next_command_too(self) -> None:
        drain, output = [self.enterContext(end) for end in socket.socketpair()]
        for process in self.start_pair(False, self.open_source(), stdout=output):
            self.check_ends(process)
        output.sendall(b", and more")
        output.close()
        self.assertEqual(read_to_end(drain), b"a few bytes, and more")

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
        for ending in ("end of file", "the sender is interrupted", "the receiver is interrupted", "it is killed"):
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
                    number = signal.SIGKILL if "killed" in ending else signal.SIGTERM
                    (client if "sender" in ending else server).send_signal(number)
                    self.assertRaises(ConnectionResetError, read_to_end, ours)
