"""The side that wants the tensors."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any, overload

from .. import ClosedError, Endpoint, RemoteKey, Session, Tensor, blocking
from .._options import ConnectOptions
from .._values import Buffer
from ._arrays import allocate, require_mapping, view_all
from ._catalogue import GREETING, MAX_SIZE, Catalogue, broken, unpack_key
from ._reading import read_tensors
from ._running import require_session, run

if TYPE_CHECKING:
    from typing_extensions import Unpack


@overload
def fetch(
    session: blocking.Session,
    address: str,
    into: Mapping[str, Buffer] | None = None,
    *,
    names: Iterable[str] | None = None,
    timeout: float | None = None,
    **options: Unpack[ConnectOptions],
) -> dict[str, Tensor]: ...


@overload
def fetch(
    session: Session,
    address: str,
    into: Mapping[str, Buffer] | None = None,
    *,
    names: Iterable[str] | None = None,
    timeout: float | None = None,
    **options: Unpack[ConnectOptions],
) -> Coroutine[Any, Any, dict[str, Tensor]]: ...


def fetch(
    session: Session | blocking.Session,
    address: str,
    into: Mapping[str, Buffer] | None = None,
    *,
    names: Iterable[str] | None = None,
    timeout: float | None = None,
    **options: Any,
) -> dict[str, Tensor] | Coroutine[Any, Any, dict[str, Tensor]]:
    """Copies tensors from the publisher at `address`, all of one version, and returns them by name.

    A name that the publisher lacks, or another shape or dtype, raises `ValueError` before anything moves. After any
    other error, `into` may be partly filled.

    into: The tensors to fill, which may be only some of the publisher's. Without it, the results lie together in new
        memory, which may be as large as this machine's.
    names: Fetches only these.
    timeout: The time for all of it.
    options: Those of `uvrdma.Session.connect`.
    """
    require_session(session)
    wanted = None if names is None else _list_names(names)
    targets = None if into is None else _view_targets(into, wanted)
    settings: dict[str, Any] = {"max_message_size": MAX_SIZE, **options}

    async def work(inner: Session) -> dict[str, Tensor]:
        publisher = await inner.connect(address, **settings)
        try:
            return await _fetch_from(inner, publisher, targets, wanted)
        except ValueError:
            await _close(publisher)  # a mismatch is no failure of the connection
            raise
        finally:
            with contextlib.suppress(RuntimeError):  # the collector may be on any thread
                publisher.abort()

    return run(session, work, timeout)


def _list_names(names: Iterable[str]) -> list[str]:
    if isinstance(names, (str, bytes)):
        raise TypeError(f"names must be a list of names, such as [{names!r}]")
    return list(dict.fromkeys(names))


def _view_targets(into: Mapping[str, Buffer], names: list[str] | None) -> dict[str, Tensor]:
    require_mapping(into, "into")
    for name in names or ():
        if name not in into:
            raise ValueError(f"into has no tensor {name!r}")
    targets = view_all(into, list(into) if names is None else names)
    for name, target in targets.items():
        if not target.is_writable:
            raise TypeError(f"tensor {name!r} cannot be filled, because it is read-only or expanded")
    return targets


async def _fetch_from(
    session: Session, publisher: Endpoint, targets: dict[str, Tensor] | None, names: list[str] | None
) -> dict[str, Tensor]:
    try:
        key, catalogue = await _receive_catalogue(publisher)
        if targets is None:
            targets = _make_targets(catalogue, list(catalogue.entries) if names is None else names)
        else:
            _check_targets(catalogue, targets)
        await _read(session, publisher, key, catalogue, targets)
    except ClosedError:
        raise ClosedError(errno.ENOTCONN, f"the connection with {publisher.peer_address} was closed during the fetch")
    await _close(publisher)
    return targets


async def _receive_catalogue(publisher: Endpoint) -> tuple[RemoteKey, Catalogue]:
    if publisher.private_data != GREETING:
        raise OSError(
            errno.EPROTO,
            f"{publisher.peer_address} publishes no tensors that this side can read: its greeting is "
            f"{publisher.private_data!r}, and not {GREETING!r}",
        )
    key = unpack_key(await publisher.recv())
    catalogue = Catalogue.from_bytes(await publisher.recv())
    if catalogue.size > key.size:
        raise broken(f"its tensors take {catalogue.size} bytes, and its key has {key.size}")
    return key, catalogue


def _require_names(catalogue: Catalogue, names: Iterable[str]) -> None:
    missing = [name for name in names if name not in catalogue.entries]
    if missing:
        others = f", nor {len(missing) - 1} of the others" if len(missing) > 1 else ""
        example = f" Its first is {next(iter(catalogue.entries))!r}." if catalogue.entries else ""
        raise ValueError(f"the publisher has no tensor {missing[0]!r}{others}.{example}")


def _check_targets(catalogue: Catalogue, targets: dict[str, Tensor]) -> None:
    _require_names(catalogue, targets)
    for name, target in targets.items():
        entry = catalogue.entries[name]
        if (entry.dtype, entry.shape) != (target.dtype, target.shape):
            raise ValueError(
                f"tensor {name!r} is published as {entry.dtype} with the shape {entry.shape}, but here it is "
                f"{target.dtype} with the shape {target.shape}"
            )


def _make_targets(catalogue: Catalogue, names: list[str]) -> dict[str, Tensor]:
    _require_names(catalogue, names)
    layout = Catalogue((name, catalogue.entries[name].dtype, catalogue.entries[name].shape) for name in names)
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if layout.size > limit:
        raise OSError(errno.ENOMEM, f"the tensors take {layout.size} bytes, and this machine has {limit}")
    memory = allocate(layout)
    return {name: Tensor(entry.within(memory), entry.dtype, entry.shape) for name, entry in layout.entries.items()}


async def _read(
    session: Session, publisher: Endpoint, key: RemoteKey, catalogue: Catalogue, targets: dict[str, Tensor]
) -> None:
    places = [(catalogue.entries[name].offset, target) for name, target in targets.items()]
    try:
        await read_tensors(session, publisher, key, places)
    except PermissionError as error:
        cause = "the publisher has withdrawn this version, since it has ended or has too many newer ones: fetch again"
        raise OSError(errno.ESTALE, cause) from error
    except ConnectionResetError as error:  # on some adapters, a revoked key looks like this too
        cause = f"{error.strerror}. The publisher has ended, or has withdrawn this version: fetch again"
        raise ConnectionResetError(error.errno, cause) from None


async def _close(publisher: Endpoint) -> None:
    """The fetch has its outcome, whatever becomes of the connection."""
    with contextlib.suppress(OSError):
        await publisher.close()
