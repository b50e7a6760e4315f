import json
import os
import re
import select
import socket
import socketserver
import threading
from contextlib import suppress
from typing import Any

from harness import HOST, IN_LAB, ToolTest, await_true, tool


class OldServerRelay(socketserver.ThreadingTCPServer):
    """Makes a server on the software transport look like release 0.1, which knows only requests that say bench1."""

    daemon_threads = True

    def __init__(self, server_address: str) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.server_port = int(server_address.rpartition(":")[2])
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def finish_request(self, client: Any, client_address: Any) -> None:
        with socket.create_connection(("127.0.0.1", self.server_port)) as server, suppress(ConnectionError):
            server.sendall(re.sub(rb"bench[^1]", b"bench?", client.recv(4096)))
            other_end = {client: server, server: client}
            while True:
                source = select.select(list(other_end), [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                other_end[source].sendall(data)


class BenchTest(ToolTest):
    def serve_bench(self) -> str:
        return self.serve("bench", "--listen", f"{HOST}:0")[1]

    def measure(self, address: str, *flags: str) -> list[dict[str, Any]]:
        result = tool("bench", address, "--json", "--time", "20ms", *flags)
        self.assertEqual(result.returncode, 0, result.stderr)
        rows: list[dict[str, Any]] = json.loads(result.stdout)
        self.assertTrue(all(row["operations"] > 0 for row in rows))
        return rows

    def check_bytes_of_each_operation(self, rows: list[dict[str, Any]], size: int) -> None:
        for row in rows:
            # Both figures are printed with three decimals.
            self.assertAlmostEqual(row["megabytes_per_second"], row["per_second"] * size / 1e6,
                                   delta=0.001 * (1 + size / 1e6))

    def test_every_case_is_measured_and_verified(self) -> None:
        address = self.serve_bench()
        result = tool("bench", address, "--json", "--verify", "--time", "50ms", "--size", "64..128,100k",
                      "--connections", "2", "--idle", "2")
        self.assertEqual(result.returncode, 0, result.stderr)
        rows = json.loads(result.stdout)
        expected = [(op, size) for op in ("send", "write", "read") for size in (64, 128, 102400)]
        self.assertEqual([(row["op"], row["size"]) for row in rows], expected * 2)
        self.assertTrue(all(row["operations"] > 0 and (row["transport"] != "software") == IN_LAB for row in rows))
        self.assertTrue(all(0 < row["median_us"] <= row["p99_us"] <= row["p999_us"] for row in rows[:9]))
        self.assertIn("p99.9", tool("bench", address, "--time", "10ms", "--size", "64").stdout)

    def test_batches_are_measured_and_verified(self) -> None:
        address = self.serve_bench()
        for count, size in ((1, 64), (300, 7), (129, 8192)):
            with self.subTest(count=count, size=size):
                rows = self.measure(address, "--verify", "--batch", str(count), "--size", str(size))
                self.assertEqual([(row["op"], row["size"], row["batch"]) for row in rows],
                                 [("write", size, count), ("read", size, count)] * 2)
                self.check_bytes_of_each_operation(rows, count * size)

    def test_gathered_messages_are_measured_and_verified(self) -> None:
        address = self.serve_bench()
        sizes = (1, 5000, 300 * 1024)
        rows = self.measure(address, "--verify", "--gather", "3", "--size", "1,5000,300k", "--connections", "2")
        self.assertEqual([(row["op"], row["size"], row["gather"]) for row in rows],
                         [("send", size, 3) for size in sizes] * 2)
        for row in rows:
            self.check_bytes_of_each_operation([row], 3 + row["size"])

    def test_the_table_names_the_batch_or_the_header(self) -> None:
        bench = ["bench", self.serve_bench(), "--time", "10ms", "--size", "8k"]
        for flags, heading, operations in ((["--batch", "20"], ", in batches of 20", ["write", "read"]),
                                           (["--gather", "64"], ", with a header of 64 B", ["send"])):
            result = tool(*bench, *flags)
            self.assertEqual(result.returncode, 0, result.stderr)
            lines = result.stdout.splitlines()
            self.assertTrue(lines[0].endswith(heading), lines[0])
            self.assertEqual([line.split()[0] for line in lines[2:]], operations * 2)

    def test_flags_that_cannot_work_are_refused_before_connecting(self) -> None:
        for flags, cause in {
            "--batch 0": "--batch: it must be from 1 to 1M",
            "--batch 2M": "--batch: it must be from 1 to 1M",
            "--batch many": "is not a count",
            "--batch 100k": "100000 segments of 1 MiB exceed 1 GiB",
            "--batch 1025 --size 1M": "1025 segments of 1 MiB exceed 1 GiB",
            "--batch 2 --op read,send": "--batch is for --op write and read",
            "--gather 0": "--gather: a size must be from 1 byte to 1 GiB",
            "--gather 1 --size 1G": "the header and a body of 1 GiB exceed 1 GiB",
            "--gather 64 --op write": "--gather is only for --op send",
            "--gather 64 --batch 2": "not both",
        }.items():
            with self.subTest(flags):
                result = tool("bench", f"{HOST}:1", *flags.split())
                self.assertEqual(result.returncode, 2, result.stderr)
                self.assertIn(cause, result.stderr)

    def test_the_server_limits_its_memory_and_gets_it_back(self) -> None:
        address = self.serve_bench()

        # For messages, neither side allocates anything until all connections are open.
        def number_of_refused_connection() -> int:
            result = tool("bench", address, "--op", "send", "--size", "1G", "--connections", "1M")
            self.assertEqual(result.returncode, 1, result.stderr)
            refusal = re.search(r"connection (\d+) does not fit the server's memory limit", result.stderr)
            assert refusal, result.stderr
            return int(refusal[1])

        refused = number_of_refused_connection()
        gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30
        self.assertIn(refused - 1, range(1, max(gibibytes // 2, 1) + 1))
        await_true(lambda: number_of_refused_connection() == refused)

    def test_an_old_server_does_all_but_gather(self) -> None:
        software = ("--transport", "software")
        _, address = self.serve("bench", "--listen", "127.0.0.1:0", *software)
        relay = self.enterContext(OldServerRelay(address))
        for flags in ((), ("--batch", "10")):
            rows = self.measure(relay.address, *software, "--mode", "latency", "--size", "64", *flags)
            self.assertEqual([row["op"] for row in rows][-2:], ["write", "read"])
        result = tool("bench", relay.address, *software, "--gather", "64")
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn("too old for --gather", result.stderr)
