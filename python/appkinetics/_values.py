"""The types of parameters, and checked views of what the library returns."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

Value: TypeAlias = bool | int | float | str | bytes | list["Value"] | dict[str, "Value"] | None
"""What arrives. Types survive the trip exactly: True is not 1, and 1 is not 1.0."""

Params: TypeAlias = bool | int | float | str | bytes | bytearray | Sequence["Params"] | Mapping[str, "Params"] | None
"""What can be sent. Integers have 64 bits, with their sign."""

T = TypeVar("T")


def c_message(text: str) -> bytes:
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="replace")


def expect(value: Value, kind: type[T]) -> T:
    """For a part of what the library returns, whose type its manual gives."""
    if not isinstance(value, kind):
        raise TypeError(f"libappkinetics gave a {type(value).__name__} for a {kind.__name__}. Install both again.")
    return value


def as_dict(value: Value) -> dict[str, Value]:
    return expect(value, dict)


def as_list(value: Value) -> list[Value]:
    return expect(value, list)


def optional_text(value: Value) -> str | None:
    return None if value is None else expect(value, str)
