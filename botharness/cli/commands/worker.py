"""The `botharness worker` command: its options. The work is in `botharness.cli.worker`."""

from typing import Any

import click


@click.command()
@click.argument("module")
@click.option("--task-queue", required=True, help="The task queue that the Host's TemporalEngine names.")
@click.option("--address", help="Temporal's HOST:PORT. Default: TEMPORAL_ADDRESS, or else localhost:7233.")
@click.option("--namespace", help="Temporal's namespace. Default: TEMPORAL_NAMESPACE, or else `default`.")
@click.option(
    "--max-assignments",
    type=click.IntRange(1, 10_000),
    default=32,
    show_default=True,
    help="Assignment turns at a time. Use 1 for agents that compute.",
)
@click.option("--only", type=click.Choice(["orchestrator", "assignment"]), help="Take the turns of one role alone.")
def worker(**options: Any) -> None:
    """Run turns for a TemporalEngine, with the `orchestrator` and `assignment` that MODULE defines.

    MODULE is a name such as `app.agents`, or a file such as `agents.py`. TLS and API keys come from
    Temporal's own environment variables and config file. Ctrl-C or SIGTERM gives running turns 5 s.
    """
    from ..worker import work

    work(**options)
