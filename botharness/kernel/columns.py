"""The fields that an application's row may have, and how each is checked, stored and read back."""

from collections.abc import Iterator
from enum import StrEnum
from math import isfinite
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import attrs

from ..errors import invalid
from ..machines import MACHINES
from ..values.text import checked_int, checked_text
from .rows import OWN, Row

_SQL_TYPES = {str: "TEXT", int: "INTEGER", bool: "INTEGER", float: "REAL", bytes: "BLOB"}


@attrs.frozen
class Column:
    """A field that an application added to `Row`. `default` is `attrs.NOTHING` if it has none."""

    name: str
    type: Any
    optional: bool
    default: object

    @property
    def sql_type(self) -> str:
        return _SQL_TYPES.get(self.type, "TEXT")

    def checked(self, value: Any) -> Any:
        """The value as it will be read back. Raises `Refused` if it is not of the field's type."""
        kind = self.type
        if value is None and self.optional:
            return None
        if kind is str:
            return checked_text(self.name, value)
        if kind is int:
            return checked_int(self.name, value, -(2**63), 2**63 - 1)
        if kind is float and type(value) in (int, float) and abs(value) < 1e308 and isfinite(value):
            return float(value)
        if kind in (bool, bytes) and type(value) is kind:
            return value
        if issubclass(kind, StrEnum) and value in list(kind):
            return kind(value)
        raise invalid(
            self.name, f"must be {'one of ' + ', '.join(kind) if issubclass(kind, StrEnum) else 'a ' + kind.__name__}"
        )

    def read(self, stored: Any) -> Any:
        return None if stored is None else self.type(stored)


def is_own(row_type: Any) -> bool:
    """Whether this is an application's row class, and not that of a built-in machine."""
    return getattr(row_type, "lifecycle", None) not in MACHINES.values()


def columns_of(row_type: type[Row]) -> Iterator[Column]:
    """The fields beyond those of `Row`. Raises `TypeError` for one that no column can hold."""
    for field in attrs.fields(row_type):
        if field.name not in attrs.fields_dict(Row):
            hint = _hint(row_type, field)
            kinds = set(get_args(hint)) if get_origin(hint) in (Union, UnionType) else {hint}
            kind = next(iter(kinds - {NoneType}), None)
            if len(kinds - {NoneType}) != 1 or not (kind in _SQL_TYPES or _is_enum(kind)):
                raise TypeError(
                    f"{row_type.__name__}.{field.name} is a {hint}. A field is a str, int, float, bool, bytes or "
                    "StrEnum, or one of those or None. Keep anything else in a table of the module's `schema`"
                )
            yield Column(field.name, kind, NoneType in kinds, field.default)


def check_own_row(row_type: Any) -> None:
    """Raise `TypeError` unless this class can be the row of an application's machine."""
    if not (isinstance(row_type, type) and issubclass(row_type, Row) and "__attrs_attrs__" in vars(row_type)):
        raise TypeError(f"{row_type!r} must be a subclass of Row that is decorated with attrs.define")
    name, lifecycle = row_type.__name__, row_type.lifecycle
    if _is_frozen(row_type):
        raise TypeError(f"{name} is frozen, but a row changes. Decorate it with attrs.define")
    added = [field.name for field in attrs.fields(row_type) if not field.inherited]
    for taken in {*added, *lifecycle.guards, *lifecycle.actions} & {*dir(Row), *Row.__annotations__}:
        raise TypeError(f"{name} cannot have a field, guard or action named `{taken}`, which every Row has")
    if private := [field for field in added if field.startswith("_")]:
        raise TypeError(f"{name}.{private[0]} is a column, so its name cannot begin with an underscore")
    if not (
        row_type.table_name.startswith(OWN) and row_type.table_name.isidentifier() and row_type.table_name.islower()
    ):
        raise TypeError(f"{name}.table_name must be in lower case, and begin with {OWN}")
    if not row_type.prefix.endswith("-"):
        raise TypeError(f"{name}.prefix must end with a hyphen")
    list(columns_of(row_type))


def _hint(row_type: type[Row], field: "attrs.Attribute[Any]") -> Any:
    """A field's type, also where annotations are strings."""
    holder = type("Holder", (), {"__annotations__": {field.name: field.type}, "__module__": row_type.__module__})
    return get_type_hints(holder)[field.name]


def _is_frozen(row_type: type[Row]) -> bool:
    try:
        object.__new__(row_type).id = 0
    except attrs.exceptions.FrozenInstanceError:
        return True
    return False


def _is_enum(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, StrEnum)
