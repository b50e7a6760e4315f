"""The keywords of `Session` and `Calls`, for the layers that pass them on. Their docstrings explain them."""

from __future__ import annotations

from typing import TypedDict

from ._values import Protocol, Transport


class SessionOptions(TypedDict, total=False):
    busy_poll: float
    keep_alive_timeout: float
    receive_budget: int
    secret: bytes | None


class _SharedOptions(TypedDict, total=False):
    transport: Transport
    protocol: Protocol
    close_timeout: float
    private_data: bytes
    max_message_size: int
    max_queued_bytes: int
    traffic_class: int | None
    ack_timeout: float | None
    crc: bool | None
    receive_size: int
    receive_count: int
    disable_shared_memory: bool


class ConnectOptions(_SharedOptions, total=False):
    """All but `timeout`."""

    source_address: str
    peer_to_peer: bool


class ListenOptions(_SharedOptions, total=False):
    """All but `timeout` and `on_request`."""

    max_handshakes: int
    speak_first_after: float | None


class GroupOptions(TypedDict, total=False):
    transport: Transport
    network_interface: str
    send_only: bool
    receive_count: int
    max_queued_bytes: int
    hop_limit: int


class CallLimits(TypedDict, total=False):
    max_size: int
    max_open_calls: int
    max_waiting_bytes: int
