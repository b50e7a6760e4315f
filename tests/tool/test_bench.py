import json
import os
import re
import socket
import struct
from typing import Any

from harness import HOST, IN_LAB, PATIENCE, ToolTest, await_true, read_to_end, tool


def mpa_frame_with_hello(key: bytes, flags: int, verdict: int, data: bytes) -> bytes:
    hello = struct.pack(">4sBBBBHHHHQ", b"uvrd", 1, 24, len(data), verdict, 1, 4, 4096, 32, 4096) + data
    return key + struct.pack(">BBH", flags, 1, len(hello)) + hello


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
            self.assertAlmostEqual(row["megabytes_per_second"], row["per_second"] * size / 1e6)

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
        rows = self.measure(address, "--verify", "--gather", "3", "--size", "1,5000,300k", "--connections", "2",
                            "--no-crc")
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

    def test_the_server_tells_a_client_of_another_release_from_a_stranger(self) -> None:
        _, address = self.serve("bench", "--listen", "127.0.0.1:0", "--transport", "software")
        for request, cause in {b"bench1 0 1 0 64": b"run one release on both sides",
                               b"hello": b"this is uvrdma bench"}.items():
            with socket.create_connection(("127.0.0.1", int(address.split(":")[1])), PATIENCE) as client:
                client.sendall(mpa_frame_with_hello(b"MPA ID Req Frame", 0, 0, request))
                self.assertIn(cause, read_to_end(client))

    def test_the_client_names_a_server_of_another_release(self) -> None:
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(PATIENCE)
        client = self.start("bench", f"127.0.0.1:{listener.getsockname()[1]}", "--transport", "software")
        with listener.accept()[0] as server:
            self.assertIn(b"bench", server.recv(4096))
            rejected = 0x20
            server.sendall(mpa_frame_with_hello(b"MPA ID Rep Frame", rejected, 1, b"this is uvrdma bench"))
            self.assertIn("another release of uvrdma bench", self.check_ends(client, 1))
