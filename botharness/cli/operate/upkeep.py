"""The commands that check, copy, resume, prune and serve a whole profile."""

import asyncio
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
from attrs import evolve, frozen
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from ...kernel.repairs import Repair
from ...operations import backup as backups
from ...operations import listings
from ...operations import prune as pruning
from ...operations.access import existing, reading
from ...operations.changes import Resume
from ...operations.control import served_at, submit, submit_prune
from ...operations.doctor import examine
from ...operations.status import Status, status
from ...tools.assignments import AssignmentInfo
from ...values.cursors import Page
from .change import LATER
from .invocation import Invocation
from .screen import Shown, counted, show_asks, show_assignments, show_grants, show_repairs, show_status, text


@frozen
class Review:
    """What a Human is shown of a restored profile before it runs."""

    status: Status
    assignments: Page[AssignmentInfo]
    asks: Page[listings.OpenAsk]
    repairs: list[Repair]
    grants: listings.Reach


def doctor(run: Invocation) -> None:
    checks = []
    for check in examine(run.profile):
        checks.append(check)
        if not run.json:
            verdict = Text("FAIL", "bold red") if check.problems else Text("ok  ", "green")
            run.say([Text.assemble(verdict, f" {check.name}", "" if check.problems else (f": {check.about}", "dim"))])
            run.say(text(f"       {problem}") for problem in check.problems)
    healthy = not any(check.problems for check in checks)
    verdict = text("The profile is healthy." if healthy else "The profile has problems. Nothing was changed.", "bold")
    run.result({"healthy": healthy, "checks": checks}, [verdict])
    if not healthy:
        raise SystemExit(1)


def backup(run: Invocation, destination: Path) -> None:
    manifest = backups.backup(run.profile, destination)

    def shown() -> Shown:
        yield text(f"Backed up {counted(len(manifest.files), 'file')} to {destination}.")
        yield from _missing(manifest)
        yield text("Workspaces, Memory Repositories and credentials are not in it.", "dim")

    run.result(manifest, shown())


def restore(run: Invocation, source: Path, resuming: bool) -> None:
    manifest = backups.restore(source, run.profile, actor=run.actor)
    if resuming:
        asyncio.run(submit(run.profile, Resume(run.actor)))
    review = _review(run)

    def shown() -> Shown:
        taken = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(manifest.taken_at))
        yield text(f"Verified and restored the backup of {taken}.\n")
        yield from _missing(manifest)
        yield from _show_review(run, review)
        if resuming:
            yield text(f"\nIt is resumed.{LATER}")

    run.result(review, shown())


def resume(run: Invocation, yes: bool) -> None:
    review = _review(run)
    if not review.status.paused:
        return run.result(review, [text("The profile is not paused.")])
    if not (run.json and yes):
        run.say(_show_review(run, evolve(review, status=evolve(review.status, paused=False))))
    if not yes:
        click.confirm("\nThe original may have done some of this already. Let it run?", abort=True, err=True)
    done = asyncio.run(submit(run.profile, Resume(run.actor)))
    return run.result(_review(run), [text("It is resumed." + ("" if done.live else LATER))])


def prune(run: Invocation, older_than: float, finished_assignments: bool, dry_run: bool) -> None:
    retention = pruning.Retention(older_than=older_than, finished_assignments=finished_assignments)
    if dry_run:
        pruned = pruning.dry_run(run.profile, retention)
    else:
        with _progress() as progress:
            pruned = asyncio.run(submit_prune(run.profile, retention, run.actor, progress))

    def shown() -> Shown:
        yield text(
            f"{'Would remove' if dry_run else 'Removed'} {counted(pruned.stories, 'story', 'stories')}: "
            f"{counted(pruned.events, 'Source Event')}, {counted(pruned.assignments, 'Assignment')} "
            f"and {counted(pruned.attachments, 'attachment')}."
        )
        if pruned.resumable:
            kept = counted(pruned.resumable, "finished Assignment")
            yield text(f"Kept: {kept} that a request could resume. --finished-assignments removes such ones too.")

    run.result(pruned, shown())


def inspect(run: Invocation, port: int) -> None:
    from ...web.inspector import viewing

    async def serve() -> None:
        stopped = asyncio.Event()
        async with viewing(run.profile, port=port) as url:
            with suppress(NotImplementedError):  # Windows has no such handlers.
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
            if run.json:
                run.result({"url": url}, ())
            else:
                click.echo(f"The inspector is at {url}")
                if address := served_at(existing(run.profile)):
                    click.echo(f"To make changes too, use the running Host's: {address.url}")
                click.echo("Ctrl-C ends it.")
            await stopped.wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())


@contextmanager
def _progress() -> Iterator[pruning.Progress]:
    """A bar in a terminal, and elsewhere a line for each tenth."""
    console, tenths = Console(stderr=True), 0
    columns = (TextColumn("Source Events"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def progress(done: int, total: int) -> None:
            nonlocal tenths
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and total and tenths < (tenths := done * 10 // total):
                console.print(Text(f"{done:,} of {total:,} Source Events"))

        yield progress


def _missing(manifest: backups.Manifest) -> Shown:
    if manifest.missing:
        yield text(f"Left out: {counted(len(manifest.missing), 'attachment')} that the original had lost.", "yellow")


def _review(run: Invocation) -> Review:
    with reading(run.profile) as kernel:
        return Review(
            status(kernel, existing(run.profile)),
            listings.assignments(kernel),
            listings.asks(kernel),
            kernel.repairs(),
            listings.grants(kernel),
        )


def _show_review(run: Invocation, review: Review) -> Shown:
    yield from show_status(run, review.status)
    if review.assignments.items:
        yield text("\nUnfinished Assignments" + (", the latest" if review.assignments.cursor else ""), "bold")
        yield show_assignments(review.assignments.items)
    if review.asks.items:
        yield text("\nOpen asks" + (", the oldest" if review.asks.cursor else ""), "bold")
        yield from show_asks(review.asks.items)
    if review.repairs:
        yield text("\nRepairs", "bold")
        yield show_repairs(review.repairs[: listings.PAGE])
    yield text("\nGrants", "bold")
    yield show_grants(review.grants)
