"""A program with a blocking session, which does what its first argument names."""

import ctypes
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator

import uvrdma
from python_rig import CLIENT, HOST, KIB, MIB, PATIENCE, SERVER, STALLING_SIZE, in_thread, pattern, request_for, scaled
from uvrdma import blocking
from uvrdma.blocking import _loop_thread

MODEL = {"weight": pattern(scaled(4 * MIB, 100 * KIB))}


def publish(session: blocking.Session) -> uvrdma.tensors.Publication:
    return uvrdma.tensors.publish(session, f"{HOST}:0", MODEL, transport=request_for(SERVER))


def fetch(session: blocking.Session, address: str) -> None:
    assert bytes(uvrdma.tensors.fetch(session, address, transport=request_for(CLIENT))["weight"]) == MODEL["weight"]


def keep_fetching(session: blocking.Session, address: str) -> None:
    """Leaves daemon threads in the middle of transfers."""
    has_fetched = threading.Event()

    def fetch_for_ever() -> None:
        while True:
            fetch(session, address)
            has_fetched.set()

    for _ in range(3):
        in_thread(fetch_for_ever)
    has_fetched.wait()


def send_and_leave(address: str) -> None:
    global session
    _loop_thread._EXIT_TIME = PATIENCE  # the machine may be slow
    session = blocking.Session()
    server = session.connect(address, transport=request_for(CLIENT))
    for _ in range(4):
        server.send(MODEL["weight"])


def leave_a_stalled_peer(address: str) -> None:
    global session
    _loop_thread._EXIT_TIME = 0.01
    session = blocking.Session()
    session.connect(address, transport=request_for(CLIENT)).send(bytes(STALLING_SIZE))


def leave_in_the_middle(way: str) -> None:
    def hold_open() -> Iterator[None]:
        with blocking.Session():
            yield

    global unfinished
    unfinished = hold_open()
    next(unfinished)  # its block ends while Python is being finalized
    session = blocking.Session()
    keep_fetching(session, publish(session).address)
    stuck = session.listen(f"{HOST}:0", lambda _: threading.Event().wait(), transport=request_for(SERVER))
    server = session.connect(stuck.address, transport=request_for(CLIENT))
    print("busy", flush=True)
    if way == "ctrl-c":
        with session:
            server.recv()


def fork_during_transfers() -> None:
    with blocking.Session() as session, publish(session) as publication:
        address = publication.address
        keep_fetching(session, address)
        for _ in range(scaled(20, 2)):
            if (child := os.fork()) == 0:
                try:
                    session.counters()
                except RuntimeError:
                    with blocking.Session() as own:
                        fetch(own, address)
                    sys.exit(0)  # through the parent's blocks
                os._exit(1)
            assert os.waitpid(child, 0)[1] == 0
        fetch(session, address)
        print("served", flush=True)


def serve_while_holding_the_gil(address: str) -> None:
    """A function of `PyDLL` keeps the GIL. It waits until standard input has a byte."""
    with blocking.Session() as session, session.expose(MODEL["weight"], uvrdma.Access.read) as region:
        reader = session.connect(address, transport=request_for(CLIENT))
        reader.send(region.key(reader).to_bytes())
        reader.flush()
        wait_until_asleep()
        ctypes.PyDLL(None).write(1, b"holding\n", 8)
        ctypes.PyDLL(None).getchar()


def wait_until_asleep() -> None:
    """Until the session's thread is in its selector, it still needs the GIL."""
    thread = next(thread for thread in threading.enumerate() if thread.name == "uvrdma")
    looks = 0
    while looks < 3:
        time.sleep(0.02)
        looks = looks + 1 if sys._current_frames()[thread.ident or 0].f_code.co_name == "select" else 0


def main(way: str, address: str = "") -> None:
    if way == "send-and-leave":
        send_and_leave(address)
    elif way == "send-in-worker":
        multiprocessing.get_context("fork").Process(target=send_and_leave, args=[address]).start()
    elif way == "stalled":
        leave_a_stalled_peer(address)
    elif way == "fork":
        fork_during_transfers()
    elif way == "hold-gil":
        serve_while_holding_the_gil(address)
    else:
        leave_in_the_middle(way)


session: blocking.Session
unfinished: Iterator[None]
if __name__ == "__main__":
    main(*sys.argv[1:])
