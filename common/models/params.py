"""Parameter constraints, declared once as type annotations.

`fit` validates parameters against these annotations, and the command line parses options with them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from common.errors import InputError


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    ends: str = "[]"  # interval notation: a parenthesis excludes that endpoint

    def __contains__(self, value: Any) -> bool:  # NaN fails both comparisons
        is_above_low = value >= self.low if self.ends[0] == "[" else value > self.low
        is_below_high = value <= self.high if self.ends[1] == "]" else value < self.high
        return bool(is_above_low and is_below_high)

    def __str__(self) -> str:
        return f"{self.ends[0]}{self.low}, {self.high}{self.ends[1]}"


@dataclass(frozen=True, eq=False)
class KeyOf:
    """Constraint that a value is a key of `table`, so that a new entry is valid automatically."""

    table: Mapping[str, Any]


Count = Annotated[int, Range(1, 10**9)]
Index = Annotated[int, Range(0, 10**9)]
Seed = Annotated[int, Range(0, 2**63, "[)")]
Positive = Annotated[float, Range(0, np.inf, "()")]
NonNegative = Annotated[float, Range(0, np.inf, "[)")]
Fraction = Annotated[float, Range(0, 1, "[)")]
ClassWeight = Literal["balanced"] | dict | None

COMPATIBLE_TYPES: dict[type, Any] = {int: Integral, float: Real, bool: bool | np.bool_}


def get_annotations(cls: type) -> dict[str, Any]:
    return get_cached_type_hints(cast(Any, cls), include_extras=True)


get_cached_type_hints = cache(get_type_hints)


def get_union_members(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def get_choices(hint: Any) -> tuple[str, ...]:
    """Return the strings that `hint` allows, or () if it is not a choice of strings."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated and isinstance(args[1], KeyOf):
        return tuple(args[1].table)
    return args if origin is Literal else ()


def matches_type_hint(hint: Any, value: Any) -> bool:
    """Return True if `value` has the type and the range that the annotation `hint` declares."""
    if hint is Any:
        return True
    if isinstance(hint, type):
        return isinstance(value, COMPATIBLE_TYPES.get(hint, hint))
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(matches_type_hint(arg, value) for arg in args)
    if choices := get_choices(hint):
        return isinstance(value, str) and value in choices
    if origin is Annotated:
        return (
            matches_type_hint(args[0], value) and not isinstance(value, bool) and value in args[1]
        )
    if origin is dict:
        return isinstance(value, dict) and all(
            matches_type_hint(args[1], item) for item in value.values()
        )
    if not isinstance(value, tuple | list | range | np.ndarray):
        return False
    if get_origin(args[0]) is Annotated and set(map(type, value)) == {int}:
        value = min(value), max(value)  # a Range check needs only the min and max
    return all(matches_type_hint(args[0], item) for item in value)


def describe_annotation(hint: Any) -> str:
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(describe_annotation(arg) for arg in args if arg is not type(None))
    if choices := get_choices(hint):
        return " or ".join(choices)
    if origin in (tuple, list):
        return f"a list, each {describe_annotation(args[0])}"
    if origin is Annotated:
        return f"an integer in {args[1]}" if args[0] is int else f"a number in {args[1]}"
    return "true or false" if hint is bool else f"a {hint.__name__}"


def parse_value(hint: Any, text: str) -> Any:
    """Parse `text` as a value of type `hint`, such as (256, 128) for "256,128"."""
    for member in get_union_members(hint):
        origin, args = get_origin(member), get_args(member)
        value: Any = text.strip().lower()
        if member is type(None) and value == "none":
            return None
        try:
            if origin is Annotated and not get_choices(member):
                value = args[0](text)
            elif member is bool:
                value = {"true": True, "yes": True, "false": False, "no": False}.get(value, "")
            elif origin is tuple:
                value = tuple(parse_value(args[0], item) for item in text.split(","))
        except ValueError:
            continue
        if matches_type_hint(member, value):
            return value
    parsable_members = [
        member for member in get_union_members(hint) if member not in (dict, type(None))
    ]
    raise InputError(f"{text!r} is not {' or '.join(map(describe_annotation, parsable_members))}")
