"""What the tests of the uvrdma tool share. They run in the build folder, on TEST_HOST or else on loopback."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

TOOL = str(Path("sample_app/tool/uvrdma").resolve())
HOST = os.environ.get("TEST_HOST", "127.0.0.1")
IN_LAB = HOST != "127.0.0.1"
TRANSPORT = "verbs" if IN_LAB else "software"
MIB = 1 << 20
PATIENCE = 300


def tool(*words: str, **options: Any) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([TOOL, *words], capture_output=True, text=True, timeout=PATIENCE, **options)


class ToolTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        os.environ["UVRDMA_TRANSPORT"] = TRANSPORT

    def start(self, *words: str, **options: Any) -> "subprocess.Popen[bytes]":
        process = self.enterContext(subprocess.Popen([TOOL, *words], stderr=subprocess.PIPE, **options))
        self.addCleanup(process.kill)
        return process

    def serve(self, *words: str, **options: Any) -> "tuple[subprocess.Popen[bytes], str]":
        """Starts a command that listens, and gives its address too."""
        process = self.start(*words, **options)
        assert process.stderr
        line = process.stderr.readline().decode()
        self.assertIn("listening on ", line)
        return process, line.split()[-1]

    def check_ends(self, process: "subprocess.Popen[bytes]", status: int = 0) -> str:
        assert process.stderr
        process.wait(PATIENCE)
        errors = process.stderr.read().decode()
        self.assertEqual(process.returncode, status, errors)
        return errors
