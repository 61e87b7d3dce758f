"""The `botharness serve` command: its options. The work is in `botharness.serve`."""

from pathlib import Path

import click

from ...values.text import printable


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path), default="botharness.toml")
@click.option("--check", is_flag=True, help="Check the file and say what it grants, without opening the profile.")
@click.option(
    "--renew",
    multiple=True,
    metavar="BOT",
    help="Give this bot's Orchestrator a new Session, so that an edited persona takes effect.",
)
def serve(file: Path, check: bool, renew: tuple[str, ...]) -> None:
    """Run the bots, engine and providers that a TOML file names. FILE is botharness.toml by default.

    Whatever the file does not grant or allow is revoked at the start. Ctrl-C or SIGTERM gives running turns 5 s.
    """
    from ...serve import run
    from ..logs import log_to_stderr

    log_to_stderr(verbose="botharness.host")
    run(file, check=check, renew=renew, say=lambda line: click.echo(printable(line)))
