"""The samples, against each other and against those in C++."""

import contextlib
import os
import signal
import unittest
from collections.abc import Iterator
from pathlib import Path

from python_rig import CLIENT, HOST, PATIENCE, SERVER, child, first_line, python_command, request_for

SAMPLES = Path(__file__).parents[2] / "sample_app" / "python"
BUILT_SAMPLES = os.environ.get("TEST_SAMPLES")
NEEDS_CPP = unittest.skipUnless(BUILT_SAMPLES, "TEST_SAMPLES does not name the folder of the C++ samples")


def sample(name: str, *arguments: str) -> list[object]:
    if name.endswith(".py"):
        return python_command(SAMPLES / name, *arguments)
    return [f"{BUILT_SAMPLES}/{name}", *arguments]


def run_client(name: str, *arguments: str, **variables: str) -> tuple[int, str]:
    with child(*sample(name, *arguments), UVRDMA_TRANSPORT=request_for(CLIENT).value, **variables) as client:
        output, errors = client.communicate(timeout=PATIENCE)
    return client.returncode, errors if client.returncode else output


class SamplesTest(unittest.TestCase):
    @contextlib.contextmanager
    def server(self, name: str, *arguments: str, **variables: str) -> Iterator[str]:
        variables["UVRDMA_TRANSPORT"] = request_for(SERVER).value
        with child(*sample(name, *arguments, f"{HOST}:0"), **variables) as server:
            yield first_line(server).removeprefix("listening on ")
            server.send_signal(signal.SIGINT)
            _, errors = server.communicate(timeout=PATIENCE)
        self.assertIn(server.returncode, (0, -signal.SIGINT), errors)

    def check_echo(self, server: str, client: str) -> None:
        with self.server(server) as address:
            self.assertEqual(run_client(client, address, "hello there"), (0, f"echo over {CLIENT}: hello there\n"))

    def test_the_echo_pair(self) -> None:
        self.check_echo("echo_server.py", "echo_client.py")

    @NEEDS_CPP
    def test_the_echo_client_with_the_cpp_server(self) -> None:
        self.check_echo("echo_server", "echo_client.py")

    @NEEDS_CPP
    def test_the_echo_server_with_the_cpp_client(self) -> None:
        self.check_echo("echo_server.py", "echo_client")

    def test_the_pages_of_a_cache_move_between_two_processes(self) -> None:
        with self.server("kv_cache.py", "serve") as address:
            self.assertEqual(run_client("kv_cache.py", "fetch", address, "1"),
                             (0, f"moved 6 pages of 4 layers, 196608 bytes, over {CLIENT}\n"))
            status, output = run_client("kv_cache.py", "fetch", address, "7")
        self.assertEqual(status, 1)
        self.assertIn("no such prompt", output)

    def test_a_model_moves_between_two_processes(self) -> None:
        fetched = (0, "{'weight': [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]], 'step': 7}\n")
        with self.server("publish_model.py") as address:
            self.assertEqual(run_client("fetch_model.py", address), fetched)
        with self.server("publish_model.py", MODEL_SECRET="sixteen bytes or more") as address:
            self.assertEqual(run_client("fetch_model.py", address, MODEL_SECRET="sixteen bytes or more"), fetched)
            status, output = run_client("fetch_model.py", address)
        self.assertEqual(status, 1)
        self.assertIn("PermissionError", output)


if __name__ == "__main__":
    unittest.main()
