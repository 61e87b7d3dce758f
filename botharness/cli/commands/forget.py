"""The options of `botharness forget`. The work is in `botharness.cli.operate.forgetting`."""

import click

from .operate import _actor, _command


@_command("forgetting")
@click.argument("sender")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@_actor
def forget() -> None:
    """Erase a person from the profile for good.

    SENDER is their name, such as sam, or ACCOUNT:ID for someone who writes through a provider. If this is cut short,
    run it again.
    """
