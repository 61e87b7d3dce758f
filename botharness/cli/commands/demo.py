"""The `botharness demo` command: its options. The work is in `botharness.cli.demo`."""

from pathlib import Path

import click


@click.command()
@click.argument(
    "folders", metavar="[FOLDER]...", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--answer",
    type=click.Choice(["largest", "newest"]),
    default="largest",
    show_default=True,
    help="What you say when you are asked which files to name.",
)
@click.option("--all", "everything", is_flag=True, help="Show every transition of every machine.")
def demo(folders: tuple[Path, ...], answer: str, everything: bool) -> None:
    """Watch a bot survey folders, and outlive a restart.

    It runs an Assignment for each FOLDER (by default, parts of this package). One of them asks a question, and the
    Host is closed and reopened before it is answered. It needs no model, key or server, and changes no FOLDER.
    """
    import asyncio

    from ..demo.scenario import run_demo

    asyncio.run(run_demo(folders, answer=answer, everything=everything))
