#!/usr/bin/env python3
"""Checks that a secret is never quietly left out: not by an old library, an old peer or a build without libsodium.

    test_guarded.py GUARDED TODAYS_BUILD FIRST_RELEASES_BUILD BUILD_WITHOUT_SECRETS
"""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TOOL = "sample_app/tool/uvrdma"


def run(*command: object) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          timeout=60)


class SecretTest(unittest.TestCase):
    guarded: Path
    today: Path
    first: Path
    without_secrets: Path

    def setUp(self) -> None:
        file = Path(self.enterContext(tempfile.TemporaryDirectory()), "secret")
        file.write_text("sixteen bytes...")
        self.flag = ["--secret-file", str(file)]

    def run_on(self, build: Path) -> "subprocess.CompletedProcess[str]":
        return run(Path(__file__).parents[1] / "structs/run-on-library", build / "lib", self.guarded)

    def serve(self, build: Path, *flags: str) -> str:
        command = [str(build / TOOL), "ping", "--listen", "127.0.0.1:0", *flags]
        server = self.enterContext(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        self.addCleanup(server.kill)
        assert server.stderr
        return server.stderr.readline().split()[-1]

    def test_the_program_runs_on_its_own_library(self) -> None:
        self.assertEqual(self.run_on(self.today).stdout, "listening\n")

    def test_it_does_not_run_on_the_first_release(self) -> None:
        result = self.run_on(self.first)
        self.assertNotEqual(result.returncode, 0)
        missing = "undefined symbol: (_ZN6uvrdma7SessionC|uvrdma_session_open_with_secret)"
        self.assertRegex(result.stdout, f"{missing}|version `UVRDMA_0.2' not found")
        self.assertNotIn("listening", result.stdout)

    def test_it_does_not_run_on_a_build_without_secrets(self) -> None:
        result = self.run_on(self.without_secrets)
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot check a secret", result.stdout)

    def test_an_old_client_is_told_that_it_needs_a_secret(self) -> None:
        result = run(self.first / TOOL, "ping", self.serve(self.today, *self.flag))
        self.assertEqual(result.returncode, 1)
        self.assertIn("the listener needs a secret", result.stdout)

    def test_an_old_listener_is_refused(self) -> None:
        result = run(self.today / TOOL, "ping", self.serve(self.first), *self.flag)
        self.assertEqual(result.returncode, 1)
        self.assertIn("permission denied: the client has a secret, and the listener has none", result.stdout)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    SecretTest.guarded, SecretTest.today, SecretTest.first, SecretTest.without_secrets = (
        Path(path).resolve() for path in sys.argv[1:])
    unittest.main(argv=sys.argv[:1], verbosity=2)
