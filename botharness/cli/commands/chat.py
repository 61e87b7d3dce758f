"""The `botharness chat` command: its options. The work is in `botharness.cli.chat`, which is slow to import."""

from pathlib import Path
from typing import Any

import click

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.option("--model", required=True, metavar="NAME", help="Such as openai:gpt-5, or the name on your own server.")
@click.option("--base-url", metavar="URL", help="An OpenAI-style server. Its key, if any, is BOTHARNESS_API_KEY.")
@click.option("--engine", type=click.Choice(["local", "dsh"]), default="local", show_default=True)
@click.option(
    "--context-tokens",
    type=click.IntRange(8000, 10**7),
    default=128_000,
    show_default=True,
    help="The size of the model's context. The history is kept within it.",
)
@click.option("--profile", type=_FOLDER, default=".botharness", show_default=True, help="Where all is kept.")
@click.option("--bot", default="ada", show_default=True, help="The bot's name.")
@click.option("--instructions", metavar="TEXT", help="How the bot should behave. They are kept until you give others.")
@click.option(
    "--memory", type=_FOLDER, help="A Git repository of Markdown for the bot's Memory. It is made if missing."
)
@click.option("--persona", metavar="TEXT", help="Who the bot is, if its Memory has no persona.md yet.")
@click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder whose files Assignments may read and write. It replaces the bot's earlier grants.",
)
@click.option("--read-only", is_flag=True, help="Let them only read it.")
@click.option("--shell", is_flag=True, help="Let them run commands there, in a sandbox.")
@click.option("--network", is_flag=True, help="Let those commands use the network.")
@click.option("--unconfined-shell", is_flag=True, help="Let them run commands with all your rights, in no sandbox.")
def chat(**given: Any) -> None:
    """Talk to a bot in the terminal, and watch its Assignments work."""
    for flag in ("read_only", "shell", "unconfined_shell"):
        if given[flag] and not given["workspace"]:
            raise click.UsageError(f"--{flag.replace('_', '-')} needs --workspace.")
    if given["persona"] is not None and not given["memory"]:
        raise click.UsageError("--persona needs --memory, which is where it is kept.")
    if given["network"] and not given["shell"]:
        raise click.UsageError("--network needs --shell.")
    if given["read_only"] and given["unconfined_shell"]:
        raise click.UsageError("An unconfined shell can write anywhere. Leave out --read-only, or use --shell.")

    from ..chat import Options, run

    raise SystemExit(run(Options(**given)))
