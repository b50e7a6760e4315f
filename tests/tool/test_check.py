import os
import re
import signal
import struct
import subprocess
from contextlib import closing
from pathlib import Path

from harness import HOST, IN_LAB, PATIENCE, TOOL, TRANSPORT, Middleman, ToolTest, tool

SIZED = ("send", "recv", "write", "write_and_notify", "read")


def rows(report: str, operation: str) -> list[list[str]]:
    """The cells of an operation, in each table of the report."""
    name = f"  {operation} "
    return [line.removeprefix(name).split() for line in report.splitlines() if line.startswith(name)]


class NarrowAdapter(Middleman):
    """Makes the server look like an adapter that compares only the low bits of the address of a read or a write."""

    def __init__(self, listener: str, operation: str, compared_bits: int) -> None:
        super().__init__(listener, b"check1", b"check1")
        self.operation = operation
        self.low_bits = (1 << compared_bits) - 1
        self.first_address_of_key: dict[int, int] = {}

    def change(self, segment: bytes) -> bytes:
        opcode = segment[1] & 0xf
        if opcode > 1:
            return segment
        operation, place = (("write", 2), ("read", 34))[opcode]
        key, address = struct.unpack_from(">IQ", segment, place)
        first = self.first_address_of_key.setdefault(key, address)
        if operation != self.operation or (address ^ first) & self.low_bits:
            return segment
        return segment[:place] + struct.pack(">IQ", key, first) + segment[place + 12:]


class CheckTest(ToolTest):
    def test_every_local_device_and_software_pass(self) -> None:
        del os.environ["UVRDMA_TRANSPORT"]
        result = tool("check") if IN_LAB else tool("check", "--transport", "software")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertTrue(result.stdout.endswith("result: pass\n"))
        for operation in SIZED:
            self.assertEqual(rows(result.stdout, operation), [["pass"] * 6] * (3 if IN_LAB else 1))
        self.assertEqual(rows(result.stdout, "fetch_add"), [["pass"], ["absent"], ["pass"]] if IN_LAB else [["pass"]])
        self.assertEqual(rows(result.stdout, "wrong address"), [["pass"]] * (3 if IN_LAB else 1))
        self.assertEqual(result.stderr, "")
        self.assertEqual(rows(result.stdout, "multicast")[-1], ["pass"] * 3)
        immediates = [["pass"] * 3, ["absent"], ["absent"]] if IN_LAB else [["absent"]]
        self.assertEqual(rows(result.stdout, "immediate data"), immediates)

    def test_against_a_listener(self) -> None:
        server, address = self.serve("check", "--listen", f"{HOST}:0")
        result = tool("check", f" {address}\n")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertEqual([rows(result.stdout, operation) for operation in SIZED], [[["pass"] * 6]] * len(SIZED))
        self.assertRegex(result.stdout, "the server's device: " + ("(rxe0|siw0)" if TRANSPORT == "verbs" else "none"))
        self.assertEqual(rows(result.stdout, "wrong address"), [["pass"]])
        server.terminate()
        self.check_ends(server)
        result = tool("check", address)
        self.assertEqual(result.returncode, 1)
        self.assertIn("nobody listens", result.stdout)

    def test_an_adapter_that_ignores_the_high_bits_of_an_address_fails(self) -> None:
        os.environ["UVRDMA_TRANSPORT"] = "software"
        _, address = self.serve("check", "--listen", "127.0.0.1:0")
        for operation, compared_bits, missed in (("read", 32, ["32", "48", "62"]), ("write", 48, ["48", "62"])):
            with closing(NarrowAdapter(address, operation, compared_bits)) as adapter:
                result = tool("check", adapter.address)
            self.assertEqual((result.returncode, rows(result.stdout, "wrong address")), (1, [["FAIL"]]), result.stdout)
            failures = re.findall(r"FAIL (\w+) with a wrong bit (\d+) in its .* it was not refused", result.stdout)
            self.assertEqual(failures, [(operation, bit) for bit in missed])

    def test_a_wrong_address_is_a_usage_error(self) -> None:
        for address, cause in {"host:99999": "0 to 65535", "tcp://host:1": "URL", "10.1": "IPv4"}.items():
            result = tool("check", address)
            self.assertEqual(result.returncode, 2)
            self.assertIn(cause, result.stderr)

    def test_a_server_that_never_answers_can_be_interrupted(self) -> None:
        _, address = self.serve_in_disguise("cat", "--listen", "127.0.0.1:0", client_says=b"cat1",
                                            listener_says=b"check1", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        client = self.start("check", address, stdout=subprocess.PIPE)
        assert client.stdout
        while b"this side's" not in client.stdout.readline():
            self.assertIsNone(client.poll())
        client.send_signal(signal.SIGINT)
        self.check_ends(client, 128 + signal.SIGINT)

    if IN_LAB:
        def test_a_corrupted_byte_fails_its_operation(self) -> None:
            shim = str(Path("tests/adapter_shim.so").resolve())
            _, address = self.serve("check", "--listen", f"{HOST}:0")
            for transfer in ("recv", "write", "read"):
                words = [] if transfer == "read" else [address]
                environment = {**os.environ, "LD_PRELOAD": shim, "TEST_CORRUPT": transfer}
                result = subprocess.run([TOOL, "check", *words], env=environment, capture_output=True, text=True,
                                        timeout=PATIENCE)
                self.assertEqual(result.returncode, 1, result.stdout)
                self.assertIn("FAIL", rows(result.stdout, transfer)[0], result.stdout)
                self.assertTrue(re.search(rf"FAIL {transfer} of .*byte \d+ of \d+ is", result.stdout), result.stdout)
                self.assertTrue(result.stdout.endswith("result: FAIL\n"))
