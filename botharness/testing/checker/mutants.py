"""Proof that the checks bite: faults to put into the real kernel, each of which some invariant must catch."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any
from unittest.mock import patch

from attrs import evolve, frozen

from ...engines.protocol import Finding
from ...host.driver import Reconciler
from ...kernel.ledger import Ledger
from ...kernel.retention import PrunePlan
from ...machines.admission import DIGEST, PENDING
from ...machines.ask import ACCEPT
from ...modules.assignments.ask import AskRow
from ...modules.assignments.assignment import Assignment
from ...modules.assignments.directory import Directory
from ...modules.assignments.intent import Intent
from ...modules.assignments.runtime import Assignments
from ...modules.inbox.chains import Chains
from ...modules.inbox.inbox import Inbox
from ...modules.inbox.policy import PolicyInForce
from ...modules.messaging.accounts import Accounts
from ...modules.messaging.outbox_intent import OutboxIntent
from ...modules.orchestrator.orchestrator import Orchestrator
from ...modules.registry.cross_posts import CrossPosts
from ...modules.registry.grants import Grants
from ...modules.registry.memories import Memories
from ...modules.registry.scopes import Scopes
from ...store.batches import Batcher, Job
from ...store.store import Store
from ...values import ids
from .coverage import models


@frozen
class Mutant:
    """One fault. `wrap` is given the real method of `owner`, and returns the faulty one."""

    name: str
    owner: type
    method: str
    wrap: Callable[[Any], Any]

    def applied(self) -> AbstractContextManager[object]:
        """Every kernel of this process has the fault until the block ends."""
        real = getattr(self.owner, self.method)
        return patch.object(self.owner, self.method, wraps(real)(self.wrap(real)))


def mutants() -> list[Mutant]:
    return [*_from_tables(), *SEEDED]


def _from_tables() -> Iterator[Mutant]:
    for machine, owner in models().items():
        for guard in machine.guards:
            yield Mutant(f"{machine.name}.{guard} is always true", owner, guard, _returning(True))
            yield Mutant(f"{machine.name}.{guard} is always false", owner, guard, _returning(False))
        for action in machine.actions:
            yield Mutant(f"{machine.name}.{action} is dropped", owner, action, _returning(None))


def _returning(value: object) -> Callable[[Any], Any]:
    return lambda _real: lambda *_args, **_options: value


def _settling_at_once(real: Any) -> Any:
    def note_response(ask: AskRow, intent: Intent) -> None:
        real(ask, intent)
        ask.fire(ACCEPT, intent)

    return note_response


def _skipping_the_limit(*triggers: str) -> Callable[[Any], Any]:
    def wrap(real: Any) -> Any:
        def fire(row: Assignment, trigger: str, payload: object = None) -> None:
            with patch.object(Assignment, "has_free_slot", return_value=True) if trigger in triggers else nullcontext():
                real(row, trigger, payload)

        return fire

    return wrap


def _recovering_in_silence(real: Any) -> Any:
    def reconcile(*args: Any) -> None:
        with patch.object(Assignment, "notify_cut_short"):
            real(*args)

    return reconcile


def _reading_without_observing(real: Any) -> Any:
    def read(row: Orchestrator, admission: Any) -> None:
        if not (admission.session and admission.state in (PENDING, DIGEST)):
            real(row, admission)

    return read


def _ignoring_the_channel(real: Any) -> Any:
    return lambda policy, bot, source, conversation: (
        real(policy, bot, source, 0) or real(policy, bot, source, conversation)
    )


def _trusting_the_provider(*, replies: bool) -> Callable[[Any], Any]:
    def wrap(real: Any) -> Any:
        def is_authorized(row: OutboxIntent) -> bool:
            account = row.module.accounts[row.account]
            able = evolve(account, replies=True) if replies else evolve(account, sends=True)
            with patch.object(Accounts, "__getitem__", return_value=able):
                return bool(real(row))

        return is_authorized

    return wrap


def _keeping_the_count(real: Any) -> Any:
    def wake_again(intent: Intent) -> None:
        sends = intent.sends
        real(intent)
        intent.sends = sends

    return wake_again


def _taking_any_ask(real: Any) -> Any:
    def ask_of(module: Assignments, assignment: Assignment, ask_id: str) -> Any:
        return module.asks.get(ids.number(ids.EVENT, ask_id)) or real(module, assignment, ask_id)

    return ask_of


def _acknowledging_at_once(real: Any) -> Any:
    def apply(batcher: Batcher, job: Job) -> None:
        real(batcher, job)
        job.resolve(job.outcome)

    return apply


def _taking_doubt_for_absence(real: Any) -> Any:
    async def lookup(*args: Any) -> Any:
        return Finding.ABSENT if (finding := await real(*args)) == Finding.UNKNOWN else finding

    return lookup


def _missing_earlier_jobs(real: Any) -> Any:
    def query(store: Store, sql: str, args: Any = ()) -> Any:
        is_stale = sql.startswith("SELECT") and not any(buffer.fresh for buffer in store.buffers.values())
        return store.execute(sql, args).fetchall() if is_stale else real(store, sql, args)

    return query


def _in_any_scope(real: Any) -> Any:
    return lambda module, bot, _scope, *args: real(module, bot, None, *args)


def _giving_any_item(real: Any) -> Any:
    def given(inbox: Inbox, bot: int, scope: int, item_id: str) -> Any:
        return inbox.of_event(ids.number(ids.EVENT, item_id), bot) or real(inbox, bot, scope, item_id)

    return given


def _finding_any_key(column: str) -> Callable[[Any], Any]:
    def wrap(real: Any) -> Any:
        def query(store: Store, sql: str, args: Any = ()) -> Any:
            return real(store, sql.replace(f"{column} = ?", "? IS NOT NULL") if "held_key = ?" in sql else sql, args)

        return query

    return wrap


SEEDED = (
    Mutant("the ask is cleared when its answer is scheduled", AskRow, "note_response", _settling_at_once),
    Mutant("an idle wake skips the limit", Assignment, "fire", _skipping_the_limit("next_turn", "next_step")),
    Mutant("a key reuse skips the limit", Assignment, "fire", _skipping_the_limit("reuse")),
    Mutant("a crash yields no notice", Assignments, "reconcile", _recovering_in_silence),
    Mutant("a report already read causes a turn", Orchestrator, "read", _reading_without_observing),
    Mutant("a wake is lost as a turn ends", Orchestrator, "look_again", _returning(None)),
    Mutant("an answer settles another Session's ask", Assignments, "ask_of", _taking_any_ask),
    Mutant("a caller is told before the commit", Batcher, "_apply", _acknowledging_at_once),
    Mutant("a delivery in doubt counts as refused", Reconciler, "_lookup", _taking_doubt_for_absence),
    Mutant("a query misses what an earlier job wrote", Store, "all", _missing_earlier_jobs),
    Mutant("a scope may name another's item", Inbox, "given", _giving_any_item),
    Mutant("a scope may name another's Assignment", Assignments, "owned", _in_any_scope),
    Mutant("a scope lists another's Assignments", Directory, "page", _in_any_scope),
    Mutant("a scope may answer any ask", CrossPosts, "passed_on", _returning(True)),
    Mutant("a scope may answer no ask that was passed on", CrossPosts, "passed_on", _returning(False)),
    Mutant("a scope may read any conversation", Scopes, "may_read", _returning(True)),
    Mutant("a scope may write in any conversation", Scopes, "may_write", _returning(True)),
    Mutant("a scope reads all of a DM between bots", Scopes, "thread", _returning(None)),
    Mutant("a cross-post is not shown", CrossPosts, "add", _returning(None)),
    Mutant("every scope has the same Memory folder", Memories, "folder_name", _returning("all")),
    Mutant("a change of scope shows each the others' calls", Ledger, "narrow", _returning(None)),
    Mutant("a key reuses another bot's Session", Store, "all", _finding_any_key("bot")),
    Mutant("a key reuses another scope's Session", Store, "all", _finding_any_key("scope")),
    Mutant("pruning keeps nothing for open work", PrunePlan, "keep", _returning(None)),
    Mutant("talk between bots has no limit", Chains, "charge_message", _returning(None)),
    Mutant("a chain's requests have no budget", Chains, "charge_request", _returning(None)),
    Mutant("a Channel has no rate limit", Chains, "_is_cooling", _returning(False)),
    Mutant("a Human's retry gives no new sends", Intent, "wake_again", _keeping_the_count),
    Mutant("a removed bot keeps its Workspace Grants", Grants, "in_force", _returning(())),
    Mutant("a removed bot keeps its account", Accounts, "bot_removed", _returning(None)),
    Mutant("a Memory stays attached", Memories, "detach", _returning(None)),
    Mutant("a Service Grant outlives its revocation", Accounts, "revoke", _returning(None)),
    Mutant("a whole Wake Policy is not stored", PolicyInForce, "set_all", _returning(True)),
    Mutant("a source's override beats a Channel's", PolicyInForce, "overridden", _ignoring_the_channel),
    Mutant("a reply needs no capability", OutboxIntent, "is_authorized", _trusting_the_provider(replies=True)),
    Mutant("a first message needs no capability", OutboxIntent, "is_authorized", _trusting_the_provider(replies=False)),
)
"""Faults that no single guard or action stands for. The first six are of kinds that agent runtimes have shipped."""
