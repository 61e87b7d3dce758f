"""`botharness diagrams`."""

from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="diagrams")
@click.option("--check", is_flag=True, help="Write nothing, and fail if FOLDER differs from the machines.")
def diagrams(folder: Path, check: bool) -> None:
    """Draw the state machines.

    Writes Mermaid, DOT and a Markdown page to FOLDER (by default ./diagrams), and SVG if Graphviz is installed.
    """
    from ...diagrams import stale_diagrams, write_diagrams
    from ...values.text import printable

    if not check:
        for path in write_diagrams(folder):
            click.echo(printable(f"{'Wrote' if path.exists() else 'Removed'} {click.format_filename(path)}"))
    shown = printable(click.format_filename(folder))
    if stale := stale_diagrams(folder):
        remedy = "Run this again without --check." if check else "Install Graphviz, and run this again."
        names = printable(", ".join(path.name for path in stale))
        raise click.ClickException(f"Out of date in {shown}: {names}. {remedy}")
    click.echo(f"The diagrams in {shown} match the machines.")
