import functools
import http.server
import random
import socket
import subprocess
import threading

from harness import HOST, IN_LAB, MIB, PATIENCE, ToolTest


class Handler(http.server.SimpleHTTPRequestHandler):
    """Answers only once 50 requests are there."""

    together = threading.Barrier(50, timeout=PATIENCE)

    def do_GET(self) -> None:
        self.together.wait()
        super().do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 100


class ForwardTest(ToolTest):
    def forward_to(self, port: int) -> int:
        _, middle = self.serve("forward", "--timeout", "60", "--to-tcp", f"{HOST}:0", f"127.0.0.1:{port}")
        _, near = self.serve("forward", "--timeout", "60", "--from-tcp", "127.0.0.1:0", middle)
        return int(near.split(":")[1])

    def test_curl_fetches_50_at_a_time(self) -> None:
        content = random.Random(1).randbytes(100_000 if IN_LAB else MIB)
        (self.folder / "page").write_bytes(content)
        server = self.enterContext(Server(("127.0.0.1", 0), functools.partial(Handler, directory=str(self.folder))))
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        url = f"http://127.0.0.1:{self.forward_to(server.server_port)}/page?[1-100]"
        subprocess.run(["curl", "--noproxy", "*", "--fail", "--no-progress-meter", "--parallel", "--parallel-immediate",
                        "--parallel-max", "50", "-o", f"{self.folder}/copy#1", url], check=True, timeout=PATIENCE)
        self.assertEqual([path.read_bytes() == content for path in self.folder.glob("copy*")], [True] * 100)

    def test_half_close_passes_through_both_ways(self) -> None:
        door = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        port = self.forward_to(door.getsockname()[1])
        for client_first in (True, False):
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as client, door.accept()[0] as server:
                for sender, receiver in [(client, server), (server, client)][::1 if client_first else -1]:
                    sender.sendall(b"last words")
                    sender.shutdown(socket.SHUT_WR)
                    with receiver.makefile("rb") as incoming:
                        self.assertEqual(incoming.read(), b"last words")

    def test_a_server_that_is_down_resets_the_client(self) -> None:
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            port = self.forward_to(unused.getsockname()[1])
            for _ in range(2):
                with self.assertRaises(ConnectionResetError):
                    with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
                        client.recv(1)
