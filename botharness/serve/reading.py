"""The reader that turns the file into a `ServeConfig`. No value is coerced, and no key is passed over."""

import re
import tomllib
from collections.abc import Callable, Iterator
from enum import StrEnum
from itertools import filterfalse
from os.path import expanduser, realpath
from pathlib import Path
from typing import Any, get_args

from attrs import fields, fields_dict, has
from cattrs import ClassValidationError, Converter, ForbiddenExtraKeysError, IterableValidationError
from cattrs.cols import is_mapping, is_mutable_sequence, list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn

from ..errors import Refused
from ..host.bot_commands import MAX_ASSIGNMENT_LIMIT
from ..modules.orchestrator.runtime import HIGHEST_MAX_TURNS
from ..values import ids
from ..values.text import MAX_NAME_CHARS
from .config import BotConfig, EngineConfig, ImportPath, Name, Port, ProviderConfig, ServeConfig, Variable
from .mistakes import BARE_KEY, Key, hint, mistake, raise_all, unreadable

MAX_FILE_BYTES = 4 << 20
"""The most that `Host.open` takes. It is checked here too, so that `--check` tells of it."""

Hook = Callable[[Any, Any], Any]


class _WrongValue(ValueError):
    """The error for a wrong value. Its arguments are the problem, then the path to the key if that is further in."""


def read_config(file: Path) -> ServeConfig:
    try:
        with file.open("rb") as opened:
            if len(content := opened.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                raise unreadable(f"is over the limit of {MAX_FILE_BYTES:,} bytes")
        data = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise unreadable(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise unreadable(f"is not UTF-8 (at line {line}). Save it as UTF-8, as TOML requires") from None
    except (ValueError, RecursionError) as error:
        raise unreadable(f"is not valid TOML: {error}") from None
    try:
        config = _converter(file.absolute().parent).structure(data, ServeConfig)
    except ClassValidationError as error:
        raise_all(_mistakes_in(error, ()))
        raise
    raise_all(_contradictions(config, file))
    return config


def _converter(folder: Path) -> Converter:
    converter = Converter()

    def table(kind: type) -> Hook:
        return _only(dict, "a table", make_dict_structure_fn(kind, converter, _cattrs_forbid_extra_keys=True))

    def array(kind: type) -> Hook:
        return _only(list, "a list, in square brackets", list_structure_factory(kind, converter))

    def mapping(kind: type) -> Hook:
        return _only(dict, "a table", mapping_structure_factory(kind, converter))

    def by_kind(value: dict[str, Any], union: object) -> object:
        kinds = {get_args(fields(each).kind.type)[0]: each for each in get_args(union)}
        if not isinstance(kind := value.get("kind"), str) or kind not in kinds:
            raise _WrongValue(f"must be one of: {', '.join(kinds)}", "kind")
        return converter.structure(value, kinds[kind])

    def text(what: str, fits: Callable[[str], object]) -> Hook:
        return _only(str, "text, in quotes", lambda value, _: _if(fits(value), value, what))

    path = text("a folder's path", lambda value: value.strip() and value.isprintable())
    hooks: dict[Any, Hook] = {
        str: _only(str, "text, in quotes"),
        bool: _only(bool, "true or false, without quotes"),
        int: _only(int, "a whole number, without quotes"),
        float: lambda value, _: _if(type(value) in (int, float), value, "a number, without quotes"),
        Port: lambda value, _: _if(type(value) is int and 0 <= value < 65536, value, "a number from 0 to 65535"),
        Path: lambda value, kind: Path(realpath(folder / expanduser(path(value, kind)))),
        Name: text(
            f"1 to {MAX_NAME_CHARS} characters, with no space at either end",
            lambda value: 0 < len(value) <= MAX_NAME_CHARS and value == value.strip(),
        ),
        Variable: text(
            "the name of an environment variable, such as BOT_SECRET, and not the secret itself",
            re.compile(r"[A-Z_][A-Z0-9_]*").fullmatch,
        ),
        ImportPath: text('a module and a name, such as "agents:ada"', re.compile(r"[\w.]+:[\w.]+").fullmatch),
        EngineConfig: _only(dict, "a table", by_kind),
        ProviderConfig: _only(dict, "a table", by_kind),
    }
    converter.register_structure_hook_factory(has, table)
    converter.register_structure_hook_factory(is_mutable_sequence, array)
    converter.register_structure_hook_factory(is_mapping, mapping)
    converter.register_structure_hook(StrEnum, _choice)
    for kind, hook in hooks.items():
        converter.register_structure_hook(kind, hook)
    return converter


def _only(exactly: type, what: str, then: Hook = lambda value, _: value) -> Hook:
    return lambda value, kind: then(_if(type(value) is exactly, value, what), kind)


def _if(fits: object, value: Any, what: str) -> Any:
    if not fits:
        raise _WrongValue(f"must be {what}")
    return value


def _choice(value: object, kind: Any) -> Any:
    return kind(_if(value in list(kind), value, f"one of: {', '.join(kind)}"))


def _mistakes_in(error: BaseException, key: Key) -> Iterator[Refused]:
    match error:
        case ClassValidationError() | IterableValidationError():
            placed, unplaced = error.group_exceptions()
            for inner in unplaced:
                yield from _mistakes_in(inner, key)
            for inner, note in placed:
                yield from _mistakes_in(inner, (*key, note.name if hasattr(note, "name") else note.index))
        case ForbiddenExtraKeysError():
            known = fields_dict(error.cl)
            for name in sorted(error.extra_fields):
                if f"{name}_env" in known:
                    problem = f"is a secret. Put it in an environment variable, and name that in `{name}_env`"
                elif key and name in fields_dict(ServeConfig):
                    problem = "is not a key of that table. To mean the one for the whole file, move it above all tables"
                else:
                    problem = f"is not a key. {hint(name, known)}"
                yield mistake((*key, name), problem)
        case KeyError():
            yield mistake(key, "is missing")
        case _WrongValue():
            yield mistake((*key, *error.args[1:]), error.args[0])
        case _:
            raise error


def _contradictions(config: ServeConfig, file: Path) -> Iterator[Refused]:
    """Yield the mistakes that involve more than one key. They are found before the profile is touched."""
    if not config.bots:
        yield mistake(("bots",), "is empty. Add a table such as [bots.ada]")
    if not 1 <= config.assignment_limit <= MAX_ASSIGNMENT_LIMIT:
        yield mistake(("assignment_limit",), f"must be from 1 to {MAX_ASSIGNMENT_LIMIT}")
    if not 1 <= config.max_turns <= HIGHEST_MAX_TURNS:
        yield mistake(("max_turns",), f"must be from 1 to {HIGHEST_MAX_TURNS:,}")
    for index, name in enumerate(config.removed_bots):
        if name in config.bots:
            yield mistake(("removed_bots", index), "names a bot that is also under `bots`. Keep one of the two")
    named: list[tuple[Key, Name]] = []
    for name, channel in config.channels.items():
        if ":" in name:
            yield mistake(("channels", name), "must not hold a colon, which marks a provider's chat")
        named += [(("channels", name, "bots", index), bot) for index, bot in enumerate(channel.bots)]
    for name, account in config.providers.items():
        named.append((("providers", name, "bot"), account.bot))
        if not BARE_KEY.fullmatch(name):
            yield mistake(("providers", name), "must be named with only letters, digits, `-` and `_`")
        for field in ("allow_senders", "allow_chats", "service_grants"):
            if "*" in getattr(account, field):
                yield mistake(("providers", name, field), "takes no wildcard. List each id")
    for key, bot in named:
        if bot not in config.bots:
            yield mistake(key, f"names no bot of this file. {hint(bot, config.bots)}")
    for name, table in config.bots.items():
        yield from _of_bot(config, file, name, table)


def _of_bot(config: ServeConfig, file: Path, name: Name, bot: BotConfig) -> Iterator[Refused]:
    if bot.persona is not None and bot.memory is None:
        yield mistake(("bots", name, "persona"), "is kept in Memory, so it needs `memory`. Or use `instructions`")
    others = {
        other: table.memory for other, table in config.bots.items() if table.memory and table.memory != bot.memory
    }
    for other, memory in others.items():
        if bot.memory and memory.is_relative_to(bot.memory):
            yield mistake(("bots", name, "memory"), f"holds the Memory of `{other}`. Put them side by side")
    for index, workspace in enumerate(bot.workspaces):
        key = ("bots", name, "workspaces", index)
        for other, memory in others.items():
            if workspace.reaches(memory):
                yield mistake((*key, "folder"), f"would show this bot the Memory of `{other}`. Move one of the two")
        if not workspace.folder.is_dir():
            yield mistake((*key, "folder"), f"must be a folder that exists, which {workspace.folder} is not")
        homes = file.resolve(), file.parent.resolve()  # They differ if the file is a link.
        if workspace.write and any(home.is_relative_to(workspace.folder) for home in homes):
            problem = "holds this file, so with `write` an Assignment could grant itself anything. Use another folder"
            yield mistake((*key, "folder"), problem)
        if workspace.network and not (workspace.shell or workspace.unconfined_shell):
            yield mistake((*key, "network"), "is for a shell's commands, so it needs `shell`")
        if workspace.unconfined_shell and not workspace.write:
            yield mistake((*key, "unconfined_shell"), "can write anywhere, so it needs `write`. Or use `shell`")
    places = [channel for channel, table in config.channels.items() if name in table.bots]
    accounts = [account for account, table in config.providers.items() if table.bot == name]
    choices = [*places, *(f"{account}:CHAT_ID" for account in accounts)]

    def is_place(place: str, *prefixes: str) -> bool:
        prefix, _, rest = place.partition(":")
        return place in places or (prefix in (*accounts, *prefixes) and bool(rest))

    for place in filterfalse(is_place, bot.modes):
        yield mistake(("bots", name, "modes", place), f"is no Channel or chat of this bot's. {hint(place, choices)}")
    for index, workspace in enumerate(bot.workspaces):
        home = workspace.conversation
        if home is not None and not is_place(home, "human") and not ids.number(ids.CONVERSATION, home):
            problem = f"is no conversation of this bot's. {hint(home, [*choices, 'human:NAME'])}"
            yield mistake(("bots", name, "workspaces", index, "conversation"), problem)
