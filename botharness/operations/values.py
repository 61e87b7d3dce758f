"""The JSON of what the commands and the inspector show: each value's own fields, under their own names."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from attrs import fields, has


def as_json(value: object) -> Any:
    """It goes by what each value is, where cattrs goes by declared types, which a `Page` or a view does not have."""
    if has(kind := type(value)):
        return {field.name: as_json(getattr(value, field.name)) for field in fields(kind)}
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return str(value) if isinstance(value, PurePath) else value
