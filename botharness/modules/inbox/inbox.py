"""The Bot Inbox: it admits events under the Wake Policy, and answers what is asked about its items."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import starmap

from attrs import evolve

from ...errors import Refused
from ...kernel.erasure import Erasure, listed
from ...kernel.events import BLANK, Kind, SourceEvent, as_message
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.repairs import Repair, RepairKind, Ruling
from ...kernel.retention import IN, Doomed, PrunePlan
from ...machines.admission import COALESCE, HALT, PENDING, QUIET, RETRACT, REVISE, Newer, Revised
from ...tools.inbox import InboxEntry
from ...values import ids
from ...values.cursors import Page, page_size, paged, position
from ...values.items import ActorKind, RevisionKind
from ...values.text import clip
from ...values.wire import dumps
from ..registry.scopes import Scopes
from . import tables
from .admission import NOW, WAITS, Admission
from .chains import Chains
from .inputs import DUE_LANES, MAX_TURN_ITEMS, Inputs, oldest_in
from .policy import DEFAULTS, DIGEST_EVENTS, DIGEST_SECONDS, Arrival, PolicyInForce, Source, Wake
from .refused_work import RefusedWork

_LISTED = oldest_in(*(lane for lane in WAITS if lane != "silent"))
_AWAITING_SLOTS = "SELECT id FROM admissions WHERE lane = 'capacity' ORDER BY id LIMIT ?"


class Inbox(Module):
    """The table of admissions. `dirty` holds each bot and scope for which one may have come due."""

    rows = (Admission,)
    schema = tables.SCHEMA
    migrations = tables.MIGRATIONS
    invariants = tables.INVARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.admissions = self.table(Admission)
        self.inputs = Inputs(self.admissions, self.events)
        self.scopes = kernel[Scopes]
        self.policy = kernel[PolicyInForce]
        self.chains = kernel[Chains]
        self.refused_work = kernel[RefusedWork]

    # Admitting

    def report(
        self,
        event: SourceEvent,
        source: Source,
        *,
        hold: bool = False,
        foldable: bool = False,
        closes: int | None = None,
    ) -> None:
        """Admit an Assignment's event, in one Attention Unit with those of its events that are still unobserved.

        With `hold`, it waits for that Assignment's run to end. `closes` is an ask that it puts an end to.
        """
        bot, sql = event.bot or 0, "SELECT id FROM admissions WHERE unit = ? ORDER BY id DESC LIMIT ?"
        unit = self.admissions.find(sql, (event.session, MAX_TURN_ITEMS))
        older = [*unit, *filter(None, [self.of_event(closes, bot)])]
        if admission := self._admission(bot, event, source, invited=True):
            admission.foldable, admission.held = foldable, hold and admission.due_at == NOW
            for each in older:
                each.fire(COALESCE, Newer(admission.id, closes))
            admission.fire("admit")
            if unit and admission.state == PENDING:
                self.release(event.session or 0)  # So that nothing is seen after what followed it.

    def announce(
        self,
        event: SourceEvent,
        audience: Mapping[int, Source],
        *,
        channel: int | None = None,
        invited: bool = True,
    ) -> None:
        """Admit a message, or news of one, to each of its bots. If not `invited`, only where a Trigger asks for it.

        What would wake a bot with no Human or outside source just behind it counts against the loop limits.
        """
        admitted = (self._admission(bot, event, source, invited=invited) for bot, source in audience.items())
        admissions = [admission for admission in admitted if admission]
        broken = self._charge(event, channel) if any(each.due_at is not None for each in admissions) else None
        for admission in admissions:
            if broken and admission.due_at is not None:
                admission.fire(HALT, broken)
            else:
                admission.fire("admit")

    def revise(
        self, message: SourceEvent, revision: SourceEvent, previous: int | None, bots: list[int], *, mentioned: bool
    ) -> None:
        """Tell the `bots` that are still there. A recall also withdraws it from any other that has yet to see it."""
        for admission in self.born_with(message):
            if admission.bot not in bots and not (admission.fresh and revision.label == RevisionKind.RECALL):
                continue
            source = Source.MENTION if mentioned and admission.source == Source.CHANNEL else Source(admission.source)
            asks = admission.fresh and revision.label == RevisionKind.EDIT
            wake = self._wake(admission.bot, message, source, invited=True, revision=revision) if asks else None
            admission.fire(REVISE, Revised(revision.id, previous, source, wake))

    def hasten(self, admission: Admission) -> None:
        """Have an edited message wake its bot at once. If it would not have woken it before, the loop limits apply."""
        event = self.events[admission.event]
        if admission.state in QUIET and (broken := self._charge(event, event.conversation)):
            admission.fire(HALT, broken)
        else:
            admission.fire("hasten")

    def release(self, session: int) -> None:
        """Make due what was held until an Assignment's run ended."""
        for admission in self.admissions.find("SELECT id FROM admissions WHERE unit = ? AND held", (session,)):
            admission.fire("release")

    def retract(self, bot: int, event: int | None, *, by_orchestrator: bool) -> None:
        """Take an ask, or a notice about one, out of the Inbox, as it needs no more attention."""
        if admission := self.of_event(event, bot):
            admission.fire(RETRACT, by_orchestrator)

    # Queries

    def of_event(self, event: int | None, bot: int) -> Admission | None:
        sql = "SELECT id FROM admissions WHERE event = ? AND bot = ?"
        return self.admissions.get(self.store.value(sql, (event, bot))) if event else None

    def given(self, bot: int, scope: int, item_id: str) -> Admission:
        """The admission of an event of this scope's work. Any other id is unknown to it."""
        admission = self.of_event(ids.number(ids.EVENT, item_id), bot)
        # A finished item still names the scope in which it was dealt with, though the bot's scopes may have changed.
        if admission and self.scopes.of(bot, admission.root) == scope:
            return admission
        message = f"{clip(item_id, 80)!r} is not an item of your Inbox. Use the id of one you were given."
        raise Refused("not-found", message)

    def text(self, admission: Admission) -> str:
        """The item's text now: as recalled, or after the last edit that its bot was told of."""
        latest = self.events.latest_revision(admission.event)
        if latest and (latest.label == RevisionKind.RECALL or self.of_event(latest.id, admission.bot)):
            return latest.text
        return self.events[admission.revision or admission.event].text

    def next_for_slots(self, free_slots: Callable[[], int]) -> list[Admission]:
        """What has waited longest for capacity: one for each free slot that is not already promised."""
        if not self.store.all(_AWAITING_SLOTS, (1,)):
            return []
        spare = free_slots() - self.store.value("SELECT count() FROM admissions WHERE promised")
        return self.admissions.find(_AWAITING_SLOTS, (spare,)) if spare > 0 else []

    def digest_size(self, bot: int, scope: int) -> int:
        """How many events a scope's digest has gathered, counted no further than fills it."""
        sql = "SELECT repeats FROM admissions WHERE bot = ? AND scope = ? AND lane = 'digest' LIMIT ?"
        return sum(repeats for (repeats,) in self.store.all(sql, (bot, scope, DIGEST_EVENTS)))

    def entries(self, bot: int, scope: int, limit: int, cursor: str | None) -> Page[InboxEntry]:
        listing, limit = ("inbox", bot, scope), page_size(limit)
        rows = self.admissions.find(_LISTED, (bot, scope, position(cursor, listing, (0, 0))[1], limit + 1))
        return paged(rows, limit, listing, lambda row: (0, row.id), self._entry)

    def unfinished(self, bot: int, scope: int | None = None) -> list[Admission]:
        """Those of one scope of a bot, or of all."""
        if scope is not None:
            return self.admissions.find(oldest_in(*WAITS), (bot, scope, 0, -1))
        return self.admissions.find(
            f"SELECT id FROM admissions WHERE lane {IN} AND bot = ? ORDER BY +id", (dumps([*WAITS]), bot)
        )

    def in_turns(self) -> set[int]:
        """The admissions whose state says that they are in a turn."""
        return {id for (id,) in self.store.all("SELECT id FROM admissions WHERE state IN ('delivering', 'observed')")}

    def count_lanes(self) -> list[tuple[int, str, int]]:
        """How many unfinished items each bot has in each lane."""
        return self.store.all("SELECT bot, lane, count() FROM admissions WHERE lane IS NOT NULL GROUP BY 1, 2")

    def latest_roots(self, bot: int, scope: int | None, limit: int) -> list[int]:
        sql = "SELECT root FROM admissions WHERE +bot = ?1 AND (?2 IS NULL OR scope = ?2) ORDER BY id DESC LIMIT ?3"
        return [root for (root,) in self.store.all(sql, (bot, scope, limit))]

    def unanswered(self, event: SourceEvent, *, addressed: bool) -> Refused | None:
        """Why no reply to `event` is coming: every bot that it reached gave up, or, if `addressed`, it reached none."""
        reasons = [admission.unanswered() for admission in self.born_with(event)]
        if addressed and not reasons:
            return Refused("ignored", f"{ids.EVENT}{event.id} is in no bot's Inbox, so no reply is coming.")
        return reasons[0] if reasons and all(reasons) else None

    # As a module

    def wake_all(self) -> None:
        sql = f"SELECT bot, scope FROM admissions WHERE lane {IN} ORDER BY +id"
        self.dirty.update(dict.fromkeys(self.store.all(sql, (dumps(DUE_LANES),))))

    def bot_rescoped(self, bot: int) -> None:
        for admission in self.unfinished(bot):
            admission.scope = self.scopes.of(bot, admission.root)
            self.dirty[bot, admission.scope] = None

    def is_due(self) -> bool:
        """A digest that is still gathering does not count."""
        is_timed = (
            "SELECT 1 FROM admissions WHERE lane = 'held' UNION ALL SELECT 1 FROM admissions WHERE lane = 'backoff'"
        )
        return any(starmap(self.inputs.is_due, self.dirty)) or bool(self.store.all(f"{is_timed} LIMIT 1"))

    def repairs(self) -> Iterator[Repair]:
        yield from map(self._repair, self.admissions.find("SELECT id FROM admissions WHERE lane = 'repair'"))
        for chain, halted in self._halted().items():
            text = f"{len(halted)} item(s) were stopped by {halted[0].reason}. Retry to let the work go on."
            yield evolve(self._repair(halted[0]), id=f"{ids.CHAIN}{chain}", kind=RepairKind.LOOP_LIMIT, text=text)

    def decide(self, human: str, repair_id: str, ruling: Ruling) -> bool:
        one, chain = self.admissions.get(ids.number(ids.ADMISSION, repair_id)), ids.number(ids.CHAIN, repair_id)
        admissions = [one] if one else self._halted().get(chain, []) if chain else []
        for admission in admissions:
            admission.fire(ruling)
        return bool(admissions)

    def born_with(self, event: SourceEvent) -> Iterable[Admission]:
        return self.admissions.find("SELECT id FROM admissions WHERE event = ?", (event.id,))

    def plan_prune(self, plan: PrunePlan) -> None:
        plan.keep_events("SELECT event FROM admissions WHERE lane IS NOT NULL AND lane <> 'silent'")

    def prune(self, doomed: Doomed) -> None:
        sql = f"SELECT id FROM admissions WHERE event {IN} AND +lane = 'silent'"
        for silent in self.admissions.find(sql, (doomed.events,)):
            silent.fire("ignore")
        doomed.delete("admissions", "event", doomed.events)

    def plan_forget(self, erasure: Erasure) -> None:
        # An Assignment's ask is shown among the open ones before it enters a turn.
        sql = f"SELECT bot, scope FROM admissions WHERE event {IN} AND (NOT fresh OR session IS NOT NULL)"
        erasure.scopes.update(self.store.all(sql, (listed(erasure.events),)))

    def forget(self, erasure: Erasure) -> None:
        theirs = self.admissions.find(f"SELECT id FROM admissions WHERE event {IN}", (listed(erasure.events),))
        for admission in theirs:
            admission.fire("discard")
        # A turn's error may quote any of its items, and each of them is left a copy.
        errors = {admission.reason for admission in theirs}
        sql = "SELECT id, reason FROM admissions WHERE reason IS NOT NULL"
        for id, reason in self.store.all(sql) if erasure.is_known else ():
            if reason in errors or erasure.is_named_in(reason):
                self.admissions[id].reason = BLANK

    def _wake(
        self, bot: int, event: SourceEvent, source: Source, *, invited: bool, revision: SourceEvent | None = None
    ) -> str | None:
        """A Human's override, else a Trigger's choice, else the default. None leaves the event out of the Inbox."""
        policy, verdict = self.policy, None
        if policy.rules.triggers:
            item = as_message(event, revision) if revision else self.events.item(event)
            verdict = policy.triggered(Arrival(self.bots[bot].name, source, item))
        if verdict is False:
            detail = f"{ids.EVENT}{event.id} was left out of the Inbox of {self.bots[bot].name}"
            self.audit(f"policy {policy.revision}", "inbox_trigger", detail)
        if verdict is False or not (verdict or invited) or self.bots[bot].removed:
            return None
        return policy.overridden(bot, source, event.conversation) or verdict or DEFAULTS[source]

    def _admission(self, bot: int, event: SourceEvent, source: Source, *, invited: bool) -> Admission | None:
        if event.is_blank or (wake := self._wake(bot, event, source, invited=invited)) is None:
            return None
        due_at = NOW if wake == Wake.IMMEDIATE else self.store.now() + DIGEST_SECONDS if wake == Wake.DIGEST else None
        # Another bot's message is the fruit of its work, and the root of this bot's.
        root = event.id if event.kind == Kind.MESSAGE and event.actor_kind == ActorKind.BOT else event.root
        admission = Admission(
            id=self.store.next_id(),
            bot=bot,
            root=root,
            scope=self.scopes.of(bot, root),
            event=event.id,
            session=event.session,
            source=source,
            policy_revision=self.policy.revision,
            due_at=due_at,
            steers=source in (Source.DM, Source.MENTION) and event.actor_kind == ActorKind.HUMAN,
        )
        return self.admissions.insert(admission)

    def _charge(self, event: SourceEvent, channel: int | None) -> str | None:
        # What a machine tells a bot is not counted. The call that fired it was, if an Orchestrator made one.
        is_told = event.kind == Kind.MESSAGE and event.actor_kind == ActorKind.SYSTEM
        counts = event.chain != event.id and event.actor_kind != ActorKind.HUMAN and not is_told
        return self.chains.charge_message(event, channel) if counts else None

    def _halted(self) -> dict[int, list[Admission]]:
        """What the loop limits have stopped, by chain."""
        chains: dict[int, list[Admission]] = {}
        for admission in self.admissions.find("SELECT id FROM admissions WHERE lane = 'halted' ORDER BY id"):
            chains.setdefault(self.events[admission.event].chain, []).append(admission)
        return chains

    def _repair(self, admission: Admission) -> Repair:
        return Repair(
            id=admission.public_id,
            kind=RepairKind.NEEDS_REPAIR,
            bot=self.bots[admission.bot].name,
            event_id=f"{ids.EVENT}{admission.event}",
            root_id=f"{ids.EVENT}{admission.root}",
            text=f"The Orchestrator failed at this item: {admission.reason}",
            session_id=ids.public(ids.SESSION, admission.session),
        )

    def _entry(self, admission: Admission) -> InboxEntry:
        event = self.events[admission.event]
        return InboxEntry(
            id=f"{ids.EVENT}{event.id}",
            kind=event.kind,
            state=admission.attention,
            root_id=f"{ids.EVENT}{admission.root}",
            session_id=ids.public(ids.SESSION, event.session),
            repeat_count=admission.repeats,
            size=len(event.text),
            at=event.at,
        )
