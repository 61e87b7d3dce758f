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
    from ..modules.applications.installed import checked_modules
    from ..values.imports import import_named

    return checked_modules([import_named(path) for path in paths])
