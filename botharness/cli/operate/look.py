"""The commands that only read."""

from typing import Any

from ...errors import invalid
from ...operations import listings
from ...operations.access import existing, reading
from ...operations.sequence import to_sequence
from ...operations.status import status as status_of
from ...operations.trace import trace as story_of
from ...values.cursors import Page
from .invocation import Invocation
from .screen import Shown, show_asks, show_assignments, show_grants, show_repairs, show_status, text
from .timeline import show_story


def status(run: Invocation) -> None:
    with reading(run.profile) as kernel:
        now = status_of(kernel, existing(run.profile))
    run.result(now, show_status(run, now))


def assignments(run: Invocation, **filters: Any) -> None:
    with reading(run.profile) as kernel:
        page = listings.assignments(kernel, **filters)

    def shown() -> Shown:
        if page.items:
            yield show_assignments(page.items)
        elif filters["history"] or filters["liveness"]:
            yield text("There is no such Assignment.")
        else:
            yield text("No Assignment is unfinished. --history lists the rest.")
        yield from _more(page)

    run.result(page, shown())


def asks(run: Invocation, **filters: Any) -> None:
    with reading(run.profile) as kernel:
        page = listings.asks(kernel, **filters)

    def shown() -> Shown:
        yield from show_asks(page.items)
        yield from _more(page)
        yield text(f"\nTo answer: {run.hint('answer ID TEXT')}", "dim") if page.items else text("No ask is open.")

    run.result(page, shown())


def repairs(run: Invocation, limit: int) -> None:
    with reading(run.profile) as kernel:
        found = kernel.repairs()

    def shown() -> Shown:
        if found:
            yield show_repairs(found[:limit])
            if len(found) > limit:
                yield text(f"These are the oldest of {len(found):,}.", "dim")
            yield text(f"\nTo decide: {run.hint('retry ID')}, or dismiss. To see why: trace.", "dim")
        else:
            yield text("Nothing needs repair.")

    run.result({"items": found[:limit], "total": len(found)}, shown())


def grants(run: Invocation) -> None:
    with reading(run.profile) as kernel:
        found = listings.grants(kernel)
    run.result(found, [show_grants(found)])


def trace(run: Invocation, id: str, everything: bool, mermaid: bool) -> None:
    if mermaid and run.json:
        raise invalid("--mermaid", "cannot go with --json")
    with reading(run.profile) as kernel:
        story = story_of(kernel, id)
    if mermaid:
        print(to_sequence(story), end="")
    else:
        run.result(story, show_story(story, everything=everything))


def _more(page: Page[Any]) -> Shown:
    if page.cursor:
        yield text(f"There are more: add --cursor={page.cursor}", "dim")
