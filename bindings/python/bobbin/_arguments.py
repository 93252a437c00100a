"""Argument validation. ctypes truncates silently, so every number is range-checked here."""

from __future__ import annotations

import numbers
import operator
import reprlib
from collections.abc import Container, Iterable, Mapping
from datetime import timedelta
from typing import Any, Union

from . import _library as lib

Duration = Union[float, timedelta]


def format_mismatch(name: str, expected: str, value: object) -> str:
    """Returns the error message for a parameter whose value is not as `expected`."""
    return f"{name} must be {expected}, got {reprlib.repr(value)}"


def parse_integer(name: str, value: Any, minimum: int, maximum: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(format_mismatch(name, "an integer", value)) from None
    if number < minimum:
        expected = "greater than 0" if minimum == 1 else f"at least {minimum}"
        raise ValueError(format_mismatch(name, expected, value))
    if number > maximum:
        raise ValueError(format_mismatch(name, f"at most {maximum}", value))
    return number


def to_seconds(name: str, value: object) -> float:
    """Returns a duration in seconds, which may be negative or infinite."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, numbers.Real):
        raise TypeError(format_mismatch(name, "seconds or a timedelta", value))
    if value != value:
        raise ValueError(format_mismatch(name, "a number", value))
    try:
        return float(value)
    except OverflowError:
        raise ValueError(format_mismatch(name, "within the range of a float", value)) from None


def to_nanoseconds(name: str, value: object) -> int:
    """Returns a non-negative duration, saturating at FOREVER (about 292 years)."""
    seconds = to_seconds(name, value)
    if seconds < 0:
        raise ValueError(format_mismatch(name, "at least 0", value))
    # A positive duration never rounds to 0, which disables several options of the library.
    return max(round(min(seconds * 1e9, lib.FOREVER)), int(seconds > 0))


def to_timeout_ns(timeout: Duration | None) -> int:
    """Returns FOREVER for None, and 0 (a poll) for a timeout of zero or less."""
    if timeout is None:
        return lib.FOREVER
    return to_nanoseconds("timeout", max(to_seconds("timeout", timeout), 0))


def parse_enum(name: str, value: object, choices: Mapping[str, int]) -> int:
    if isinstance(value, str) and value in choices:
        return choices[value]
    message = format_mismatch(name, f"one of {', '.join(map(repr, choices))}", value)
    raise ValueError(message) if isinstance(value, str) else TypeError(message)


def parse_bool(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(format_mismatch(name, "True or False", value))
    return value


def to_c_string(name: str, value: object) -> bytes:
    if not isinstance(value, str):
        raise TypeError(format_mismatch(name, "a string", value))
    if "\0" in value:
        raise ValueError(format_mismatch(name, "a string without null characters", value))
    return value.encode(errors="backslashreplace")


def check_optional_callable(name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise TypeError(format_mismatch(name, "a callable", value))


def check_keywords(function_name: str, keywords: Iterable[str], known: Container[str]) -> None:
    for keyword in keywords:
        if keyword not in known:
            raise TypeError(f"{function_name}() got an unexpected keyword argument {keyword!r}")
