"""Frozen dataclasses that check their own fields, and are read from JSON."""

import dataclasses
import functools
import typing
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

from chiedge_runtime.errors import ChiedgeError


class Within(NamedTuple):
    """In `Annotated[...]`: the bounds of a number, or of a tuple's or a text's length."""

    low: float
    high: float


_hints: Callable[[Any], dict[str, Any]] = functools.cache(
    functools.partial(typing.get_type_hints, include_extras=True)
)


def _conform(name: str, hint: Any, value: Any) -> Any:
    """`value` as the type `hint`, or an error that names the field."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        value, (low, high) = _conform(name, arguments[0], value), arguments[1]
        if isinstance(value, tuple | str):
            if not low <= len(value) <= high:
                parts = "entries" if isinstance(value, tuple) else "characters"
                raise ChiedgeError(
                    f"{name} must have {low:g} to {high:g} {parts}, not {len(value)}"
                )
        elif not low <= value <= high:
            raise ChiedgeError(f"{name} must be from {low:g} to {high:g}, not {value!r}")
        return value
    if origin is Literal:
        if value not in arguments:
            raise ChiedgeError(f"{name} must be one of {', '.join(arguments)}, not {value!r}")
        return value
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_conform(name, arguments[0], item) for item in value)
    if origin is None and issubclass(hint, Checked) and isinstance(value, dict):
        return hint.from_json(value)
    if hint is float and isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    if type(value) is not hint:
        raise ChiedgeError(f"{name} must be of type {hint.__name__}, not {value!r:.40}")
    return value


@dataclasses.dataclass(frozen=True)
class Checked:
    def __post_init__(self) -> None:
        for name, hint in _hints(type(self)).items():
            object.__setattr__(self, name, _conform(name, hint, getattr(self, name)))

    @classmethod
    def from_json(cls, fields: Any) -> Self:
        if not isinstance(fields, dict) or fields.keys() != _hints(cls).keys():
            raise ChiedgeError(f"{cls.__name__} needs the fields {', '.join(_hints(cls))}")
        return cls(**fields)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
