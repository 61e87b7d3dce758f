"""`botharness diagrams`."""

from pathlib import Path

import click

from .. import own_modules


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="diagrams")
@click.option("--check", is_flag=True, help="Write nothing, and fail if FOLDER differs from the machines.")
@own_modules.option
def diagrams(folder: Path, check: bool, modules: tuple[str, ...]) -> None:
    """Draw the state machines: the built-in ones, or those of each --module.

    Writes Mermaid, DOT and a Markdown page to FOLDER (by default ./diagrams), and SVG if Graphviz is installed.
    """
    from ...diagrams import stale_diagrams, write_diagrams
    from ...values.text import printable

    machines = [row.lifecycle for module in own_modules.load(modules) for row in module.rows] if modules else None
    if not check:
        for path in write_diagrams(folder, machines=machines):
            click.echo(printable(f"{'Wrote' if path.exists() else 'Removed'} {click.format_filename(path)}"))
    shown = printable(click.format_filename(folder))
    if stale := stale_diagrams(folder, machines=machines):
        remedy = "Run this again without --check." if check else "Install Graphviz, and run this again."
        names = printable(", ".join(path.name for path in stale))
        raise click.ClickException(f"Out of date in {shown}: {names}. {remedy}")
    click.echo(f"The diagrams in {shown} match the machines.")
