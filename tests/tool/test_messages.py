"""What the tool answers to a wrong command line or a wrong peer, and what it may print at all."""

import os
import re
import select
import socket
from subprocess import DEVNULL, PIPE, run

from harness import HOST, PATIENCE, TOOL, ToolTest, await_complaint, tool

NESTED_BRACKETS = re.compile(r"\([^)]*\(|\[[^]]*\[")
CONTROL_CHARACTER = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
FALLBACK = "uvrdma: Verbs was not used: no RDMA device serves a loopback address.\n"
TERMINAL_COMMANDS = "\x1b[2J\x07\x9b\u202e"


class WrongPeerTest(ToolTest):
    COMMANDS = frozenset({"bench", "cat", "check", "cp", "forward", "ping"})

    def setUp(self) -> None:
        super().setUp()
        self.tcp_server = self.enterContext(socket.create_server(("127.0.0.1", 0)))

    def listener_words(self, command: str, host: str = HOST) -> list[str]:
        if command == "forward":
            return [command, "--to-tcp", f"{host}:0", f"127.0.0.1:{self.tcp_server.getsockname()[1]}"]
        return [command, "--listen", f"{host}:0", *([str(self.folder)] if command == "cp" else [])]

    def complaint_of_client(self, command: str, address: str) -> str:
        if command == "forward":
            forwarder, entrance = self.serve(command, "--from-tcp", "127.0.0.1:0", address)
            with self.assertRaises(ConnectionResetError):
                with socket.create_connection(("127.0.0.1", int(entrance.split(":")[1])), PATIENCE) as client:
                    client.recv(1)
            return await_complaint(forwarder)
        result = tool(command, *([__file__] if command == "cp" else []), address, input="stray bytes")
        self.assertEqual(result.returncode, 1, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def test_each_listener_names_itself_to_the_clients_of_other_commands_and_stays_untouched(self) -> None:
        for command in self.COMMANDS:
            server, address = self.serve(*self.listener_words(command), stdin=DEVNULL, stdout=PIPE)
            for other in self.COMMANDS - {command}:
                with self.subTest(listener=command, client=other):
                    self.assertIn(f"this is uvrdma {command} ", self.complaint_of_client(other, address))
            self.assertEqual(os.listdir(self.folder), [])
            self.assertEqual(select.select([self.tcp_server], [], [], 0)[0], [])
            if command == "cat":
                self.assertEqual(tool("cat", address, input="the data").returncode, 0)
            else:
                server.terminate()
            self.assertEqual(server.communicate(timeout=PATIENCE)[0], b"the data" if command == "cat" else b"")
            self.assertEqual(server.returncode, 0)

    def test_a_client_leaves_a_listener_that_accepts_it_without_naming_its_protocol(self) -> None:
        for command in ("bench", "check", "cp", "forward"):
            with self.subTest(command):
                _, address = self.serve_in_disguise(*self.listener_words("ping", "127.0.0.1"), client_says=b"",
                                                    listener_says=b"")
                self.assertIn(f"is another program, or another release of uvrdma {command}",
                              self.complaint_of_client(command, address))

    def test_a_listener_tells_a_client_of_another_release(self) -> None:
        for command in ("cat", "cp", "forward"):
            _, address = self.serve_in_disguise(*self.listener_words(command, "127.0.0.1"), stdin=DEVNULL,
                                                client_says=f"{command}99".encode(), listener_says=b"")
            self.assertIn("run one release on both sides", self.complaint_of_client(command, address))

    def test_a_ping_listener_swallows_no_message(self) -> None:
        server, address = self.serve_in_disguise(*self.listener_words("ping", "127.0.0.1"), client_says=b"",
                                                 listener_says=b"")
        self.complaint_of_client("cat", address)
        self.assertIn("has sent a message", await_complaint(server))


class MessagesTest(ToolTest):
    def check_usage_error(self, line: str, *parts: str) -> None:
        words = line.split()
        result = tool(*words, cwd=self.folder)
        self.assertEqual((result.returncode, result.stdout), (2, ""), (line, result.stderr))
        for part in (*parts, f"\nusage: uvrdma {words[0]} "):
            self.assertIn(part, result.stderr, line)
        self.assertNotRegex(result.stderr, NESTED_BRACKETS)

    def test_a_bare_number_is_shown_behind_a_host(self) -> None:
        for line in ("info 23100", "check 23100", "ping 23100", "cat 23100", "bench 23100", "cp file 23100",
                     "forward --from-tcp 127.0.0.1:0 23100", "forward --to-tcp 127.0.0.1:0 23100"):
            self.check_usage_error(line, '"23100" is only a port: write HOST:23100\n')
        self.assertIn("write HOST:23100\n", tool("info", " 23100\n").stderr)

    def test_a_bare_number_is_shown_behind_a_colon_for_a_listener(self) -> None:
        for line in ("check --listen 23100", "ping --listen 23100", "cat --listen 23100", "bench --listen 23100",
                     "cp --listen 23100 .", "forward --from-tcp 23100 127.0.0.1:1",
                     "forward --to-tcp 23100 127.0.0.1:1"):
            self.check_usage_error(line, "write :23100 to listen on all interfaces")

    def test_a_number_that_is_too_large_for_a_port_is_no_ipv4_address(self) -> None:
        for number in ("65536", "2130706433", "9" * 30):
            self.check_usage_error(f"info {number}", "neither a host nor a port", "HOST:PORT")

    def test_a_wrong_number_of_operands_shows_the_form(self) -> None:
        for line in ("ping", "cat", "bench", "cp", "cp a", "cp --listen :0", "forward --to-tcp :0"):
            self.check_usage_error(line, "an argument is missing")
        for line in ("info a extra", "check a extra", "ping a extra", "cat a extra", "bench a extra",
                     "cp a b c extra", "cp --listen :0 . extra", "forward --to-tcp a b extra"):
            self.check_usage_error(line, 'unexpected "extra"')

    def test_cp_with_misplaced_operands_shows_the_form(self) -> None:
        for name in ("a", "b"):
            (self.folder / name).touch()
        causes = {
            "cp a b HOST": '"b" is a local file',
            "cp a b 127.0.0.1:1": '"b" is a local file',
            "cp a b": '"b" is a local file',
            "cp 127.0.0.1:1 a": '"a" is a local file',
            "cp a b c HOST": 'unexpected "HOST"',
            "cp a absent 127.0.0.1": '"127.0.0.1" looks like an address',
            "cp a absent [::1]": '"[::1]" looks like an address',
            "cp a absent localhost:1": '"localhost:1" looks like an address',
            "cp a localhost 23100": '"23100" looks like an address or a port',
            "cp a folder/absent HOST": "not a host name",
            "cp a localhost:/folder": "is not a number",
            "cp --listen . :0": "bad address",
        }
        for line, cause in causes.items():
            self.check_usage_error(line, cause, "uvrdma cp FILE ADDRESS [NAME]", "Each run sends one FILE")

    def test_cp_shows_the_form_if_neither_of_two_files_exists(self) -> None:
        result = tool("cp", "a", "b", "HOST", cwd=self.folder)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r'a: no such file.*"b" was taken for the ADDRESS in: uvrdma cp FILE ADDRESS')

    def test_cp_trusts_an_address_that_has_its_port(self) -> None:
        target = self.folder / "target"
        target.mkdir()
        _, address = self.serve("cp", "--listen", f"{HOST}:0", str(target), stdout=PIPE)
        (self.folder / address).touch()
        result = tool("cp", address, address, "127.0.0.1", cwd=self.folder)
        self.assertEqual((result.returncode, os.listdir(target)), (0, ["127.0.0.1"]), result.stderr)

    def test_the_tcp_side_of_forward_needs_its_port(self) -> None:
        self.check_usage_error("forward --from-tcp 127.0.0.1 127.0.0.1:1", "no default port: write 127.0.0.1:PORT")
        self.check_usage_error("forward --to-tcp 127.0.0.1:0 localhost:", "no default port: write localhost:PORT")
        self.check_usage_error("forward --to-tcp 127.0.0.1:0 ::1", "no default port: write [::1]:PORT")

    def test_info_fails_for_a_problem_only_with_check(self) -> None:
        plain = tool("info")
        checked = tool("info", "--check")
        self.assertEqual(plain.returncode, 0)
        self.assertEqual(checked.stdout, plain.stdout)
        self.assertEqual(checked.returncode, 1 if "problem: " in checked.stdout else 0)
        self.assertNotRegex(checked.stdout, NESTED_BRACKETS)

    def test_a_fallback_is_told_in_a_sentence_of_its_own(self) -> None:
        del os.environ["UVRDMA_TRANSPORT"]
        _, address = self.serve("check", "--listen", "127.0.0.1:0")
        reason = "Verbs was not used: no RDMA device serves a loopback address.\n"
        self.assertIn(f"The connection uses the software transport. {reason}", tool("check", address).stdout)
        _, address = self.serve("ping", "--listen", "127.0.0.1:0")
        self.assertIn(f"connected to {address} over software (shared memory). {reason}", tool("ping", address).stdout)

    def test_cp_and_cat_tell_a_fallback_on_standard_error(self) -> None:
        del os.environ["UVRDMA_TRANSPORT"]
        _, address = self.serve("cp", "--listen", "--overwrite", "127.0.0.1:0", str(self.folder), stdout=DEVNULL)
        self.assertEqual(tool("cp", __file__, address).stderr, FALLBACK)
        self.assertEqual(tool("cp", __file__, address, "--transport", "software").stderr, "")
        server, address = self.serve("cat", "--listen", "127.0.0.1:0", stdin=DEVNULL, stdout=PIPE)
        result = tool("cat", address, input="the data")
        self.assertEqual((result.stdout, result.stderr), ("", FALLBACK))
        self.assertEqual(server.communicate(timeout=PATIENCE)[0], b"the data")

    def test_cat_tells_no_fallback_into_the_socket_that_carries_its_data(self) -> None:
        del os.environ["UVRDMA_TRANSPORT"]
        _, address = self.serve("cat", "--listen", "127.0.0.1:0", stdin=DEVNULL, stdout=DEVNULL)
        ours, theirs = [self.enterContext(end) for end in socket.socketpair()]
        ours.shutdown(socket.SHUT_WR)
        shared = theirs.fileno()
        run([TOOL, "cat", address], stdin=shared, stdout=shared, stderr=shared, timeout=PATIENCE, check=True)
        self.assertEqual(ours.recv(100), b"")

    def test_forward_tells_a_fallback_once_for_all_clients(self) -> None:
        del os.environ["UVRDMA_TRANSPORT"]
        target = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        target.settimeout(PATIENCE)
        far = self.serve("forward", "--to-tcp", "127.0.0.1:0", f"127.0.0.1:{target.getsockname()[1]}")[1]
        forwarder, near = self.serve("forward", "--from-tcp", "127.0.0.1:0", far)
        for _ in range(2):
            client = self.enterContext(socket.create_connection(("127.0.0.1", int(near.split(":")[1])), PATIENCE))
            client.sendall(b"!")
            self.enterContext(target.accept()[0]).recv(1)
        forwarder.terminate()
        self.assertEqual(self.check_ends(forwarder), FALLBACK)

    def test_control_characters_in_a_command_line_are_not_printed(self) -> None:
        text = TERMINAL_COMMANDS
        for words in ([text], ["ping", f"--{text}"], ["ping", "--count", text], ["ping", "a", text], ["info", text],
                      ["check", text], ["cp", text, f"{HOST}:1"], ["cp", "--listen", f"{HOST}:0", text]):
            result = tool(*words, cwd=self.folder, encoding="utf-8")
            self.assertIn("?[2J?", result.stderr, words)
            self.assertNotRegex(result.stdout + result.stderr, CONTROL_CHARACTER)

    def test_bytes_that_are_not_utf8_are_not_printed(self) -> None:
        lone, cut_short, overlong, surrogate, too_large = (
            b"\x9b", b"\xe2\x80", b"\xe0\x82\xa9", b"\xed\xa0\x80", b"\xf4\x90\x80\x80")
        for invalid in (lone, cut_short, overlong, surrogate, too_large):
            result = tool(os.fsdecode("é€😀".encode() + invalid), encoding="utf-8")
            self.assertIn('"é€😀' + "?" * len(invalid) + '"', result.stderr)

    def test_control_characters_in_a_file_name_are_not_printed_by_either_side(self) -> None:
        source = self.folder / "source"
        source.touch()
        receiver, address = self.serve("cp", "--listen", f"{HOST}:0", str(self.folder), stdout=PIPE)
        assert receiver.stdout
        name = "é\x9b2J"
        self.assertIn("sent é??2J: ", tool("cp", str(source), address, name, encoding="utf-8").stdout)
        self.assertIn("received é??2J: ", receiver.stdout.readline().decode())
        self.assertTrue((self.folder / name).exists())
        self.assertIn("é??2J exists", tool("cp", str(source), address, name, encoding="utf-8").stderr)
        self.assertIn("é??2J exists", await_complaint(receiver))
