"""Addresses from ctypes, cffi and numba objects, and from buffers."""

from __future__ import annotations

import array
import ctypes
import sys
from collections.abc import Iterable
from typing import Any

from . import _library as lib
from ._arguments import format_mismatch, parse_integer

_CTYPES_POINTERS = (
    ctypes.c_void_p,
    ctypes.c_char_p,
    ctypes.c_wchar_p,
    ctypes._Pointer,
    ctypes._CFuncPtr,  # type: ignore[attr-defined]
)
_PASSED_AS_POINTERS: Any = (bytes, type(ctypes.byref(ctypes.c_int())))
_POINTER_TYPECODE = "Q" if ctypes.sizeof(ctypes.c_void_p) == 8 else "I"


def _get_ctypes_address(pointer: Any) -> int:
    # ctypes.cast would put the pointer in a reference cycle, which delays its release.
    return ctypes.c_size_t.from_buffer_copy(pointer).value


def _get_cffi_address(value: object, kinds: tuple[str, ...]) -> int | None:
    """Returns the address in a cffi object of one of these kinds, without importing cffi."""
    backend = sys.modules.get("_cffi_backend")
    if backend is None or not isinstance(value, backend.FFI.CData):
        return None
    if backend.typeof(value).kind not in kinds:
        return None
    return int(backend.cast(backend.new_primitive_type("uintptr_t"), value))


def get_function_address(name: str, function: Any) -> int:
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        if function._flags_ & ctypes._FUNCFLAG_PYTHONAPI:  # type: ignore[attr-defined]
            raise TypeError(format_mismatch(name, "loaded with CDLL, not PyDLL", function))
        function = _get_ctypes_address(function)
    elif (address := _get_cffi_address(function, ("function",))) is not None:
        function = address
    else:
        function = getattr(function, "address", function)  # A numba cfunc.
    if not isinstance(function, int) or isinstance(function, bool):
        expected = "a C function from ctypes, cffi or numba, or its address"
        raise TypeError(format_mismatch(name, expected, function))
    if function == 0:
        raise ValueError(format_mismatch(name, "a non-null pointer", function))
    return parse_integer(name, function, 1, lib.UNBOUNDED)


def get_data_address(name: str, value: Any) -> tuple[int, object]:
    """Returns the `void *` for `value`, and the object to retain while that must stay valid."""
    if value is None:
        return 0, None
    if isinstance(value, int):
        return parse_integer(name, value, 0, lib.UNBOUNDED), None
    if isinstance(value, _CTYPES_POINTERS):
        return _get_ctypes_address(value), value
    if isinstance(value, _PASSED_AS_POINTERS):
        return _get_ctypes_address(ctypes.cast(value, ctypes.c_void_p)), value
    if (address := _get_cffi_address(value, ("pointer", "array", "function"))) is not None:
        return address, value
    try:
        # The export also stops a bytearray or an array from moving its memory.
        export = (ctypes.c_char * 0).from_buffer(value)
    except (TypeError, ValueError, BufferError) as error:
        expected = "None, an address, a pointer, bytes or a writable contiguous buffer"
        raise TypeError(format_mismatch(name, expected, value)) from error
    return ctypes.addressof(export), export


def _copy_address_buffer(values: Any) -> array.array[int] | None:
    """Returns a bulk copy of `values` if it is a flat buffer of addresses, or else None."""
    try:
        view = memoryview(values)
    except TypeError:
        return None
    addresses = array.array(_POINTER_TYPECODE)
    if (
        view.ndim != 1
        or view.itemsize != addresses.itemsize
        or view.format.lstrip("@<=") not in "LNPQ"
    ):
        return None
    addresses.frombytes(view.tobytes())
    return addresses


def to_address_array(name: str, values: Iterable[Any]) -> tuple[array.array[int], object]:
    """Returns the addresses of `values` as one C array, and the object to retain."""
    if not isinstance(values, Iterable) and not isinstance(values, ctypes.Array):
        raise TypeError(format_mismatch(name, "iterable", values))
    if (addresses := _copy_address_buffer(values)) is not None:
        return addresses, values
    items = values if isinstance(values, list) else list(values)
    try:
        return array.array(_POINTER_TYPECODE, items), None
    except (TypeError, OverflowError):
        pairs = [get_data_address(f"{name}[{index}]", item) for index, item in enumerate(items)]
        return array.array(_POINTER_TYPECODE, [address for address, _ in pairs]), (values, pairs)
