"""What every tool has: a name, a JSON Schema and strict arguments, all derived from its class."""

import inspect
import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import cache
from types import MappingProxyType, NoneType, UnionType
from typing import Annotated, Any, ClassVar, Generic, TypeVar, Union, cast, get_args, get_origin

import attrs
import cattrs

from ..errors import Refused, invalid
from ..values.sessions import ToolSpec
from ..values.text import checked_text, clip, well_formed

Result = TypeVar("Result", covariant=True)
Choice = TypeVar("Choice", bound=StrEnum)

MAX_LIST_LENGTH = 100
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Tool(Generic[Result]):
    """A call that an agent can make. The class's docstring is what a model reads about it."""

    __slots__ = ()
    tool_name: ClassVar[str]

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        cls.tool_name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    def json_schema(cls) -> dict[str, Any]:
        fields = attrs.fields(attrs.resolve_types(cast(Any, cls), include_extras=True))
        return {
            "type": "object",
            "properties": {field.name: _schema(field.type) for field in fields},
            "required": [field.name for field in fields if field.default is attrs.NOTHING],
            "additionalProperties": False,
        }

    @classmethod
    def spec(cls) -> ToolSpec:
        return ToolSpec(cls.tool_name, cls.description(), cls.json_schema())

    def arguments(self) -> dict[str, Any]:
        """The arguments as given, unchecked."""
        return {name: getattr(self, name) for name in _parameters(type(self))}


def by_name(*tools: type[Tool[Any]]) -> Mapping[str, Any]:
    """Tools by the names that a model calls them."""
    return MappingProxyType({tool.tool_name: tool for tool in tools})


def result_type(tool: Any) -> Any:
    """The `X` of the `Tool[X]` that `tool` derives from."""
    bases = (base for parent in tool.__mro__ for base in vars(parent).get("__orig_bases__", ()))
    found = (get_args(base)[0] for base in bases if issubclass(get_origin(base) or object, Tool))
    return next((result for result in found if not isinstance(result, TypeVar)), Any)


def as_given(value: Any) -> Any:
    """A converter that lets type checkers accept a string for an enum and a list for a tuple. Calls check them."""
    return value


def parse_tool(name: str, arguments: object, tools: Mapping[str, type[Tool[Any]]]) -> Tool[Any]:
    """The tool that `name` and `arguments` spell exactly. No value is coerced."""
    if not isinstance(name, str) or name not in tools:
        raise Refused("unknown-tool", f"There is no tool named {_shown(name)}. Use one of the tools you were given.")
    if not isinstance(arguments, Mapping):
        raise invalid("arguments", "must be a JSON object")
    parameters, values = _parameters(tools[name]), {}
    for field, value in arguments.items():
        if field not in parameters:
            raise invalid(
                clip(well_formed(str(field)), 80), f"is not an argument of {name}; it takes {_or(parameters)}"
            )
        parameter = parameters[field]
        if value is not parameter.default:
            values[field] = parameter.structure(field, value)
    for field, parameter in parameters.items():
        if parameter.default is attrs.NOTHING and field not in values:
            raise invalid(field, f"is required by {name}")
    return tools[name](**values)


def checked_choice(field: str, value: object, choices: type[Choice]) -> Choice:
    return cast(Choice, _Parameter(attrs.NOTHING, choices, _strict.get_structure_hook(choices)).structure(field, value))


@attrs.frozen
class _Parameter:
    """One argument of a tool, and how a value for it is checked."""

    default: object
    type: Any
    hook: Callable[[object, Any], object]

    def structure(self, field: str, value: object) -> object:
        if self.type is str:
            return checked_text(field, value)
        try:
            return self.hook(value, self.type)
        except (TypeError, ValueError, Refused):
            raise invalid(field, f"must be {_expected(self.type)}, not {_shown(value)}") from None


def _describe(tool: Any) -> dict[str, _Parameter]:
    types = {field: _bare(field.type) for field in attrs.fields(attrs.resolve_types(tool, include_extras=True))}
    return {field.name: _Parameter(field.default, t, _strict.get_structure_hook(t)) for field, t in types.items()}


_parameters: Callable[[Any], dict[str, _Parameter]] = cache(_describe)


def _bare(annotation: Any) -> Any:
    """The type without its description and without None, which is only ever a default."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare(next(arg for arg in get_args(annotation) if arg is not NoneType))
    return annotation


def _schema(annotation: Any) -> dict[str, Any]:
    bare = _bare(annotation)
    schema: dict[str, Any]
    if bare == tuple[str, ...]:
        schema = {"type": "array", "items": {"type": "string"}, "maxItems": MAX_LIST_LENGTH}
    elif bare in _JSON_TYPES:
        schema = {"type": _JSON_TYPES[bare]}
    elif isinstance(bare, type) and issubclass(bare, StrEnum):
        schema = {"type": "string", "enum": [choice.value for choice in bare]}
    else:
        raise TypeError(f"A tool's argument is a str, int, float, bool, StrEnum or tuple[str, ...], not {bare}")
    if get_origin(annotation) is Annotated:
        schema["description"] = annotation.__metadata__[0]
    return schema


def _expected(bare: Any) -> str:
    if get_origin(bare) is tuple:
        return f"a list of at most {MAX_LIST_LENGTH} strings of at most 1,024 characters"
    if issubclass(bare, StrEnum):
        return f"one of {_or(bare)}"
    return {bool: "true or false", float: "a finite number"}.get(bare, "an integer of at most 64 bits")


def _or(names: Any) -> str:
    return ", ".join(names) or "none"


def _shown(value: object) -> str:
    return repr(clip(value, 60)) if isinstance(value, str) else type(value).__name__


def _exactly(value: object, wanted: type) -> object:
    if type(value) is not wanted:
        raise TypeError
    return value


def _integer(value: Any, _: object) -> int:
    if type(value) is not int or not -(2**63) <= value < 2**63:
        raise TypeError
    return value


def _number(value: Any, _: object) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e308:
        raise TypeError
    return float(value)


def _strings(value: object, _: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or len(value) > MAX_LIST_LENGTH:
        raise TypeError
    strings = tuple(checked_text("item", item) for item in value)
    if any(len(string) > 1024 for string in strings):
        raise ValueError
    return strings


_strict = cattrs.Converter(detailed_validation=False)
_strict.register_structure_hook(int, _integer)
_strict.register_structure_hook(float, _number)
_strict.register_structure_hook(bool, _exactly)
_strict.register_structure_hook_func(lambda t: t == tuple[str, ...], _strings)
