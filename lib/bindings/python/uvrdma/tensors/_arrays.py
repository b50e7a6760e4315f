"""The user's tensors, and the memory for copies of them."""

from __future__ import annotations

import contextlib
import mmap
from collections.abc import Iterable, Mapping

from .. import Tensor
from .._values import Buffer
from ._catalogue import Catalogue


def view_all(tensors: Mapping[str, Buffer], names: Iterable[str]) -> dict[str, Tensor]:
    """An error names its tensor."""
    views = {}
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"the name of a tensor must be a str, not {type(name).__name__}")
        try:
            views[name] = Tensor(tensors[name])
        except (TypeError, ValueError, BufferError, RuntimeError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"tensor {name!r}: {error}") from error
    return views


def require_mapping(value: object, name: str) -> None:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must map names to tensors, as state_dict() does, but is a {type(value).__name__}")


def allocate(catalogue: Catalogue) -> memoryview:
    """Zeroed memory for all of the tensors, which goes back to the system with its last view."""
    memory = mmap.mmap(-1, max(catalogue.size, 1), flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # the kernel has no huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)
