import hashlib
import json
import os
import socket
import subprocess
from collections.abc import Iterator

from harness import HOST, IN_LAB, PATIENCE, ToolTest, await_complaint, tool

SECRET = b"0123456789abcdef"
NOTICE = r"uvrdma: The connection with \S+ is encrypted\."


class SecretRig(ToolTest):
    def flag(self, contents: bytes = SECRET) -> list[str]:
        path = self.folder / hashlib.sha256(contents).hexdigest()
        path.write_bytes(contents)
        return ["--secret-file", str(path)]


class SecretTest(SecretRig):
    def check_needs_secret(self, *words: str) -> None:
        without = tool(*words)
        self.assertEqual(without.returncode, 1, words)
        self.assertIn("needs a secret", without.stdout + without.stderr)
        result = tool(*words, *self.flag())
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def check_same_secret(self, original: bytes, same: list[bytes], others: list[bytes]) -> None:
        server, address = self.serve("ping", "--listen", f"{HOST}:0", *self.flag(original))
        ping = ["ping", address, "--count", "1"]
        for contents in same:
            self.assertEqual(tool(*ping, *self.flag(contents)).returncode, 0, contents)
        if not IN_LAB:
            self.assertIn("is encrypted", await_complaint(server))
        for contents in others:
            result = tool(*ping, *self.flag(contents))
            self.assertEqual(result.returncode, 1, contents)
            self.assertIn("permission denied: the client's secret is not the listener's", result.stderr)
            self.assertIn("secret is not the listener's", await_complaint(server))

    def test_what_an_editor_does_not_show_is_no_part_of_the_secret(self) -> None:
        text = "twö lines of\nsecret text"
        typed = [text + ending for ending in ("\n", "\r\n", " \r\n", "\n\n \n", "\t", "\u00a0\u200b", "\r\n\x1a")]
        typed += [text.replace("\n", middle) for middle in ("\r\n", "\r", " \n\n  ")]
        typed.append("\n " + text)
        saved = [f"\ufeff{text}\r\n".encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
        others = [text.replace(" ", "  "), text.replace("\n", ""), text.upper()]
        self.check_same_secret(text.encode(), saved + [form.encode() for form in typed],
                               [form.encode() for form in others])

    def test_raw_bytes_lose_only_one_line_ending(self) -> None:
        raw = b"\x80" + SECRET
        self.check_same_secret(raw, [raw + b"\n", raw + b"\r\n"], [raw + b" ", b"\t" + raw, raw + b"\n\n"])

    def test_the_secret_may_come_through_a_pipe(self) -> None:
        _, address = self.serve("ping", "--listen", f"{HOST}:0", *self.flag())
        self.assertEqual(tool("ping", address, "--secret-file", "/dev/stdin", input=SECRET.decode()).returncode, 0)

    def test_a_file_that_holds_no_secret_is_named(self) -> None:
        for flag, cause in [(self.flag(b""), "this one has 0"), (self.flag(SECRET[1:] + b"\n"), "this one has 15"),
                            (self.flag(SECRET.decode().encode("utf-16-le")), "save it as UTF-8"),
                            (self.flag(SECRET.decode().encode("utf-32")), "save it as UTF-8"),
                            (["--secret-file", "nowhere"], "nowhere: no such file"),
                            (["--secret-file", str(self.folder)], "directory"),
                            (["--secret-file", "/dev/zero"], "too long")]:
            for command in (["info"], ["ping", f"{HOST}:1"]):
                result = tool(*command, *flag)
                self.assertEqual(result.returncode, 2, flag)
                self.assertIn(cause, result.stderr)
        self.assertEqual(tool("info", *self.flag()).returncode, 0)

    def test_check_cp_and_bench_take_a_secret(self) -> None:
        listen = ["--listen", f"{HOST}:0", *self.flag()]
        self.check_needs_secret("check", self.serve("check", *listen)[1])
        self.assertIn("result: pass", tool("check", *self.flag()).stdout)
        self.check_needs_secret("bench", self.serve("bench", *listen)[1], "--time", "1ms", "--size", "64")
        self.check_needs_secret("cp", __file__, self.serve("cp", *listen, str(self.folder))[1], "copy")
        self.assertTrue((self.folder / "copy").exists())

    def test_cat_copies_a_tree_and_outlasts_a_stranger(self) -> None:
        (self.folder / "tree").mkdir()
        (self.folder / "tree/leaf").write_text("green")
        archive = subprocess.run(["tar", "-c", "tree"], cwd=self.folder, stdout=subprocess.PIPE, check=True).stdout
        server, address = self.serve("cat", "--listen", f"{HOST}:0", *self.flag(), stdin=subprocess.DEVNULL,
                                     stdout=subprocess.PIPE)
        self.assertIn("needs a secret", tool("cat", address, input="stranger").stderr)
        client = self.start("cat", address, *self.flag(), stdin=subprocess.PIPE)
        client.communicate(archive, PATIENCE)
        self.assertEqual(server.communicate(timeout=PATIENCE)[0], archive)
        self.assertEqual((client.returncode, server.returncode), (0, 0))

    def test_forward_takes_a_secret(self) -> None:
        target = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        far = self.serve("forward", "--to-tcp", f"{HOST}:0", f"127.0.0.1:{target.getsockname()[1]}", *self.flag())[1]
        self.assertIn("needs a secret", tool("ping", far).stderr)
        near = self.serve("forward", "--from-tcp", "127.0.0.1:0", far, *self.flag())[1]
        with socket.create_connection(("127.0.0.1", int(near.rsplit(":", 1)[1])), PATIENCE) as client:
            client.sendall(b"!")
            target.settimeout(PATIENCE)
            self.assertEqual(self.enterContext(target.accept()[0]).recv(1), b"!")


class EncryptionTest(SecretRig):
    """Each side says that a connection is encrypted if it is, and else never uses the word."""

    def cases(self) -> Iterator[tuple[list[str], bool]]:
        """Gives the flags of both sides, and whether they encrypt."""
        yield self.flag(), not IN_LAB
        yield [], False

    def check_says(self, output: str, words: str, is_encrypted: bool) -> None:
        if is_encrypted:
            self.assertRegex(output, words)
        else:
            self.assertNotIn("encrypted", output)

    def check_said_once(self, process: "subprocess.Popen[bytes]", is_encrypted: bool) -> None:
        process.terminate()
        errors = self.check_ends(process)
        self.check_says(errors, NOTICE, is_encrypted)
        self.assertEqual(errors.count("encrypted"), int(is_encrypted), errors)

    def report_of(self, *words: str) -> str:
        result = tool(*words)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertNotIn("encrypted", result.stderr)
        return result.stdout

    def test_ping_says_so(self) -> None:
        for flags, is_encrypted in self.cases():
            server, address = self.serve("ping", "--listen", f"{HOST}:0", *flags)
            for _ in range(2):
                self.check_says(self.report_of("ping", address, *flags), r"over software \(encrypted\)\n", is_encrypted)
            self.check_said_once(server, is_encrypted)

    def test_check_says_so(self) -> None:
        for flags, is_encrypted in self.cases():
            server, address = self.serve("check", "--listen", f"{HOST}:0", *flags)
            self.check_says(self.report_of("check", address, *flags), "The connection is encrypted", is_encrypted)
            self.check_said_once(server, is_encrypted)

    def test_bench_says_so(self) -> None:
        for flags, is_encrypted in self.cases():
            server, address = self.serve("bench", "--listen", f"{HOST}:0", *flags)
            bench = ["bench", address, "--verify", "--time", "1ms", "--size", "64,100k", *flags]
            self.check_says(self.report_of(*bench), r"over software \(encrypted\)\n", is_encrypted)
            rows = json.loads(self.report_of(*bench, "--json"))
            self.assertEqual([row["is_encrypted"] for row in rows], [is_encrypted] * 12)
            self.check_said_once(server, is_encrypted)

    def test_cp_says_so(self) -> None:
        for flags, is_encrypted in self.cases():
            server, address = self.serve("cp", "--listen", f"{HOST}:0", str(self.folder), "--overwrite", *flags,
                                         stdout=subprocess.PIPE)
            assert server.stdout
            for line in (self.report_of("cp", __file__, address, *flags), server.stdout.readline().decode()):
                self.check_says(line, r"bytes over software \(encrypted\), CRC32C", is_encrypted)

    def test_cat_says_so(self) -> None:
        for flags, is_encrypted in self.cases():
            server, address = self.serve("cat", "--listen", f"{HOST}:0", *flags, stdin=subprocess.DEVNULL)
            client = self.start("cat", address, *flags, stdin=subprocess.DEVNULL)
            for side in (client, server):
                self.check_says(self.check_ends(side), NOTICE, is_encrypted)

    def test_forward_says_so(self) -> None:
        target = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        target.settimeout(PATIENCE)
        for flags, is_encrypted in self.cases():
            far, address = self.serve("forward", "--to-tcp", f"{HOST}:0", f"127.0.0.1:{target.getsockname()[1]}",
                                      *flags)
            near, door = self.serve("forward", "--from-tcp", "127.0.0.1:0", address, *flags)
            with socket.create_connection(("127.0.0.1", int(door.rsplit(":", 1)[1])), PATIENCE) as client:
                client.sendall(b"!")
                self.assertEqual(self.enterContext(target.accept()[0]).recv(1), b"!")
                self.check_said_once(near, is_encrypted)
                self.check_said_once(far, is_encrypted)

    def test_a_listener_says_when_a_later_connection_is_not_encrypted(self) -> None:
        del os.environ["UVRDMA_TRANSPORT"]
        server, address = self.serve("ping", "--listen", "127.0.0.1:0", *self.flag())
        self.assertIn("(encrypted)", self.report_of("ping", address, "--transport", "software", *self.flag()))
        self.assertRegex(await_complaint(server), NOTICE)
        self.assertIn("(shared memory)", self.report_of("ping", address, *self.flag()))
        self.assertIn("is not encrypted", await_complaint(server))
