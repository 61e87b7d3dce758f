"""The commands that show and operate a profile: their options. The work is in `botharness.cli.operate`."""

import re
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import click

Declaration = Callable[..., None]

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_UNITS = {spelling: size for unit, size in _SECONDS.items() for spelling in (unit, f"{unit}s", unit[0])}
del _UNITS["m"]  # Minutes, or months? A wrong guess would remove far too much.


def _folder(text: str) -> Path:
    """`Path("")` is the current folder, and a shell leaves the `~` of `--profile=~/x` as it is."""
    if not text:
        raise ValueError("it is empty. Name a folder.")
    return Path(text).expanduser()


_actor = click.option("--as", "actor", metavar="NAME", help="Who does this, for the audit trail. Default: your login.")
_bot = click.option("--bot", metavar="NAME", help="Only this bot's.")
_limit = click.option("--limit", type=click.IntRange(1, 200), default=50, show_default=True, help="Rows on a page.")
_cursor = click.option("--cursor", help="Go on where the last page ended.")


def _age(context: click.Context, parameter: click.Parameter, text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([a-z]+)", text.strip().lower())
    if not found or found[2] not in _UNITS:
        raise click.BadParameter("give a number and its unit, such as 90d, 12h, 2w or 30minutes.")
    return float(found[1]) * _UNITS[found[2]]


def _command(module: str) -> Callable[[Declaration], click.Command]:
    """A command with --profile and --json, which runs the function of its own name in `operate.<module>`."""

    def declare(declared: Declaration) -> click.Command:
        @click.command()
        @click.option(
            "--profile",
            type=_folder,
            default=".botharness",
            show_default=True,
            metavar="DIR",
            help="The profile's folder.",
        )
        @click.option("--json", "as_json", is_flag=True, help="Print JSON, also for a refusal.")
        @wraps(declared)
        def command(profile: Path, as_json: bool, **given: Any) -> None:
            from ..operate.invocation import run

            run(getattr(import_module(f"..operate.{module}", __package__), declared.__name__), profile, as_json, given)

        return command

    return declare


@_command("look")
def status() -> None:
    """Show what each bot is doing and waiting for."""


@_command("look")
@_bot
@click.option("--history", is_flag=True, help="Include the finished and the stopped.")
@click.option(
    "--liveness", metavar="STATE", help="Only those that are starting, running, idle, error, stopping or stopped."
)
@_limit
@_cursor
def assignments() -> None:
    """List Assignments, the latest updated first."""


@_command("look")
@_bot
@_limit
@_cursor
def asks() -> None:
    """List the asks that wait for an answer."""


@_command("look")
@_limit
def repairs() -> None:
    """List what waits for a Human to retry or dismiss."""


@_command("look")
def grants() -> None:
    """List Workspace and Service Grants, who is heard, and Memory."""


@_command("look")
@click.argument("id")
@click.option("--all", "everything", is_flag=True, help="Show every transition of every machine.")
@click.option("--mermaid", is_flag=True, help="Print a Mermaid sequence diagram.")
def trace() -> None:
    """Tell the story of a message, an ask or a Session.

    ID is any id that another command shows, such as e12 or s7. The story is all that led to it and followed from
    it, across bots, and what it still waits for.
    """


@_command("change")
@click.argument("ask")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@_actor
def answer() -> None:
    """Answer an ask. With TEXT `-`, the answer is read from standard input."""


@_command("change")
@click.argument("session")
@_actor
def stop() -> None:
    """Stop an Assignment for good."""


@_command("change")
@click.argument("repair")
@_actor
def retry() -> None:
    """Try a repair's work again, once."""


@_command("change")
@click.argument("repair")
@_actor
def dismiss() -> None:
    """Give up on a repair's work."""


@_command("change")
@click.option("--assignment-limit", type=int, metavar="N", help="How many Assignments may work at once, 1 to 32.")
@_actor
def settings() -> None:
    """Show or change the settings."""


@_command("change")
@click.argument("bot")
@click.argument("to", type=click.Choice(["conversation", "shared"]))
@_actor
def scope() -> None:
    """Give a bot an Orchestrator for each conversation, or one for all.

    After a change its Orchestrators start with no history, and its unfinished work goes on. Whoever may talk to a
    shared bot can learn what anyone else has said to it.
    """


@_command("change")
@click.argument("bot")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.option("--write", is_flag=True, help="Let them change its files.")
@click.option("--shell", is_flag=True, help="Let them run commands there, in a sandbox.")
@click.option("--network", is_flag=True, help="Let those commands use the network.")
@click.option("--unconfined-shell", is_flag=True, help="Let them run commands with all the Host's rights.")
@click.option("--conversation", metavar="NAME", help="Only for work that begins in human:NAME, a Channel or a chat.")
@_actor
def grant() -> None:
    """Let a bot's Assignments read a folder."""


@_command("change")
@click.argument("grant")
@_actor
def revoke() -> None:
    """End a Workspace or Service Grant."""


@_command("upkeep")
def doctor() -> None:
    """Check a profile's files, invariants and journal.

    It changes nothing, and exits with 1 if it finds a problem.
    """


@_command("upkeep")
@click.argument("destination", metavar="DEST", type=_folder)
def backup() -> None:
    """Copy a profile to the new folder DEST, also while it runs."""


@_command("upkeep")
@click.argument("source", type=_folder)
@click.option("--resume", "resuming", is_flag=True, help="Do not leave it paused.")
@_actor
def restore() -> None:
    """Verify the backup SOURCE, and make a new profile of it.

    The profile is paused until `botharness resume`. An existing one is never overwritten.
    """


@_command("upkeep")
@click.option("--yes", is_flag=True, help="Do not ask.")
@_actor
def resume() -> None:
    """Review a restored profile, and let it run."""


@_command("upkeep")
@click.option("--older-than", required=True, metavar="AGE", callback=_age, help="Such as 90d, 12h or 2w.")
@click.option("--finished-assignments", is_flag=True, help="Also those that are done, but that a request could resume.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@_actor
def prune() -> None:
    """Remove finished history for good.

    All that unfinished work refers to is kept, and so are the keys that detect a redelivered message.
    """


@_command("upkeep")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
def inspect() -> None:
    """Serve the inspector for a profile, read-only."""
