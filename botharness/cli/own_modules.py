"""The `--module` option, by which a command is given an application's own machines."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ..kernel.module import Module

option = click.option(
    "--module",
    "modules",
    multiple=True,
    metavar="FILE.py:CLASS",
    help="An application's Module, or package.module:Class.",
)


def load(paths: Iterable[str]) -> "list[type[Module]]":
    from ..errors import Refused
    from ..kernel.module import Module
    from ..values.imports import import_named

    modules = []
    for path in paths:
        if not (isinstance(module := import_named(path), type) and issubclass(module, Module)):
            raise Refused("invalid-arguments", f"{path} is not a subclass of Module. Name the class that lists `rows`.")
        modules.append(module)
    return modules
