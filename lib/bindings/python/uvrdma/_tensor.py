"""Memory with a dtype and a shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Final

from . import _dlpack, _dtypes, _native
from ._values import Buffer


class Tensor:
    """A view of an array in host memory, with any strides. It exports DLPack if it is contiguous, so
    `torch.from_dlpack(tensor)` and `numpy.from_dlpack(tensor)` take it without a copy.
    """

    def __init__(self, array: Buffer, dtype: str | None = None, shape: Iterable[int] | None = None) -> None:
        """array: A buffer, or an object with DLPack.
        dtype, shape: These show the same bytes as something else. By default they are those of `array`.
        """
        if isinstance(array, Tensor):
            dtype = array.dtype if dtype is None else dtype
            shape = array.shape if shape is None else shape
            array = array._array
        element, item_size, own_shape, is_writable = _native.describe_array(array)
        self._array: Final[Buffer] = array
        self.dtype: Final[str] = _dtypes.name_of(element, item_size) if dtype is None else dtype
        """The type of the elements, such as "bfloat16"."""
        self.shape: Final[tuple[int, ...]] = own_shape if shape is None else tuple(map(operator.index, shape))
        """The number of elements along each axis."""
        self.nbytes: Final[int] = math.prod(own_shape) * item_size
        """The size of all elements together."""
        self.is_writable: Final = is_writable
        """False if the array is read-only, or is expanded, so that its elements share memory."""
        if min(self.shape, default=0) < 0 or Tensor.size_of(self.dtype, self.shape) != self.nbytes:
            raise ValueError(f"{self.nbytes} bytes are no {self.dtype} tensor of the shape {self.shape}")

    @staticmethod
    def size_of(dtype: str, shape: Iterable[int]) -> int:
        """The `nbytes` of such a tensor. Raises `ValueError` for an unknown dtype."""
        return math.prod(shape) * _dtypes.item_size(dtype)

    def copy_to(self, buffer: Buffer) -> None:
        """Copies the elements, in C order, to a contiguous buffer of `nbytes`."""
        _native.copy_from_array(self._array, buffer)

    def copy_from(self, data: Buffer, offset: int = 0) -> None:
        """Fills the elements, in C order, from the byte `offset` on."""
        _native.copy_to_array(self._array, data, offset)

    def __bytes__(self) -> bytes:
        return bytes(self._copy_bytes())

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != _dlpack.HOST:
            raise BufferError("a uvrdma.Tensor can be exported only to host memory")
        memory = self._copy_bytes() if copy else self._array
        is_versioned = max_version is not None and max_version[0] >= 1
        return _native.export_array(memory, _dtypes.dlpack_type(self.dtype), self.shape, is_versioned)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.HOST

    def __repr__(self) -> str:
        return f"<uvrdma.Tensor of {self.dtype} with the shape {self.shape}>"

    def _copy_bytes(self) -> bytearray:
        copy = bytearray(self.nbytes)
        self.copy_to(copy)
        return copy
