#!/usr/bin/env python3
"""Runs the samples through a recording relay, and has tshark decode what passed.

The relay needs no privilege, and makes each FPDU a packet of its own, so tshark's guess at the protocol is sure.

    tshark_test.py SAMPLE_FOLDER ATOMIC_CLIENT
"""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SKIPPED = 77
CRC_FLAG = 0x40
Packets = list[tuple[str, bytes]]


def unit_size(stream: bytes) -> int:
    """The size of the MPA frame or FPDU that the stream begins with, or more than is there."""
    if stream.startswith(b"MPA ID R"):
        return 20 + int.from_bytes(stream[18:20], "big")
    return (int.from_bytes(stream[:2], "big") + 5) // 4 * 4 + 4


def relay(client: socket.socket, server: socket.socket) -> Packets:
    """Passes everything on. The samples ask for no CRC, so it sets that flag in the request: both must obey."""
    packets: Packets = []
    pending = {client: b"", server: b""}
    while pending:
        ready = select.select(list(pending), [], [], 60)[0]
        assert ready, "the samples have stalled"
        source = ready[0]
        target = server if source is client else client
        try:
            data = source.recv(1 << 20)
            pending[source] += data
            while len(pending[source]) >= (size := unit_size(pending[source])):
                unit, pending[source] = bytearray(pending[source][:size]), pending[source][size:]
                if not packets:
                    unit[16] |= CRC_FLAG
                packets.append(("I" if source is client else "O", bytes(unit)))
                target.sendall(unit)
            if not data:
                del pending[source]
                target.shutdown(socket.SHUT_WR)
        except OSError:
            break
    return packets


def record(server_command: list[str], client_command: list[str]) -> Packets:
    with subprocess.Popen([*server_command, "127.0.0.1:0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            port = int(server.stdout.readline().rsplit(":", 1)[1])
            with socket.create_server(("127.0.0.1", 0)) as door:
                door.settimeout(60)
                address = f"127.0.0.1:{door.getsockname()[1]}"
                with subprocess.Popen([word or address for word in client_command]) as client:
                    with door.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
                        packets = relay(near, far)
            assert client.returncode == 0
            return packets
        finally:
            server.send_signal(signal.SIGINT)


def decode(packets: Packets) -> str:
    dump = "".join(f"{direction} 0 {unit.hex(' ')}\n" for direction, unit in packets)
    with tempfile.NamedTemporaryFile() as capture:
        subprocess.run(["text2pcap", "-q", "-D", "-T", "40000,7471", "-", capture.name],
                       input=dump, text=True, check=True)
        # These two would try to read our payload as their own.
        others = ["--disable-protocol", "rpcordma", "--disable-protocol", "smb_direct"]
        return subprocess.check_output(["tshark", "-n", "-V", *others, "-r", capture.name], text=True)


def check(packets: Packets, opcodes: list[str]) -> None:
    text = decode(packets)
    found = Counter(line.strip() for line in text.splitlines())
    print(f"{len(packets)} packets, {text.count('(Good CRC32)')} good CRCs")
    assert "malformed" not in text.lower() and "Bad CRC32" not in text, text
    assert found["Request frame header"] == found["Reply frame header"] == 1, text
    assert text.count("(Good CRC32)") == found["RDMAP header"] == len(packets) - 2, text
    for opcode in opcodes:
        assert f"OpCode: {opcode} (" in text, opcode

    direction, last = packets[-1]
    assert "Bad CRC32" in decode([*packets[:-1], (direction, last[:-1] + bytes([last[-1] ^ 1]))])


def main() -> int:
    if not shutil.which("tshark"):
        print("skipped: tshark is not installed")
        return SKIPPED
    os.environ["UVRDMA_TRANSPORT"] = "software"
    folder = Path(sys.argv[1])
    echo, memory, rping = (str(folder / name) for name in ("echo", "memory", "rping_peer"))
    everything = ["Send", "Write", "Read Request", "Read Response"]
    check(record([echo + "_server"], [echo + "_client", "", "x" * 100_000]), ["Send"])
    check(record([memory + "_server"], [memory + "_client", ""]), everything)
    check(record([rping, "server"], [rping, "client", "", "3", "65535"]), everything)

    atomics = record([memory + "_server"], [os.path.abspath(sys.argv[2]), ""])
    check(atomics, ["Atomic Request", "Atomic Response"])
    text = decode(atomics)
    for field in ("FetchAdd", "Add Data: 1234567", "CmpSwap", "Swap Data: 7654321", "Compare Data: 1234567",
                  "Identifier: 1234567"):  # tshark 4.0 gives the old value this label
        assert field in text, field
    return 0


if __name__ == "__main__":
    sys.exit(main())
