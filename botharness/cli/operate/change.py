"""The commands that make one change."""

import asyncio
import sys
from typing import Any

from ...errors import invalid
from ...modules.assignments.runtime import Assignments
from ...operations import changes
from ...operations.access import reading
from ...operations.control import submit
from ...values.text import MAX_TEXT_BYTES, checked_text
from .invocation import Invocation
from .screen import text

LATER = " No Host is running, so it takes effect when one opens."


def answer(run: Invocation, ask: str, words: tuple[str, ...]) -> None:
    said = _standard_input() if words == ("-",) else " ".join(words)
    _make(run, changes.Answer(run.actor, ask, checked_text("TEXT", said)), f"The answer to {ask} is stored as {{}}.")


def stop(run: Invocation, session: str) -> None:
    _make(run, changes.Stop(run.actor, session), f"The stop of {session} is recorded.")


def retry(run: Invocation, repair: str) -> None:
    _make(run, changes.Retry(run.actor, repair), f"{repair} is to be tried again.")


def dismiss(run: Invocation, repair: str) -> None:
    _make(run, changes.Dismiss(run.actor, repair), f"{repair} is dismissed.", later="")


def scope(run: Invocation, bot: str, to: str) -> None:
    _make(run, changes.SetScope(run.actor, bot, to), f"The bot's scope is `{to}`.", later="")


def grant(run: Invocation, **given: Any) -> None:
    _make(run, changes.Grant(run.actor, **given), "Granted as {}.", later="")


def revoke(run: Invocation, grant: str) -> None:
    _make(run, changes.Revoke(run.actor, grant), f"{grant} is revoked.", later="")


def settings(run: Invocation, assignment_limit: int | None) -> None:
    if assignment_limit is not None:
        asyncio.run(submit(run.profile, changes.Configure(run.actor, assignment_limit)))
    with reading(run.profile) as kernel:
        limit = kernel[Assignments].slots()[1]
    run.result({"assignment_limit": limit}, [text(f"assignment-limit  {limit}")])


def _make(run: Invocation, change: changes.HumanChange, said: str, *, later: str = LATER) -> None:
    """`said` has `{}` where the id of what was made goes."""
    done = asyncio.run(submit(run.profile, change))
    run.result(done, [text(said.replace("{}", done.id or "") + ("" if done.live else later))])


def _standard_input() -> str:
    content = sys.stdin.buffer.read(3 * MAX_TEXT_BYTES)  # What is cut here is too large with any line endings.
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError as error:
        raise invalid("TEXT", f"must be UTF-8 of at most {MAX_TEXT_BYTES:,} bytes ({error.reason})") from None
