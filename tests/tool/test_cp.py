import os
import random
import resource
import signal
import time
from pathlib import Path
from subprocess import PIPE

from harness import HOST, IN_LAB, MIB, PATIENCE, ToolTest, tool


class CopyTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.source = self.folder / "sourcé file"
        self.source.write_bytes(b"123456789")
        self.target = self.folder / "target"
        self.target.mkdir()

    def receive(self, *flags: str, **options: object) -> None:
        words = ("cp", "--listen", *flags, f"{HOST}:0", str(self.target))
        self.server, self.address = self.serve(*words, stdout=PIPE, **options)

    def copy(self, *more: str, status: int = 0) -> str:
        result = tool("cp", str(self.source), self.address, *more)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stdout + result.stderr

    def await_files(self, count: int) -> list[Path]:
        deadline = time.monotonic() + PATIENCE
        while len(files := list(self.target.iterdir())) != count:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.002)
        return files

    def test_files_of_any_size_arrive_with_their_checksum(self) -> None:
        self.receive()
        self.assertIn("CRC32C e3069283", self.copy())  # the algorithm's published check value
        self.assertEqual((self.target / self.source.name).read_bytes(), b"123456789")
        for size in (0, MIB // 2, 2 * MIB + 1, (5 if IN_LAB else 100) * MIB):
            self.source.write_bytes(random.Random(size).randbytes(size))
            self.assertEqual("] 100%" in self.copy(str(size), "--progress"), size > 0)
            self.assertTrue((self.target / str(size)).read_bytes() == self.source.read_bytes())
        self.assertEqual(len(os.listdir(self.target)), 5)

    def test_the_receiver_writes_only_in_its_directory(self) -> None:
        outside = self.folder / "outside"
        outside.write_text("untouched")
        (self.target / "link").symlink_to(outside)
        self.receive("--overwrite")
        for name in ("../outside", str(outside), "..", ".", "", "a/b", "..\\outside", "line\nbreak"):
            self.assertIn("not a plain file name", self.copy(name, status=1))
        self.copy("link")
        self.assertEqual(outside.read_text(), "untouched")
        self.assertEqual(os.listdir(self.target), ["link"])

    def test_a_file_is_replaced_only_on_request(self) -> None:
        (self.target / "kept").write_text("old")
        self.receive()
        self.assertIn("--overwrite", self.copy("kept", status=1))
        self.assertEqual((self.target / "kept").read_text(), "old")

    def test_a_broken_copy_leaves_nothing(self) -> None:
        os.truncate(self.source, 1 << 40)
        self.receive()
        for victim in ("sender", "receiver"):
            sender = self.start("cp", str(self.source), self.address, "final")
            self.assertNotEqual(self.await_files(1)[0].name, "final")
            sender.kill() if victim == "sender" else self.server.send_signal(signal.SIGINT)
            self.await_files(0)
        self.check_ends(sender, 1)
        self.check_ends(self.server)

    def test_a_receiver_that_cannot_write_says_so(self) -> None:
        os.truncate(self.source, 4 * MIB)
        self.receive(restore_signals=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)))
        self.assertIn("file too large", self.copy(status=1))
        self.assertEqual(os.listdir(self.target), [])

    def test_a_source_that_is_no_file_is_named(self) -> None:
        for path, cause in ((self.folder / "absent", "no such file"), (self.folder, "not an ordinary file")):
            result = tool("cp", str(path), f"{HOST}:1")
            self.assertEqual((result.returncode, cause in result.stderr), (1, True), result.stderr)
