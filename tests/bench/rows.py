"""The rows of the comparison: what is measured, against what, and with which target."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from programs import (LAB_DEVICES, MIB, Measure, RoundTripCounts, Ucx, fabric_latency, our_bandwidth_off_loopback,
                      our_commands, ours, own_peer, perftest, perftest_commands, python_peer, tensor_peer)

COUNT = "per round trip"
ROUND_TRIP = "--op send --mode latency --size 64"
RATE = "--op send --mode bandwidth --size 64"
SEGMENT_SIZE = 8192


@dataclass
class Target:
    peer: str
    measures: list[Measure]  # the best of them counts
    ratio: float | None  # without one, the row only reports


@dataclass
class Work:
    name: str
    unit: str
    measure: Measure
    targets: list[Target]

    @property
    def is_cost(self) -> bool:
        return self.unit in ("us", COUNT)


def our_bandwidth(flags: str, host: str = "127.0.0.1") -> Measure:
    return ours(f"--mode bandwidth {flags}", "megabytes_per_second", host=host)


def software_batch_work(op: str, ucx_test: str, ucx: Ucx) -> Work:
    count = 100_000
    in_one_piece = our_bandwidth(f"--op {op} --size {count * SEGMENT_SIZE}")
    # With -O, UCX has as many operations in flight as uvrdma has.
    by_ucx = ucx.bandwidths(f"{ucx_test} -O 128", SEGMENT_SIZE, count)
    return Work(f"{op} of {count:,} segments of 8 KiB", "MB/s",
                our_bandwidth(f"--op {op} --size {SEGMENT_SIZE} --batch {count}"),
                [Target("uvrdma in one piece", [in_one_piece], 0.8), Target(ucx.name, by_ucx, 2)])


def software_work(ucx: Ucx) -> list[Work]:
    polling = ours(ROUND_TRIP, "median_us")
    ucx_latency = [ucx.measure(test, 64, 100_000, 1, 2) for test in ("tag_lat", "ucp_am_lat")]
    rates = [ucx.measure(test, 64, 200_000, 7, 1) for test in ("tag_bw", "ucp_am_bw")]
    rates.append(own_peer("fabric_stream", "300000", 0))
    per_second = ours(ROUND_TRIP, "per_second")
    socket = [own_peer("socket_peer", f"stream {MIB} 1", 0)]
    return [
        Work("64 B round trip, polling, median", "us", polling, [Target(ucx.name, ucx_latency, 0.85)]),
        Work("64 B round trip, polling, mean", "us", lambda: 1e6 / per_second(),
             [Target("libfabric", [fabric_latency("-p tcp -e msg -d lo", 100_000)], 0.95)]),
        Work("64 B round trip, sleeping, median", "us", ours(ROUND_TRIP, "median_us", polls=False),
             [Target("uv_tcp_t", [own_peer("socket_peer", "uv-latency 64 1", 1)], 1.05)]),
        Work("64 B messages", "/s", ours(RATE, "per_second"), [Target(f"{ucx.name} or libfabric", rates, 10)]),
        *(Work(f"1 MiB {op}", "MB/s", our_bandwidth(f"--op {op} --size 1M"),
               [Target("bare socket", socket, 0.9), Target(ucx.name, ucx.bandwidths(test, MIB, 1000), 1)])
          for op, test in (("send", "tag_bw"), ("write", "ucp_put_bw"), ("read", "ucp_get"))),
        Work("64 B header and 1 MiB body", "MB/s", our_bandwidth("--gather 64 --size 1M"),
             [Target(ucx.name, ucx.bandwidths("tag_bw", MIB, 4000), 1)]),
        software_batch_work("write", "ucp_put_bw", ucx),
        software_batch_work("read", "ucp_get", ucx),
        Work("64 B round trip beside 10,000 idle", "us", ours(f"{ROUND_TRIP} --idle 10000", "median_us"),
             [Target("none idle", [polling], 1.1)]),
    ]


def checksum_work() -> list[Work]:
    return [
        Work(f"off loopback: 1 MiB {op}", "MB/s", our_bandwidth_off_loopback(f"--op {op} --size 1M"),
             [Target("no checksums", [our_bandwidth_off_loopback(f"--op {op} --size 1M --no-crc")], 0.85)])
        for op in ("send", "write", "read")
    ]


def call_work() -> list[Work]:
    bare = own_peer("call_rate", "bare 1", 1)
    one_call = own_peer("call_rate", "calls 1", 1)
    return [
        Work("64 B call with a deadline, mean", "us", lambda: 1e6 / one_call(),
             [Target("a bare round trip", [lambda: 1e6 / bare()], 1.15)]),
        Work("64 B calls with a deadline, 64 in flight", "/s", own_peer("call_rate", "calls 64", 1),
             [Target("one in flight", [one_call], 20)]),
    ]


def encrypted_work() -> list[Work]:
    with_buffers = [own_peer("tls_peer", f"{MIB} 1 {size}", 0) for size in (0, MIB // 16, MIB // 4)]
    works = [
        *(Work(f"64 B round trip, {way}, median", "us", ours(ROUND_TRIP, "median_us", polls, encrypts=True),
               [Target("no secret", [ours(ROUND_TRIP, "median_us", polls)], 1.25)])
          for way, polls in (("polling", True), ("sleeping", False))),
        Work("64 B messages", "/s", ours(RATE, "per_second", encrypts=True),
             [Target("no secret", [ours(RATE, "per_second")], 0.5)]),
        Work("1 MiB send", "MB/s", ours("--mode bandwidth --op send --size 1M", "megabytes_per_second", encrypts=True),
             [Target("OpenSSL on a bare socket", with_buffers, 0.9)]),
    ]
    return [replace(work, name=f"encrypted: {work.name}") for work in works]


def shared_memory_work(on_tcp: Ucx) -> list[Work]:
    ucx = replace(on_tcp, transports="")
    polling = ours(ROUND_TRIP, "median_us", shares=True)
    per_second = ours(ROUND_TRIP, "per_second", shares=True)

    def bandwidth(op: str, shares: bool) -> Measure:
        return ours(f"--mode bandwidth --op {op} --size 1M", "megabytes_per_second", shares=shares)

    works = [
        Work("64 B round trip, polling, median", "us", polling,
             [Target(ucx.name, [ucx.measure("tag_lat", 64, 2_000_000, 1, 2)], 1)]),
        Work("64 B round trip, polling, mean", "us", lambda: 1e6 / per_second(),
             [Target("libfabric", [fabric_latency("-p shm -e rdm", 500_000)], 0.5)]),
        Work("64 B round trip, sleeping, median", "us", ours(ROUND_TRIP, "median_us", polls=False, shares=True),
             [Target("uv_pipe_t", [own_peer("socket_peer", "pipe-latency 64 1", 1)], 1)]),
        Work("64 B messages", "/s", ours(RATE, "per_second", shares=True),
             [Target(ucx.name, [ucx.measure("tag_bw", 64, 10_000_000, 7, 1)], 2.5)]),
        Work("1 MiB send", "MB/s", bandwidth("send", True),
             [Target(ucx.name, [ucx.measure("tag_bw", MIB, 10_000, 5, MIB / 1e6)], 2)]),
        *(Work(f"1 MiB {op}", "MB/s", bandwidth(op, True), [Target("uvrdma on TCP", [bandwidth(op, False)], 1.25)])
          for op in ("write", "read")),
        Work("64 B round trip beside 10,000 idle", "us", ours(f"{ROUND_TRIP} --idle 10000", "median_us", shares=True),
             [Target("none idle", [polling], 1.1)]),
        *(Work(f"ticks of a 1 ms timer, polling {name}", "/s", own_peer("timer_ticks", load, 1),
               [Target("all ticks", [lambda: 1000], 0.9)])
          for name, load in (("64 B round trips", "echo 64"), ("1 MiB round trips", f"echo {MIB}"),
                             ("a peer's 512 MiB writes", f"write {512 * MIB}"))),
    ]
    return [replace(work, name=f"shared memory: {work.name}") for work in works]


def against_streams(loop: str, round_trip_ratio: float | None, messages_ratio: float | None) -> list[Work]:
    round_trip = f"round-trip 64 {loop}"
    messages = f"messages {MIB} {loop}"
    # With its default limit of 64 KiB, a stream would pause many times in each message.
    with_limits = [python_peer(f"streams {messages} {limit * MIB}") for limit in (1, 4, 16)]
    on_streams = [python_peer(f"streams {round_trip}")]
    return [
        Work(f"Python on {loop}: 64 B round trip, sleeping, median", "us", python_peer(f"uvrdma {round_trip}"),
             [Target("asyncio's streams", on_streams, round_trip_ratio),
              Target("bare socket", [python_peer(f"socket {round_trip}")], None)]),
        Work(f"Python on {loop}: 64 B round trip, polling, median", "us", python_peer(f"polling {round_trip}"),
             [Target("asyncio's streams, sleeping", on_streams, None)]),
        Work(f"Python on {loop}: 1 MiB messages", "MB/s", python_peer(f"uvrdma {messages}"),
             [Target("asyncio's streams", with_limits, messages_ratio)]),
    ]


def python_work() -> list[Work]:
    read = f"--mode bandwidth --op read --size {64 * MIB}"
    in_cpp = [ours(f"{read} --depth {depth}", "megabytes_per_second", polls=False) for depth in (1, 2)]
    return [
        *against_streams("asyncio", 1, 2),
        Work("Python on asyncio: 64 MiB read into an array", "MB/s", python_peer(f"uvrdma read {64 * MIB} asyncio"),
             [Target("uvrdma in C++", in_cpp, 0.9)]),
        *against_streams("uvloop", None, None),
    ]


def tensor_work() -> list[Work]:
    one_read = ours("--mode bandwidth --op read --size 1G --depth 1", "megabytes_per_second", polls=False)
    name = "Python: fetch of 200 tensors, 1 GiB"
    return [
        Work(name, "MB/s", tensor_peer("tcp"), [Target("one read in C++", [one_read], 0.85)]),
        Work(f"{name}, from a publisher that computes", "MB/s", tensor_peer("tcp-busy"),
             [Target("one read in C++", [one_read], 0.425)]),
    ]


def pytorch_work(build: str) -> list[Work]:
    gloo = [tensor_peer(way, build) for way in ("broadcast", "send", "isend")]
    return [
        Work(f"PyTorch: fetch of 200 tensors, 1 GiB, {place}", "MB/s", tensor_peer(way, build),
             [Target("Gloo", gloo, ratio)])
        for place, way, ratio in (("on TCP", "tcp", 1), ("by default", "default", 2))
    ]


# The name of each count, and how to get it.
COUNTS: list[tuple[str, Callable[[RoundTripCounts], float]]] = [
    ("completions", lambda counts: counts.completions),
    ("system calls", lambda counts: counts.system_calls),
    ("system calls without libuv's epoll_wait", lambda counts: counts.system_calls - counts.epoll_waits),
]


def count_measure(runs: Iterator[RoundTripCounts], pick: Callable[[RoundTripCounts], float]) -> Measure:
    # A stray call in thousands of round trips must not decide between two programs that do the same.
    return lambda: round(pick(next(runs)), 2)


def count_measures(commands: tuple[str, str]) -> list[Measure]:
    """Gives a measure for each of COUNTS. They share their runs."""
    runs = (RoundTripCounts.of(*commands) for _ in itertools.count())
    copies = itertools.tee(runs, len(COUNTS))
    return [count_measure(copy, pick) for copy, (_, pick) in zip(copies, COUNTS)]


def lab_round_trip_work(device: str) -> list[Work]:
    host = LAB_DEVICES[device]
    name = f"{device}: 64 B round trip"
    latency = [perftest("ib_send_lat", device, f"-s 64 -n 10000 -I {inline}", 4, 2) for inline in (0, 64)]
    our_counts = count_measures(our_commands(f"{ROUND_TRIP} --time 2s", host=host))
    their_counts = count_measures(perftest_commands("ib_send_lat", device, "-s 64 -n 3000 -I 64"))
    return [
        Work(f"{name}, median", "us", ours(ROUND_TRIP, "median_us", host=host), [Target("ib_send_lat", latency, None)]),
        *(Work(f"{name}, {what}", COUNT, mine, [Target("ib_send_lat", [theirs], 1)])
          for (what, _), mine, theirs in zip(COUNTS, our_counts, their_counts)),
    ]


def lab_stream_work(device: str) -> list[Work]:
    host = LAB_DEVICES[device]
    rates = [perftest("ib_send_bw", device, f"-s 64 -n 16000 -I 64 {chain}", 4, 1e6) for chain in ("", "-l 16")]
    return [
        Work(f"{device}: 64 B messages", "/s", ours(RATE, "per_second", host=host), [Target("ib_send_bw", rates, 5)]),
        *(Work(f"{device}: 1 MiB {op}", "MB/s", our_bandwidth(f"--op {op} --size 1M", host),
               [Target(f"ib_{op}_bw", [perftest(f"ib_{op}_bw", device, f"-s {MIB} -n 200", 3, MIB / 1e6)], 0.95)])
          for op in ("write", "read")),
    ]


def lab_batch_work(op: str, device: str) -> Work:
    count = 2000
    flags = f"-s {SEGMENT_SIZE} -n {4 * count}"
    theirs = [perftest(f"ib_{op}_bw", device, f"{flags} {chain}", 3, MIB / 1e6) for chain in ("", "-l 16")]
    return Work(f"{device}: {op} of {count:,} segments of 8 KiB", "MB/s",
                our_bandwidth(f"--op {op} --size {SEGMENT_SIZE} --batch {count}", LAB_DEVICES[device]),
                [Target(f"ib_{op}_bw", theirs, 0.95)])


def lab_work() -> list[Work]:
    return [
        *lab_round_trip_work("rxe0"),
        *lab_stream_work("rxe0"),
        lab_batch_work("write", "rxe0"),
        lab_batch_work("read", "rxe0"),
        *lab_round_trip_work("siw0"),
        *lab_stream_work("siw0"),
    ]
