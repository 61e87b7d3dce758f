"""The command that forgets a person."""

import asyncio

from ...modules.forgetting import Forgotten
from ...operations import forget as forgetting
from ...operations.control import submit_forget
from .invocation import Invocation
from .screen import Shown, counted, text


def forget(run: Invocation, sender: str, dry_run: bool) -> None:
    work = forgetting.dry_run(run.profile, sender) if dry_run else submit_forget(run.profile, sender, run.actor)
    forgotten = asyncio.run(work)
    run.result(forgotten, _shown(forgotten, dry_run))


def _shown(gone: Forgotten, dry_run: bool) -> Shown:
    if gone == Forgotten():
        yield text("Nobody is known by that name. Someone who writes through a provider is ACCOUNT:ID.", "yellow")
        return
    remove, wipe = ("Would remove", "Would wipe") if dry_run else ("Removed", "Wiped")
    yield text(
        f"{remove} {counted(gone.messages, 'message')} ({counted(gone.events, 'Source Event')} in all), "
        f"{counted(gone.conversations, 'conversation')}, {counted(gone.assignments, 'Assignment')}, "
        f"{counted(gone.attachments, 'attachment')} and {counted(gone.memory_files, 'Memory file')}."
    )
    if gone.sessions:
        yield text(f"{wipe} the history of {counted(len(gone.sessions), 'Session')}.")
    if gone.copies:
        yield text(f"{remove} the copies made before migrations: {', '.join(gone.copies)}.", "yellow")
    if gone.unreached:
        yield text("\nOut of reach", "bold")
        yield from (text(f"- {place}") for place in gone.unreached)
