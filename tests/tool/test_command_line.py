import json
import subprocess

from harness import HOST, IN_LAB, PATIENCE, TOOL, TRANSPORT, ToolTest, tool

COMMANDS = ("info", "check", "ping", "cp", "bench", "cat", "forward")


class CommandLineTest(ToolTest):
    def check(self, words: list[str], status: int, text: str) -> None:
        result = tool(*words)
        self.assertEqual(result.returncode, status, (words, result.stderr))
        self.assertIn(text, result.stderr if status else result.stdout, words)

    def test_help_version_and_exit_codes(self) -> None:
        self.check(["--version"], 0, "uvrdma ")
        self.check([], 2, "usage")
        self.check(["nonsense"], 2, "unknown command")
        for command in COMMANDS:
            self.check(["--help"], 0, command)
            self.check([command, "--help"], 0, f"usage: uvrdma {command}")
            self.check([command, "--version"], 0, tool("--version").stdout)
            self.check([command, "--nonsense"], 2, "--nonsense")

    def test_ping_checks_a_peer(self) -> None:
        server, address = self.serve("ping", "--listen", f"{HOST}:0")
        result = tool("ping", address, "--count", "3")
        self.assertEqual((result.returncode, result.stdout.count("round trip")), (0, 3), result.stderr)
        self.assertIn(f"over {TRANSPORT}", result.stdout)
        server.terminate()
        self.check_ends(server)
        self.check(["ping", address], 1, "nobody listens")

    def test_closed_standard_descriptors_crash_nothing(self) -> None:
        _, address = self.serve("ping", "--listen", f"{HOST}:0")
        for closed in ("<&-", "<&- >&-", ">&- 2>&-", "<&- >&- 2>&-"):
            command = ["sh", "-c", f'exec "$0" ping --count 1 "$1" {closed}', TOOL, address]
            self.assertEqual(subprocess.run(command, capture_output=True, timeout=PATIENCE).returncode, 0, closed)

    def test_addresses_as_people_type_them(self) -> None:
        software = ["--transport", " Software"]
        port = self.serve("ping", "--listen", " :0" if IN_LAB else "localhost:0", *software)[1].rsplit(":", 1)[1]
        for address in ("127.0.0.1:%s", " 127.0.0.1 : %s\n", "LOCALHOST:%s"):
            self.check(["ping", address % port, *software], 0, "connected")
        address = self.serve("ping", "--listen", "[0:0:0:0:0:0:0:1]:0", *software)[1]
        self.check(["ping", address, *software], 0, "connected to [::1]:")
        self.check(["info", "[FE80::1%lo]:7471"], 0, "fe80::1%1 gets")
        for address, cause in {"7471": "only a port", ":7471": "host is missing", "::1:7471": "brackets",
                               "fe80::1%lo:7471": "brackets", "[fe80::1%nowhere0]:7471": "interface",
                               "host:99999": "0 to 65535", "tcp://host:1": "URL", "10.1:7471": "IPv4"}.items():
            self.check(["ping", address], 2, cause)

    def test_sizes_as_people_type_them(self) -> None:
        bench = ["bench", self.serve("bench", "--listen", f"{HOST}:0")[1], "--op", "Read", "--mode", "latency"]
        result = tool(*bench, "--time", "1ms", "--json", "--size", "64k,1MiB,1M, 1 mb ,1.5K,64B")
        self.assertEqual([row["size"] for row in json.loads(result.stdout)], [65536, *[1 << 20] * 3, 1536, 64])
        for size, cause in {"1X": "unit", "-1": "negative", "k": "no number", "1.5": "not whole", "1,000": "commas",
                            "9G": "1 GiB"}.items():
            self.check([*bench, "--size", size], 2, cause)

    def test_numbers_that_countries_read_differently_are_refused(self) -> None:
        for flag, text in (("--timeout", "0,5"), ("--timeout", "0,500"), ("--timeout", "1,500 s"),
                           ("--timeout", "0,500ms"), ("--count", "1,500k"), ("--count", "1234,567")):
            self.check(["ping", flag, text, "--help"], 2, "decimal comma")
        self.check(["ping", "--count", "10.000", "--help"], 2, "a point does not part thousands")
        self.check(["ping", "--timeout", "0.0001", "--help"], 2, "too small")

    def test_thousands_may_be_parted_where_that_is_plain(self) -> None:
        for text in ("1,000", "1_000", "1.000k", "0.001M"):
            self.check(["bench", f"{HOST}:1", "--size", "1G", "--batch", text], 2, "--batch: 1000 segments")
        for text in ("1,500ms", "1,500.5s", "1_500s", "0.500", "1h"):
            self.check(["ping", "--timeout", text, "--help"], 0, "usage")

    def test_info_says_which_transport_and_why(self) -> None:
        self.check(["info", HOST], 0, "leads there" if IN_LAB else "software, because UVRDMA_TRANSPORT")
        result = tool("info", "127.0.0.1:7471", env={})
        self.assertIn("gets software, because no RDMA device serves a loopback address", result.stdout)

    def test_info_says_the_same_in_json(self) -> None:
        text = tool("info", HOST).stdout
        report = json.loads(tool("info", HOST, "--json").stdout)
        self.assertEqual(f"uvrdma {report['version']}\n", tool("--version").stdout)
        self.assertEqual(report["problems"], [line[9:] for line in text.splitlines() if line.startswith("problem: ")])
        [route] = report["routes"]
        self.assertEqual((route["host"], route["transport"], route["shares_memory"]), (HOST, TRANSPORT, False))
        self.assertIn(f"because {route['reason']}\n", text)
        self.assertEqual(json.loads(tool("info", "--json").stdout)["routes"], [])
        self.assertEqual(tool("info", "--json", "--check").returncode, 1 if report["problems"] else 0)
        if IN_LAB:
            devices = {device["name"]: device for device in report["devices"]}
            self.assertEqual([devices[name]["has_atomics"] for name in ("rxe0", "siw0")], [True, False])
            [port] = devices["rxe0"]["ports"]
            self.assertEqual((port["fabric"], port["state"], port["mtu"]), ("RoCE", "active", 4096))
            self.assertIn({"host": "192.0.2.1", "interface": "roce0"}, port["addresses"])
            self.assertEqual(report["locked_memory_limit"], 8 << 20)
