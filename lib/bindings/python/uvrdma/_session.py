"""The session and its listeners."""

from __future__ import annotations

import asyncio
import functools
import warnings
from collections.abc import Awaitable, Callable
from typing import Final

from . import _native
from ._endpoint import Endpoint
from ._group import Group
from ._handlers import Handlers, in_this_context, require_callable
from ._log import LOG, report_at_exit_of_worker
from ._memory import Region
from ._requests import Doorkeeper, Request
from ._values import Access, Buffer, Protocol, SessionCounters, Transport


class Listener:
    """A listening port, from `Session.listen`. Dropping it closes nothing, and `with` closes it."""

    def __init__(self, session: Session, native: _native.Listener) -> None:
        self._session = session
        self._native = native
        self.address: Final = native.address
        """The address as `host:port`, with the port that was chosen for port 0."""
        self.port: Final = native.port
        """The port number."""

    def close(self) -> None:
        """Stops listening and frees the port. Established endpoints go on."""
        self._native.close()

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._session._is_inherited:
            self.close()


class Attempt:
    """A handle from `Session.keep_connected`. Dropping it cancels nothing, and `with` cancels it."""

    def __init__(self, session: Session, native: _native.Attempt) -> None:
        self._session = session
        self._native = native

    def cancel(self) -> None:
        """Connects no more. The last endpoint and its handler go on."""
        self._native.cancel()

    def __enter__(self) -> Attempt:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._session._is_inherited:
            self.cancel()


class Session:
    """The library's state on the running event loop. It and all that it makes belong to that loop and its thread.
    In a forked child, using them raises `RuntimeError`, so make a new session there.

    `async with` closes it at the end of the block, or aborts it after an exception or a cancel. If you drop a session
    that neither listens nor keeps connected, with all that it has made, it closes with a `ResourceWarning`.

    What no `await` reports, such as lost work or a client's failed handshake, goes to the logger "uvrdma". If that
    would emit no warning, only errors are printed, on standard error. A level on that logger itself, or UVRDMA_LOG, can
    silence them. If sends or writes are unconfirmed at an abort, at the event loop's close or at exit, that line always
    goes to standard error. Only `os._exit` and a fatal signal skip it.

    An address is `host:port`, `[IPv6]:port` or, for `listen`, `:port` for all interfaces.
    """

    def __init__(
        self,
        *,
        busy_poll: float = 0.0,
        keep_alive_timeout: float = 30.0,
        receive_budget: int = 1 << 30,
        secret: bytes | None = None,
    ) -> None:
        """Needs a running event loop.

        busy_poll: How long the loop keeps polling after the last activity, before it sleeps again. It checks the
            session's descriptors, and does not poll a device or shared memory directly, as C++ does.
        keep_alive_timeout: The time within which a peer's dead host or link is noticed: at least 4, or 0 for never.
        receive_budget: How many bytes of unread messages all peers together may have waiting.
        secret: 16 to 4,096 bytes that a peer must have too. Connections on TCP are then encrypted, but not those in
            shared memory or on an RDMA device. `Endpoint.is_encrypted` tells.
        """
        self._loop = asyncio.get_running_loop()
        self._handlers = Handlers(self._loop)
        self._native = _native.Session(self._loop, locals())
        report_at_exit_of_worker()

    async def connect(
        self,
        address: str,
        *,
        transport: Transport = Transport.automatic,
        protocol: Protocol = Protocol.framed,
        timeout: float = 10.0,
        close_timeout: float = 30.0,
        private_data: bytes = b"",
        max_message_size: int = 64 << 20,
        max_queued_bytes: int = 64 << 20,
        source_address: str = "",
        traffic_class: int | None = None,
        ack_timeout: float | None = None,
        crc: bool | None = None,
        receive_size: int = 4096,
        receive_count: int = 16,
        peer_to_peer: bool = False,
        disable_shared_memory: bool = False,
    ) -> Endpoint:
        """Connects to a listener. If this is cancelled, no connection stays behind.

        transport: Forces a transport. If that one fails, no other is tried.
        protocol: What is spoken on the connection. Both sides must choose the same.
        timeout: The time for setting up the connection.
        close_timeout: The time after which `close` gives up and aborts.
        private_data: Bytes for the peer to see in the handshake: at most 32, or 56 on the plain protocol.
        max_message_size: The largest message that this side accepts.
        max_queued_bytes: `send` waits while the queue holds over half as many bytes.
        source_address: The local IP address to connect from, with or without a port.
        traffic_class: The IP traffic class (DSCP and ECN bits), by which RoCE networks choose the lossless queue.
        ack_timeout: On InfiniBand and RoCE, how long the device waits before it repeats a packet.
        crc: On TCP, forces CRC32C checksums on or off. By default, two uvrdma programs use them except on loopback.
        receive_size: On the plain protocol, the size of the largest message that may arrive.
        receive_count: On the plain protocol, the number of receive buffers.
        peer_to_peer: On the software transport, lets a server on the plain protocol send first.
        disable_shared_memory: Keeps a connection within one host off shared memory.
        """
        connecting = self._native.connect(address, locals())
        try:
            return Endpoint(self, await connecting)
        except BaseException:
            if connecting.done() and not connecting.cancelled() and connecting.exception() is None:
                connecting.result().close_from_any_thread()  # the cancel came between the result and this task's turn
            raise

    def keep_connected(
        self,
        address: str,
        handler: Callable[[Endpoint], Awaitable[object]],
        *,
        transport: Transport = Transport.automatic,
        protocol: Protocol = Protocol.framed,
        timeout: float = 10.0,
        close_timeout: float = 30.0,
        private_data: bytes = b"",
        max_message_size: int = 64 << 20,
        max_queued_bytes: int = 64 << 20,
        source_address: str = "",
        traffic_class: int | None = None,
        ack_timeout: float | None = None,
        crc: bool | None = None,
        receive_size: int = 4096,
        receive_count: int = 16,
        peer_to_peer: bool = False,
        disable_shared_memory: bool = False,
    ) -> Attempt:
        """Connects, runs `handler(server)` in a task, and does so again each time that the connection has ended.

        Nothing is replayed, so the handler is the place to fetch keys. As in `listen`, the endpoint is closed when its
        handler returns, and the next one then follows. Failed connects are logged. `connect` explains the options.
        """
        require_callable(handler, "the handler")
        start_handler = in_this_context(functools.partial(self._start_handler, handler))
        return Attempt(self, self._native.keep_connected(address, start_handler, locals()))

    def listen(
        self,
        address: str,
        handler: Callable[[Endpoint], Awaitable[object]],
        *,
        on_request: Callable[[Request], object] | None = None,
        transport: Transport = Transport.automatic,
        protocol: Protocol = Protocol.framed,
        timeout: float = 10.0,
        close_timeout: float = 30.0,
        private_data: bytes = b"",
        max_message_size: int = 64 << 20,
        max_queued_bytes: int = 64 << 20,
        traffic_class: int | None = None,
        ack_timeout: float | None = None,
        crc: bool | None = None,
        max_handshakes: int = 1024,
        receive_size: int = 4096,
        receive_count: int = 16,
        speak_first_after: float | None = None,
        disable_shared_memory: bool = False,
    ) -> Listener:
        """Listens, and runs `handler(peer)` in a task for each client. Port 0 picks a free port.

        The endpoint is closed when its handler returns. If the handler raises, the endpoint is aborted and asyncio's
        exception handler is told. A connection that breaks under it is only logged. Handlers see the context variables
        that are set now.

        on_request: Gets each client's `Request` before there is a connection, and must accept or reject it. It may be
            a coroutine function, which is cancelled after `timeout`. If it raises or gives no answer, the client is
            rejected, and asyncio's exception handler is told. While `max_handshakes` of them run, clients are rejected.
        max_handshakes: How many connections may be in their handshake at once.
        speak_first_after: On the plain protocol over iWARP, how long a server waits for its client's first message
            before it sends.
        `connect` explains the other options.
        """
        require_callable(handler, "the handler")
        start_handler = in_this_context(functools.partial(self._start_handler, handler))
        ask = None
        if on_request is not None:
            require_callable(on_request, "on_request")
            ask = in_this_context(Doorkeeper(self._handlers, on_request, timeout, max_handshakes).ask)
        return Listener(self, self._native.listen(address, start_handler, ask, locals()))

    async def join(
        self,
        address: str,
        *,
        transport: Transport = Transport.automatic,
        network_interface: str = "",
        send_only: bool = False,
        receive_count: int = 128,
        max_queued_bytes: int = 64 << 20,
        hop_limit: int = 1,
    ) -> Group:
        """Joins a multicast group, such as "239.1.2.3:7471", and waits until its messages can reach this member.

        transport: By default a group uses UDP. `Transport.verbs` asks for the adapter's multicast, which only members
            that ask for it too can hear.
        network_interface: The name or an IP address of the interface. By default, the route to the group decides.
        send_only: Joins only to send.
        receive_count: How many messages may wait for `recv`. More are dropped.
        max_queued_bytes: Has no effect in Python, where each `send` waits for its own message.
        hop_limit: The IP hop limit. 1 keeps messages on the local network.
        """
        native = self._native.join(address, locals())
        try:
            await native.wait_joined()
        except BaseException:
            native.leave_from_any_thread()
            raise
        return Group(self, native)

    def expose(self, memory: Buffer, access: Access) -> Region:
        """Lets peers that are given a key reach `memory`: any contiguous buffer or tensor in host memory.

        PyTorch frees a tensor's memory in `resize_` and `share_memory_`, even while it is exposed. `tensors.publish`
        is safe from that.
        """
        return Region(self, self._native.expose(memory, access))

    def allocate(self, size: int) -> memoryview:
        """Zeroed memory that stays registered with the RDMA device once used, which makes large transfers cheapest.

        It may outlive the session. `numpy.frombuffer` makes an array of it.
        """
        return self._native.allocate(size)

    def endpoints(self) -> list[Endpoint]:
        """The endpoints whose end has not come, oldest first."""
        return [Endpoint(self, native) for native in self._native.endpoints()]

    def counters(self) -> SessionCounters:
        """What this session holds now, and has done so far. Raises `ClosedError` once it is closed."""
        return SessionCounters(*self._native.counters())

    async def close(self) -> None:
        """Closes all listeners, endpoints, groups and regions, then cancels the handlers that still run.

        What is queued is sent first, for up to `close_timeout`. Work that is lost meanwhile is logged.
        If this is cancelled, the session is aborted.
        """
        closed = self._native.close()
        try:
            if closed is not None:
                await closed
        except ConnectionAbortedError:
            pass  # another task has aborted the session
        except GeneratorExit:
            raise
        except BaseException:
            self._abort_others()
            raise
        await self._abort_and_wait()

    def abort(self) -> None:
        """Ends everything now, releases all buffers, and cancels the handlers. What is queued is lost.

        A signal handler may call it.
        """
        self._native.abort()
        self._handlers.cancel()
        if not self._loop.is_closed():
            # After a signal handler, the loop would go back to sleep without running the tasks that this has woken.
            self._loop.call_soon_threadsafe(lambda: None)

    async def __aenter__(self) -> Session:
        return self

    async def __aexit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if self._is_inherited:
            return
        if exception_type is None:
            await self.close()
        elif exception_type is not GeneratorExit:  # that comes from the collector, and `__del__` follows
            await self._abort_and_wait()

    def __del__(self, warn: Callable[..., None] = warnings.warn) -> None:
        if hasattr(self, "_native") and self._native.close_unawaited():
            warn("a uvrdma.Session was not closed", ResourceWarning, source=self)

    @property
    def _is_inherited(self) -> bool:
        """A forked child leaves its parent's `with` blocks on its way out, which is no misuse."""
        return self._native.is_inherited()

    def _abort_others(self) -> set[asyncio.Task[None]]:
        """A handler may close its own session. Returns the other handlers, which are cancelled."""
        self._native.abort()
        return self._handlers.cancel(but=asyncio.current_task(self._loop))

    async def _abort_and_wait(self) -> None:
        if cancelled := self._abort_others():
            await asyncio.wait(cancelled)

    def _start_handler(self, handler: Callable[[Endpoint], Awaitable[object]], native: _native.Endpoint) -> None:
        self._handlers.start(self._serve(handler, Endpoint(self, native)))

    async def _serve(self, handler: Callable[[Endpoint], Awaitable[object]], peer: Endpoint) -> None:
        try:
            await handler(peer)
            if not peer._native.is_over():  # otherwise another task may still be answering the last messages
                peer._native.close()
            await peer.wait_closed()
        except Exception as error:
            is_about_connection = isinstance(error, OSError if peer._native.has_failed() else ConnectionError)
            is_intact = not peer._native.has_failed() and not peer._native.has_dropped_sends()
            if peer.is_open or not is_about_connection:
                self._handlers.report(f"uvrdma: the handler of {peer.peer_address} has failed", error)
            elif is_intact and f"connection with {peer.peer_address} is closed" in str(error):
                LOG.info("%s", error)  # the handler has read all messages
            else:
                line = f"the handler of {peer.peer_address} has ended: {error}"
                peer._native.log_once(line.encode(errors="backslashreplace"))
        finally:
            peer._native.abort_from_any_thread()  # after a close, there is nothing left to abort
