"""Values to and from JSON, for Session logs, remote engines and models."""

from enum import StrEnum
from json import JSONEncoder
from typing import Any

from cattrs.gen import make_dict_unstructure_fn
from cattrs.preconf.json import make_converter

from ..errors import Refused
from .items import Ask, Item, Message, Notice, Report, Request, Revision, Undelivered

converter = make_converter(detailed_validation=False, unstruct_collection_overrides={tuple: list})
converter.register_unstructure_hook(StrEnum, str)

dumps = JSONEncoder(separators=(",", ":"), allow_nan=False).encode

_ITEMS: dict[str, type[Item]] = {
    kind.__name__: kind for kind in (Message, Revision, Undelivered, Report, Ask, Notice, Request)
}


def omit_defaults(*kinds: type) -> None:
    """Leave out of these classes' JSON each field that has its default."""
    converter.register_unstructure_hook_factory(
        lambda t: t in kinds, lambda t: make_dict_unstructure_fn(t, converter, _cattrs_omit_if_default=True)
    )


omit_defaults(*_ITEMS.values())  # Every turn's input is logged, and most of an item's fields have their defaults.


def _item_json(item: Item) -> dict[str, Any]:
    data = {"type": type(item).__name__, **to_json(item)}
    if item.preview == item.text:
        del data["preview"]
    return data


def _item(data: dict[str, Any], _: object) -> Item:
    return converter.structure({"preview": data["text"], **data}, _ITEMS[data["type"]])


converter.register_unstructure_hook_func(lambda t: t is Item, _item_json)
converter.register_structure_hook_func(lambda t: t is Item, _item)


def to_json(value: object) -> Any:
    """`value` as dicts, lists and scalars. `converter.structure` is the way back."""
    return converter.unstructure(value)


def result_json(outcome: object) -> dict[str, Any]:
    """A tool's result or refusal, as a model gets it."""
    if isinstance(outcome, Refused):
        return {
            "ok": False,
            "code": outcome.code,
            "message": outcome.message,
            "retryable": outcome.retryable,
            "details": outcome.details,
        }
    result = to_json(outcome)
    return {"ok": True, **result} if isinstance(result, dict) and "ok" not in result else {"ok": True, "result": result}
