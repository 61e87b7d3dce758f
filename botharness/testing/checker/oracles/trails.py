"""The journal and the audit trail: each has a true line for all that it is about, and no other."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..jobs import AppliedJob
from ..steps import Violation, require
from ..world import Oracle, World

_JOURNAL = "The journal has a line for each Source Event and each transition, under its bot and its root."
_AUDIT = "The audit trail has a line for each refusal, and for each change to grants, settings and repairs."

_OF_INTENTS = (
    "create",
    "reuse",
    "next_turn",
    "next_step",
    "context_update",
    "accept",
    "undo_wake",
    "answer",
    "fail",
    "doubt",
)
"""The triggers of an Assignment or an ask that a request brings about, and that belong to the request's work."""
_AUDITED = {
    "kernel.configure": "configure",
    "kernel.remove_bot": "remove_bot",
    "orchestrators.abort_turn": "abort_turn",
    "orchestrators.renew_orchestrator": "renew_orchestrator",
    "assignments.stop_assignment": "stop_assignment",
    "policy_in_force.set_wake": "set_wake",
    "channels.add": "add_to_channel",
    "channels.leave": "leave_channel",
    "channels.set_mode": "set_channel_mode",
    "grants.revoke": "revoke_workspace",
    "accounts.revoke": "revoke_service",
}


class TrailsOracle(Oracle):
    """The oracle of the journal and the audit trail."""

    def see(self, applied: AppliedJob, world: World) -> None:
        if applied.changes and applied.job.work != "pruning.remove":
            _judge_journal(applied, world)
        if applied.job.awaited or "audit" in applied.changes:
            lines = [
                line for line in applied.added("audit") if line.action != "inbox_trigger" and line.actor != "timer"
            ]
            got, wanted = Counter((line.actor, line.action, line.code) for line in lines), Counter(_audited(applied))
            if got != wanted:
                raise Violation(
                    _AUDIT, f"After {applied.action} it has {list(got.elements())}, not {list(wanted.elements())}."
                )


def _judge_journal(applied: AppliedJob, world: World) -> None:
    lines, tables, now = applied.added("journal"), world.kernel.tables, world.state.now
    facts = [(now, "event", e.id, e.kind, None, e.label, e.bot, e.root) for e in applied.events]
    require([line[1:] for line in lines if line.machine == "event"] == facts, _JOURNAL, "An event's line is wrong.")
    states: dict[tuple[str, int], str] = {}
    for line in (line for line in lines if line.machine != "event"):
        row_type = tables[line.machine].row_type
        old, new = (db.tables[row_type.table_name].get(line.subject) for db in (applied.before, applied.after))
        source = states.get((line.machine, line.subject), old.state if old else row_type.lifecycle.initial)
        states[line.machine, line.subject] = line.dest
        if (
            not new
            or (line.at, line.source, line.bot) != (now, source, new.bot)
            or line.root not in _roots(applied, line, old, new)
        ):
            raise Violation(_JOURNAL, f"This line is wrong: {line}.")
        require(
            line.machine != "liveness" or new.updated_at == now, _JOURNAL, "An Assignment moved, and is not updated."
        )
    for machine, table in tables.items():
        for old, new in applied.changed(table.name):
            if states.get((machine, new.id), old.state if old else table.row_type.lifecycle.initial) != new.state:
                raise Violation(
                    _JOURNAL, f"{table.row_type.prefix}{new.id} is {new.state}, and its lines do not lead there."
                )
    for event in applied.events:
        if event.kind in ("request", "report", "ask"):
            require(("liveness", event.session) in states, _JOURNAL, f"e{event.id} left no line of its Assignment's.")


def _roots(applied: AppliedJob, line: Any, old: Any, new: Any) -> list[int | None]:
    if (
        line.machine == "orchestrator"
        and line.source in ("idle", "queued")
        and line.trigger != "wake"
        and line.dest != "starting"
    ):
        return [None]
    if line.machine not in ("liveness", "ask"):
        return [(old or new).root, new.root]
    roots = [row.root for _, row in applied.changed("intents") if row.session == getattr(new, "session", new.id)]
    return roots if line.trigger in _OF_INTENTS else [(old or new).root, new.root, *roots * (line.trigger == "retry")]


def _audited(applied: AppliedJob) -> Iterator[tuple[str | None, str, str | None]]:
    """The actor, action and code of each line that a job owes."""
    job, before, after = applied.job, applied.before, applied.after
    if applied.code:
        if applied.call or job.actor:
            yield job.actor or job.session_id, applied.action.rpartition(".")[2], applied.code
        return
    actions = [_AUDITED[job.work]] if job.work in _AUDITED else []
    actions += ["grant_workspace"] * len(applied.added("grants")) + ["grant_service"] * len(
        applied.added("service_grants")
    )
    actions += ["attach_memory"] * len(applied.added("memories")) + ["detach_memory"] * (
        len(before.memories) - len(after.memories)
    )
    match job.work:
        case "kernel.remove_bot":
            actions += ["revoke_workspace"] * len(applied.changed("grants"))
            actions += ["revoke_service"] * len(applied.changed("service_grants"))
        case "kernel.set_scope" if "bots" in applied.changes:
            actions += ["set_scope"]
        case "kernel.decide":
            actions += [f"{job.args[2]}_repair"]
        case "kernel.resume" if before.setting("paused"):
            actions += ["configure"]
        case "kernel.update_bot" if "bots" in applied.changes:
            actions += ["renew_orchestrator"]
        case "kernel.add_bot" if applied.changed("bots") and not applied.added("bots"):
            yield "application", "add_bot", None
        case "accounts.set_allowed" if "allowed" in applied.changes:
            actions += ["allow" if job.args[-1] else "disallow"]
        case "channels.set_wake_policy" if "wake_overrides" in applied.changes:
            actions += ["set_wake_policy"]
    yield from ((job.actor, action, None) for action in actions)
