"""Runs uvrdma and the programs that it is compared with, and reads their figures. Paths start at the project's root."""

import functools
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BUILD = "build-release"
SECRET_FILE = f"{BUILD}/bench-secret"
MIB = 1 << 20
IN_LAB = "RDMA_LAB_ROCE" in os.environ
LAB_DEVICES = {"rxe0": "192.0.2.1", "siw0": "198.51.100.1"}
OLDEST_UCX = (1, 22)
HOW_TO_GET_UCX = ("Give --ucx the folder of UCX 1.22 or later. Build it from its source or, if you have micromamba, "
                  "run `tests/install-from-conda FOLDER ucx=1.22`.")
NEAR_HOST, FAR_HOST = "203.0.113.1", "203.0.113.2"
PORTS = itertools.count(17000 + os.getpid() % 100 * 100)
Measure = Callable[[], float]


def is_listening(process: int, port: int) -> bool:
    if IN_LAB:
        return re.search(f"LISTEN.*:{port}", subprocess.getoutput("rdma resource show cm_id")) is not None
    if f"@socket_peer:{port}\n" in Path("/proc/net/unix").read_text():
        return True
    sockets = "".join(table.read_text() for table in Path(f"/proc/{process}/net").glob("tcp*"))
    return re.search(f":{port:04X} 0+:0000 0A", sockets) is not None


def run_pair(server: str, client: str, tries: int = 3) -> tuple[str, str]:
    """Runs two commands on a core each, with PORT filled in, and gives their outputs."""
    port = next(PORTS)
    cores = sorted(os.sched_getaffinity(0))

    def pinned(command: str, core: int) -> list[str]:
        return ["taskset", "-c", str(core), "env", *shlex.split(re.sub(r"\bPORT\b", str(port), command))]

    with subprocess.Popen(pinned(server, cores[0]), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as own:
        try:
            while own.poll() is None and not is_listening(own.pid, port):
                time.sleep(0.02)
            time.sleep(0.1)
            output = subprocess.run(pinned(client, cores[-1]), stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                    text=True, timeout=300)
            if "RDMA_CM_EVENT_REJECTED" in output.stdout and tries > 1:  # perftest's client can outrun its server
                own.kill()
                return run_pair(server, client, tries - 1)
            if output.returncode != 0:
                sys.exit(f"{client} failed:\n{output.stdout}")
            if "--listen" in server:
                own.terminate()
            return own.communicate(timeout=60)[0], output.stdout
        finally:
            own.kill()


def column(output: str, index: int) -> float:
    """A number from the last row of a table."""
    rows = [line.split() for line in output.splitlines() if re.match(r"\s*\d", line)]
    return float(rows[-1][index])


def our_commands(flags: str, polls: bool = True, host: str = "127.0.0.1", shares: bool = False,
                 encrypts: bool = False) -> tuple[str, str]:
    forced = "verbs" if host in LAB_DEVICES.values() else "software"
    transport = "automatic" if shares else forced
    command = f"{BUILD}/sample_app/tool/uvrdma bench {host}:PORT --transport {transport} {'--poll' * polls}"
    if encrypts:
        command += f" --secret-file {SECRET_FILE}"
    return f"{command} --listen", f"{command} --json {flags}"


def ours(flags: str, field: str, polls: bool = True, host: str = "127.0.0.1", shares: bool = False,
         encrypts: bool = False) -> Measure:
    def measure() -> float:
        row = json.loads(run_pair(*our_commands(flags, polls, host, shares, encrypts))[1])[0]
        if (row["shares_memory"], row["is_encrypted"]) != (shares, encrypts):
            sys.exit(f"uvrdma bench {flags} took the wrong path: {row}")
        return float(row[field])

    return measure


class Namespace:
    """A network namespace that lasts as long as this program."""

    def __init__(self, unshare: str) -> None:
        self.holder = subprocess.Popen([*unshare.split(), "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE,
                                       stdout=subprocess.PIPE)
        if not self.holder.stdout or not self.holder.stdout.readline():
            sys.exit("the rows for checksums need the right to make a network namespace")
        self.enter = f"nsenter --target {self.holder.pid} --user --net --preserve-credentials"

    def ip(self, arguments: str) -> None:
        subprocess.run([*self.enter.split(), "ip", *arguments.split()], check=True)


@functools.cache
def two_hosts() -> tuple[Namespace, Namespace]:
    """Gives the near and the far one. A veth pair joins them."""
    near = Namespace("unshare --net --map-root-user")
    far = Namespace(f"{near.enter} unshare --net")
    near.ip(f"link add cable type veth peer name cable netns {far.holder.pid}")
    for namespace, host in ((near, NEAR_HOST), (far, FAR_HOST)):
        namespace.ip(f"address add {host}/24 dev cable")
        namespace.ip("link set cable up")
    return near, far


def our_bandwidth_off_loopback(flags: str) -> Measure:
    def measure() -> float:
        near, far = two_hosts()
        server, client = our_commands(f"--mode bandwidth {flags}", host=FAR_HOST)
        row = json.loads(run_pair(f"{far.enter} {server}", f"{near.enter} {client}")[1])[0]
        return float(row["megabytes_per_second"])

    return measure


@dataclass
class Ucx:
    """One installation of UCX, and the variables that choose its transports."""

    programs: Path
    name: str
    transports: str = "UCX_TLS=tcp UCX_NET_DEVICES=lo"

    @staticmethod
    def at(programs: Path) -> "Ucx":
        description = subprocess.run([programs / "ucx_info", "-v"], stdout=subprocess.PIPE, text=True).stdout
        version = re.search(r"version\W+(\d[\d.]*)", description, re.I)
        if not version:
            sys.exit(f"{programs}/ucx_info -v names no version")
        if tuple(int(part) for part in version[1].split(".")[:2]) < OLDEST_UCX:
            sys.exit(f"{programs} has UCX {version[1]}, which is too old to be a fair peer. {HOW_TO_GET_UCX}")
        return Ucx(programs, f"UCX {version[1]}")

    def measure(self, test: str, size: int, count: int, index: int, scale: float, tuning: str = "") -> Measure:
        command = f"{self.transports} {tuning} {shlex.quote(str(self.programs))}/ucx_perftest -p PORT"
        client = f"{command} 127.0.0.1 -f -t {test} -s {size} -n {count} -w {count // 5}"
        return lambda: scale * column(run_pair(command, client)[1], index)

    def bandwidths(self, test: str, size: int, count: int) -> list[Measure]:
        """With its defaults, with large segments, and with its older protocols too. Its MB is 2^20 bytes."""
        large = "UCX_TCP_TX_SEG_SIZE=1M UCX_TCP_RX_SEG_SIZE=1M"
        tunings = ["", large]
        if test == "tag_bw":  # UCX's puts and gets hang with the older protocols
            tunings.append(f"{large} UCX_PROTO_ENABLE=n")
        return [self.measure(test, size, count, 5, MIB / 1e6, tuning) for tuning in tunings]


def fabric_latency(provider: str, count: int) -> Measure:
    command = f"fi_pingpong {provider} -S 64 -I {count}"
    return lambda: 2 * column(run_pair(f"{command} -B PORT", f"{command} -P PORT 127.0.0.1")[1], 6)


def own_peer(program: str, arguments: str, reporter: int) -> Measure:
    command = f"{BUILD}/tests/bench/{program} %s PORT {arguments}"
    return lambda: float(run_pair(command % "serve", command % "call")[reporter])


def python_peer(arguments: str) -> Measure:
    # NumPy would ask for huge pages, which the C++ program does not have.
    variables = f"PYTHONPATH={BUILD}/tests/python/stage NUMPY_MADVISE_HUGEPAGE=0"
    command = f"{variables} /usr/bin/python3 tests/bench/python_peer.py %s PORT {arguments}"
    return lambda: float(run_pair(command % "serve", command % "call")[1])


def tensor_peer(way: str, pytorch_build: str | None = None) -> Measure:
    """With the folder of `tests/run pytorch`, the tensors are those of PyTorch, and otherwise NumPy's."""
    python = f"{pytorch_build}/tools/bin/python" if pytorch_build else "/usr/bin/python3"
    variables = f"PYTHONPATH={pytorch_build or BUILD}/tests/python/stage NUMPY_MADVISE_HUGEPAGE=0 GLOO_SOCKET_IFNAME=lo"
    command = f"{variables} {python} tests/bench/tensor_peer.py %s PORT {'torch' if pytorch_build else 'numpy'} {way}"
    return lambda: float(run_pair(command % "serve", command % "call")[1].split()[-1])


def perftest_commands(program: str, device: str, flags: str) -> tuple[str, str]:
    command = f"{program} -d {device} -R -F -p PORT {flags}"
    return command, f"{command} {LAB_DEVICES[device]}"


def perftest(program: str, device: str, flags: str, index: int, scale: float) -> Measure:
    return lambda: scale * column(run_pair(*perftest_commands(program, device, flags))[1], index)


@dataclass
class RoundTripCounts:
    """What the two sides of a ping-pong in the lab do together for one round trip."""

    completions: float
    system_calls: float
    epoll_waits: float

    @staticmethod
    def of(server: str, client: str) -> "RoundTripCounts":
        if not os.path.ismount("/sys/kernel/tracing"):
            subprocess.run(["mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing"], check=True)
        preload = f"LD_PRELOAD={BUILD}/tests/bench/round_trip_counter.so"
        sides = []
        for output in run_pair(f"{preload} {server}", f"{preload} {client}"):
            line = re.search(r"^counted (.*)", output, re.M)
            if not line:
                sys.exit(f"{client} made too few round trips to count:\n{output}")
            sides.append(json.loads(line[1]))
        return RoundTripCounts(**{name: sides[0][name] + sides[1][name] for name in sides[0]})
