"""The command line of `botharness chat`, as a value."""

from pathlib import Path

from attrs import frozen


@frozen(kw_only=True)
class Options:
    """The options that the Human gave."""

    model: str
    base_url: str | None
    engine: str
    context_tokens: int
    profile: Path
    bot: str
    instructions: str | None
    memory: Path | None
    persona: str | None
    workspace: Path | None
    read_only: bool
    shell: bool
    network: bool
    unconfined_shell: bool
