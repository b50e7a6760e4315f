import json

from harness import HOST, IN_LAB, ToolTest, tool


class BenchTest(ToolTest):
    def test_every_case_is_measured_and_verified(self) -> None:
        _, address = self.serve("bench", "--listen", f"{HOST}:0")
        result = tool("bench", address, "--json", "--verify", "--time", "50ms", "--size", "64..128,100k",
                      "--connections", "2", "--idle", "2")
        self.assertEqual(result.returncode, 0, result.stderr)
        rows = json.loads(result.stdout)
        expected = [(op, size) for op in ("send", "write", "read") for size in (64, 128, 102400)]
        self.assertEqual([(row["op"], row["size"]) for row in rows], expected * 2)
        self.assertTrue(all(row["operations"] > 0 and (row["transport"] != "software") == IN_LAB for row in rows))
        self.assertTrue(all(0 < row["median_us"] <= row["p99_us"] <= row["p999_us"] for row in rows[:9]))
        self.assertIn("p99.9", tool("bench", address, "--time", "10ms", "--size", "64").stdout)
