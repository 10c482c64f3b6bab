"""The contents of a model file as plain records, before any class is instantiated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Fields = dict[str, Any]


@dataclass
class Record:
    """A serialized object: the tag of its class, and its field values by name."""

    tag: str
    fields: Fields


def map_records(function: Callable[[Record], Any], value: Any) -> Any:
    """Return `value` with each record replaced by `function(record)`, innermost first."""
    match value:
        case Record(tag, fields):
            return function(Record(tag, map_records(function, fields)))
        case dict():
            return {key: map_records(function, item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map_records(function, item) for item in value)
    return value
