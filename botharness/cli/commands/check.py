"""`botharness check`."""

import click

from .. import own_modules


@click.command()
@click.option("--quick", is_flag=True, help="Search less, and finish in seconds.")
@click.option("--seed", type=int, metavar="N", help="Seed the random search. By default 0 with --quick, else random.")
@own_modules.option
def check(quick: bool, seed: int | None, modules: tuple[str, ...]) -> None:
    """Model-check the state machines, on the real kernel.

    It checks each table, searches at random, exhausts some small scopes, and measures which edges fired. It exits
    with 1 and prints the shortest trace that it can find if an invariant is broken. It touches no profile.
    """
    from ..check import run

    raise SystemExit(0 if run(quick=quick, seed=seed, modules=own_modules.load(modules)) else 1)
