"""The `botharness` command. Each module of `commands` adds its own."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from ..errors import Refused
from ..values.text import printable
from . import commands


class _Commands(click.Group):
    """The group of all commands, which shows a refusal or a missing extra as one line of error."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Refused as refusal:
            raise click.ClickException(printable(f"{refusal.message} ({refusal.code})")) from refusal
        except ModuleNotFoundError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands)
@click.version_option(package_name="botharness")
def main() -> None:
    """Run, draw, check and operate durable teams of agents."""


for _module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    for _value in vars(import_module(_module.name)).values():
        if isinstance(_value, click.Command):
            main.add_command(_value)
