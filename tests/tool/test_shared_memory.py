"""The tool between two processes of one host, with the transport left to the library."""

import json
import os
import random
from unittest.mock import patch

from harness import MIB, ToolTest, tool


class SharedMemoryTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        del os.environ["UVRDMA_TRANSPORT"]

    def test_ping_says_whether_memory_is_shared_and_why_not(self) -> None:
        _, address = self.serve("ping", "--listen", "127.0.0.1:0")
        self.assertIn("over software (shared memory)", tool("ping", address).stdout)
        self.assertIn("over software\n", tool("ping", address, "--transport", "software").stdout)
        _, address = self.serve("ping", "--listen", "127.0.0.1:0", "--transport", "software")
        self.assertRegex(tool("ping", address).stdout, "over software. .*not shared: the server does not offer it")

    def test_info_says_whether_an_address_would_get_it(self) -> None:
        self.assertIn("shared memory takes the place of TCP", tool("info", "127.0.0.1").stdout)
        self.assertRegex(tool("info", "203.0.113.9").stdout, r"gets software, because (?!.*shared memory)")
        with patch.dict(os.environ, UVRDMA_SHARED_MEMORY="Off"):
            self.assertRegex(tool("info", "127.0.0.1").stdout, r"gets software, because (?!.*shared memory)")
        with patch.dict(os.environ, UVRDMA_SHARED_MEMORY="of"):
            self.assertIn('UVRDMA_SHARED_MEMORY is "of": use on or off', tool("info", "127.0.0.1").stderr)

    def test_bench_says_so_and_verifies_every_case(self) -> None:
        _, address = self.serve("bench", "--listen", "127.0.0.1:0")
        bench = ["bench", address, "--verify", "--time", "10ms"]
        self.assertIn("over software (shared memory)\n", tool(*bench).stdout)
        for transport, shares in (("automatic", True), ("software", False)):
            result = tool(*bench, "--json", "--transport", transport)
            self.assertEqual([row["shares_memory"] for row in json.loads(result.stdout)], [shares] * 18, result.stderr)

    def test_a_file_is_copied_whole(self) -> None:
        source = self.folder / "data"
        source.write_bytes(random.Random(1).randbytes(20 * MIB + 1))
        copies = self.folder / "copies"
        copies.mkdir()
        _, address = self.serve("cp", "--listen", "127.0.0.1:0", str(copies))
        self.assertEqual(tool("cp", str(source), address).returncode, 0)
        self.assertEqual((copies / "data").read_bytes(), source.read_bytes())
