"""The types of elements, by the names that NumPy and PyTorch give them."""

from __future__ import annotations

import re
import sys

DlpackType = tuple[int, int, int]
"""A code, the bits of a number, and how many numbers an element has."""

_INT, _UINT, _FLOAT, _COMPLEX, _BOOL = 0, 1, 2, 5, 6
_FLOAT8_NAMES = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_TYPES: dict[str, DlpackType] = {
    **{f"int{bits}": (_INT, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (_UINT, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (_FLOAT, bits, 1) for bits in (16, 32, 64)},
    **{f"complex{bits}": (_COMPLEX, bits, 1) for bits in (32, 64, 128)},
    **{f"float8_{name}": (code, 8, 1) for code, name in enumerate(_FLOAT8_NAMES, start=7)},
    "bfloat16": (4, 16, 1),
    "bool": (_BOOL, 8, 1),
    "float4_e2m1fn_x2": (17, 4, 2),
}
_NAMES = {element: name for name, element in _TYPES.items()}

_NATIVE_ORDER = "[@=<]?" if sys.byteorder == "little" else "[@=>!]?"
_CODES_OF_FORMATS = {"[bhilqn]": _INT, "[BHILQNc]": _UINT, "[efd]": _FLOAT, "Z[efd]": _COMPLEX, r"\?": _BOOL}


def dlpack_type(dtype: str) -> DlpackType:
    if dtype not in _TYPES:
        raise ValueError(f"{dtype!r} is no dtype that uvrdma knows")
    return _TYPES[dtype]


def item_size(dtype: str) -> int:
    _, bits, lanes = dlpack_type(dtype)
    return bits * lanes // 8


def name_of(element: str | DlpackType, size: int) -> str:
    """`element` is the format of a buffer, or a type of DLPack."""
    name = _NAMES.get(_type_of_format(element, size) if isinstance(element, str) else element)
    if name is None:
        raise TypeError(f"the elements must be numbers in this host's byte order, but are of the type {element!r}")
    return name


def _type_of_format(text: str, size: int) -> DlpackType:
    codes = (code for letters, code in _CODES_OF_FORMATS.items() if re.fullmatch(_NATIVE_ORDER + letters, text))
    return next(codes, -1), 8 * size, 1
