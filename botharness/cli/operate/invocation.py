"""One run of a command: its profile, and where its result goes."""

import io
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import define
from rich.console import Console, RenderableType

from ...errors import Refused
from ...operations.access import whoami
from ...operations.values import as_json
from ...values.wire import result_json

_PIPE_COLUMNS = 160
_MIN_COLUMNS = 80
"""In fewer, a table would crop its ids into other ids. The terminal wraps the lines instead."""


@define(slots=False)
class Invocation:
    """One run of a command, with the options that all commands share."""

    profile: Path
    json: bool
    actor: str

    @cached_property
    def console(self) -> Console:
        """With --json it is standard error, which leaves standard output to the result."""
        stream = sys.stderr if self.json else sys.stdout
        console = Console(file=stream, width=None if stream.isatty() or "COLUMNS" in os.environ else _PIPE_COLUMNS)
        console.width = max(console.width, _MIN_COLUMNS)
        return console

    def result(self, value: object, shown: Iterable[RenderableType]) -> None:
        if self.json:
            print(json.dumps(as_json(value), indent=2), flush=True)
        else:
            self.say(shown)

    def say(self, shown: Iterable[RenderableType]) -> None:
        with self.console:
            for part in shown:
                self.console.print(part)

    def hint(self, command: str) -> str:
        """A command for this profile, as it can be pasted."""
        is_default = self.profile == Path(".botharness")
        return f"botharness {command}" + ("" if is_default else f" --profile {shlex.quote(str(self.profile))}")


def run(work: Callable[..., None], profile: Path, as_json: bool, given: dict[str, Any]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack a character of some message.
    actor = given.pop("actor", None)
    try:
        work(Invocation(profile, as_json, whoami() if actor is None else actor), **given)
    except Refused as refusal:
        if not as_json:
            raise
        print(json.dumps(result_json(refusal), indent=2))
        raise SystemExit(1) from None
