"""One side of moving 200 tensors of 1 GiB in all, on loopback. The caller prints megabytes per second.

    tensor_peer.py serve|call PORT numpy|torch WAY

    default     uvrdma.tensors with no option, so in shared memory
    tcp         the same on TCP
    tcp-busy    the same, while the publisher runs a loop of plain Python
    broadcast   torch.distributed on Gloo: one broadcast after another
    send        the same with send and recv
    isend       the same with isend and irecv, all started at once

A fetch is timed with its connect and its close, and Gloo without. Neither includes the copy that `publish` makes.
"""

import importlib
import statistics
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import uvrdma

COUNT = 200
ELEMENTS = (1 << 30) // COUNT // 4
ROUNDS = 4  # the first one warms up


def make_model(library: Any, is_filled: bool) -> dict[str, Any]:
    """No page of it is still untouched."""
    numbers = library.arange(ELEMENTS, dtype=library.int32)
    return {f"layers.{index}.weight": numbers + (index if is_filled else -1) for index in range(COUNT)}


def report(library: Any, model: dict[str, Any], move: Callable[[], object], prepare: Callable[[], object]) -> None:
    times = []
    for _ in range(ROUNDS):
        prepare()
        began = time.perf_counter()
        move()
        times.append(time.perf_counter() - began)
    numbers = library.arange(ELEMENTS, dtype=library.int32)
    if not all((tensor == numbers + index).all() for index, tensor in enumerate(model.values())):
        sys.exit("the tensors differ")
    print(4 * ELEMENTS * COUNT / statistics.median(times[1:]) / 1e6)


def with_uvrdma(library: Any, is_server: bool, address: str, way: str) -> None:
    model = make_model(library, is_server)
    transport = uvrdma.Transport.automatic if way == "default" else uvrdma.Transport.software
    end_address = address.replace("127.0.0.1", "127.0.0.2")
    with uvrdma.blocking.Session() as session:
        if not is_server:
            report(library, model, lambda: uvrdma.tensors.fetch(session, address, model, transport=transport), int)
            if session.connect(end_address, transport=transport).shares_memory != (way == "default"):
                sys.exit("the connection has taken the wrong path")
            return
        has_ended = threading.Event()
        uvrdma.tensors.publish(session, address, model, transport=transport)
        session.listen(end_address, lambda _: has_ended.set(), transport=transport)
        while way == "tcp-busy" and not has_ended.is_set():
            pass
        has_ended.wait()


def with_gloo(torch: Any, is_server: bool, address: str, way: str) -> None:
    model = make_model(torch, is_server)
    gloo = torch.distributed
    gloo.init_process_group("gloo", init_method=f"tcp://{address}", rank=int(not is_server), world_size=2)

    def move() -> None:
        if way == "isend":
            starts = [gloo.isend(tensor, 1) if is_server else gloo.irecv(tensor, 0) for tensor in model.values()]
            for start in starts:
                start.wait()
            return
        for tensor in model.values():
            if way == "broadcast":
                gloo.broadcast(tensor, 0)
            elif is_server:
                gloo.send(tensor, 1)
            else:
                gloo.recv(tensor, 0)

    report(torch, model, move, gloo.barrier)
    gloo.barrier()
    gloo.destroy_process_group()


def main(side: str, port: str, library: str, way: str) -> None:
    measure = with_gloo if way in ("broadcast", "send", "isend") else with_uvrdma
    measure(importlib.import_module(library), side == "serve", f"127.0.0.1:{port}", way)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
