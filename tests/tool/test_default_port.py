"""Port 7471 is shared by the whole machine, so each test has a loopback address or a network of its own."""

import os
import random
import socket
import subprocess
from subprocess import DEVNULL, PIPE

from harness import PATIENCE, TOOL, ToolTest, tool

IN_OWN_NETWORK = ["unshare", "--net", "--map-root-user",
                  "sh", "-c", 'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"', "-"]


class DefaultPortTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        os.environ["UVRDMA_TRANSPORT"] = "software"
        self.host = "127." + ".".join(str(random.SystemRandom().randint(1, 254)) for _ in range(3))

    def serve_on_default_port(self, *words: str) -> "subprocess.Popen[bytes]":
        server, address = self.serve(*words, stdin=DEVNULL, stdout=PIPE)
        self.assertEqual(address, f"{self.host}:7471")
        return server

    def check_succeeds(self, *words: str) -> str:
        result = tool(*words, input="")
        self.assertEqual(result.returncode, 0, (words, result.stderr))
        return result.stdout

    def first_message_in_own_network(self, *words: str) -> str:
        """Runs the tool where nothing else listens, and returns the first line of its standard error."""
        if subprocess.run([*IN_OWN_NETWORK, "true"], capture_output=True).returncode != 0:
            self.skipTest("it needs iproute2, and the right to make a network namespace")
        with subprocess.Popen([*IN_OWN_NETWORK, TOOL, *words], stderr=PIPE, text=True, cwd=self.folder) as process:
            assert process.stderr
            line: str = process.stderr.readline()
            process.kill()
        return line

    def test_the_help_names_the_port(self) -> None:
        for command in ("", "info", "check", "ping", "cp", "bench", "cat", "forward"):
            self.assertIn("The port is 7471 if it is left out", self.check_succeeds(*command.split(), "--help"))

    def test_ping(self) -> None:
        self.serve_on_default_port("ping", "--listen", self.host)
        for address in (self.host, f"{self.host}:", f" {self.host}\n", f" {self.host} : "):
            self.assertIn(f"connected to {self.host}:7471 ", self.check_succeeds("ping", address))

    def test_check(self) -> None:
        self.serve_on_default_port("check", "--listen", f"{self.host}:")
        self.assertIn(f"against {self.host}:7471\n", self.check_succeeds("check", self.host))

    def test_bench(self) -> None:
        self.serve_on_default_port("bench", "--listen", self.host)
        self.check_succeeds("bench", self.host, "--time", "1ms", "--size", "64")

    def test_cat(self) -> None:
        server = self.serve_on_default_port("cat", "--listen", self.host)
        self.check_succeeds("cat", self.host)
        self.check_ends(server)

    def test_cp(self) -> None:
        source = self.folder / "source"
        source.write_text("content")
        target = self.folder / "target"
        target.mkdir()
        self.serve_on_default_port("cp", "--listen", self.host, str(target))
        self.check_succeeds("cp", str(source), self.host)
        self.check_succeeds("cp", str(source), self.host, "renamed")
        self.assertEqual(sorted(os.listdir(target)), ["renamed", "source"])

    def test_forward(self) -> None:
        tcp_listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        tcp_listener.settimeout(PATIENCE)
        self.serve_on_default_port("forward", "--to-tcp", self.host, f"127.0.0.1:{tcp_listener.getsockname()[1]}")
        _, entrance = self.serve("forward", "--from-tcp", "127.0.0.1:0", self.host)
        with socket.create_connection(("127.0.0.1", int(entrance.split(":")[1])), PATIENCE) as client:
            client.sendall(b"?")
            with tcp_listener.accept()[0] as server:
                self.assertEqual(server.recv(1), b"?")

    def test_info(self) -> None:
        for address, host in {"127.0.0.1:": "127.0.0.1", " ::1 ": "::1", "[::1]": "::1", "[::1]:": "::1"}.items():
            self.assertIn(f"\n{host} gets ", self.check_succeeds("info", address))

    def test_names_and_ipv6_addresses_to_connect_to(self) -> None:
        completed = {"localhost": "localhost", "localhost:": "localhost", "::1": "[::1]", " [::1] ": "[::1]",
                     "[::1]:": "[::1]", "fd00::a:b": "[fd00::a:b]", "fd00::": "[fd00::]", "[fd00::1:2]": "[fd00::1:2]"}
        for address, host in completed.items():
            self.assertIn(f"connect to {host}:7471: ", self.first_message_in_own_network("ping", address))

    def test_names_and_ipv6_addresses_to_listen_on(self) -> None:
        for address in ("localhost", "::1", "[::1]", "::", ":", "*"):
            self.assertRegex(self.first_message_in_own_network("ping", "--listen", address), r"listening on .*:7471\n")

    def test_an_empty_address_opens_no_listener(self) -> None:
        for words in (("cp", "--listen", " ", "."), ("check", "--listen", ""), ("info", "")):
            self.assertIn("it is empty", self.first_message_in_own_network(*words))

    def test_check_with_no_address_listens_on_all_interfaces(self) -> None:
        self.assertEqual(self.first_message_in_own_network("check", "--listen"), "listening on :7471\n")

    def test_an_ipv6_address_that_may_end_in_a_port_needs_brackets(self) -> None:
        for command in ("ping", "info", "check"):
            self.assertIn("goes in brackets", self.first_message_in_own_network(command, "fd00::1:80"))

    def test_cp_shows_the_form_if_its_second_operand_is_no_host(self) -> None:
        (self.folder / "a").touch()
        message = self.first_message_in_own_network("cp", "a", "b.invalid", "HOST")
        self.assertRegex(message, r'unknown host.*"b.invalid" was taken for the ADDRESS in: uvrdma cp FILE ADDRESS')
