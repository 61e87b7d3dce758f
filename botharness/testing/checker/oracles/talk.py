"""Talk: who hears a message, what it counts as, and the limits that end a loop."""

import json
from typing import Any

from attrs import define, field

from ....kernel.events import as_item, as_message
from ....modules.inbox.policy import Arrival, Source
from ....providers.protocol import InboundMessage
from ..snapshots import DatabaseState
from ..steps import require
from ..world import AppliedJob, Oracle, World

HOPS, MESSAGES, REQUESTS = 8, 64, 200
CHANNEL_MESSAGES, CHANNEL_SECONDS, COOLDOWN_SECONDS = 30, 60.0, 120.0

_HEARD = "A message is stored once, and reaches each bot that is there to hear it but its author."


def source_of(db: DatabaseState, bot: int, event: Any) -> str:
    """What an event counts as for a bot."""
    if event.kind == "revision":
        return str((db.admission(bot, f"e{event.id}") or db.admission(bot, f"e{event.about}")).source)
    if event.kind != "message":
        return "progress" if event.label == "progress" else "notice" if event.kind == "undelivered" else str(event.kind)
    place, detail = db.conversations[event.conversation].kind, json.loads(event.detail or "{}")
    if place == "system" or not detail.get("channel"):
        return "system" if place == "system" else "dm"
    name, parent = db.bots[bot].name, db.events.get(event.reply_to)
    answers_it = place == "channel" and parent and (parent.actor_kind, parent.actor_id) == ("bot", name)
    return "mention" if answers_it or name in detail.get("mentions", ()) else "channel"


def wake_of(
    world: World, db: DatabaseState, bot: int, event: Any, source: str | None = None, edit: Any = None
) -> str | None:
    """A Human's choice, else an Inbox Trigger's, else the default. None if the event is left out of the Inbox."""
    source = source or source_of(db, bot, event)
    wake = {"progress": "digest", "channel": "none"}.get(source, "immediate")
    for trigger in world.policy.triggers:
        events = world.kernel.events
        item = as_message(events[event.id], events[edit.id]) if edit else as_item(events[event.id])
        verdict = trigger(Arrival(db.bots[bot].name, Source(source), item))
        if verdict is False and source in ("dm", "mention", "channel", "system"):
            return None
        if verdict:
            wake = verdict
            break
    chosen = {row.conversation: row.wake for row in db.wake_overrides if (row.bot, row.source) == (bot, source)}
    return None if db.bots[bot].removed else str(chosen.get(event.conversation) or chosen.get(0) or wake)


@define
class Chain:
    messages: int = 0
    requests: int = 0
    forgiven_hops: int = 0


@define
class TalkOracle(Oracle):
    chains: dict[int, Chain] = field(factory=dict, repr=False)
    rates: dict[int, tuple[int, float]] = field(factory=dict)
    halted: set[int] = field(factory=set, repr=False)
    """The events of the latest job that a limit must stop."""

    def see(self, applied: AppliedJob, world: World) -> None:
        job, db = applied.job, applied.after
        self.halted = set()
        if job.work == "store.all":
            chain = self._chain(job.args[1][0])
            if "requests" in job.args[0]:
                chain.requests = REQUESTS - 1
            else:
                chain.messages = MESSAGES - 1
        elif job.work == "ingress.ingest" and isinstance(message := job.args[1], InboundMessage):
            self._judge_ingest(applied, message)
        if applied.call and applied.call.name in world.kernel.own.tools:
            for _, row in applied.changed("chains"):
                self._chain(row.id).requests += 1
        if applied.code == "chain-budget":
            require(any(c.requests >= REQUESTS for c in self.chains.values()), 12, "No chain has spent its budget.")
        for event in applied.events:
            admissions = [row for row in applied.added("admissions") if row.event == event.id]
            if event.kind == "request" and event.actor_kind == "bot":
                chain = self._chain(event.chain)
                chain.requests += 1
                require(chain.requests <= REQUESTS, 12, f"e{event.id} is over its chain's budget of requests.")
            elif event.kind == "message":
                self._judge_audience(world, db, event, admissions)
            waking = any(wake_of(world, db, row.bot, event) != "none" for row in admissions)
            if waking and not event.session:
                self.charge(db, event, world.state.now)

    def charge(self, db: DatabaseState, event: Any, now: float) -> bool:
        """Count an event that wakes a bot, if no Human is just behind it, and say whether a limit must stop it."""
        if (
            event.actor_kind == "human"
            or event.chain == event.id
            or (event.kind, event.actor_kind) == ("message", "system")
        ):
            return False
        chain = self._chain(event.chain)
        chain.messages += 1
        broken = event.hops - chain.forgiven_hops > HOPS or chain.messages > MESSAGES
        if not broken and event.kind == "message" and json.loads(event.detail or "{}").get("channel"):
            count, until = self.rates.get(event.conversation, (0, now))
            count, until = (count, until) if until > now else (0, now + CHANNEL_SECONDS)
            self.rates[event.conversation] = count + 1, now + COOLDOWN_SECONDS if count == CHANNEL_MESSAGES else until
            broken = count >= CHANNEL_MESSAGES
        self.halted |= {event.id} if broken else set()
        return bool(broken)

    def renew(self, event: Any) -> None:
        self.chains[event.chain] = Chain(forgiven_hops=max(self._chain(event.chain).forgiven_hops, event.hops))
        self.rates.pop(event.conversation, None)

    def _chain(self, id: int) -> Chain:
        return self.chains.setdefault(id, Chain())

    def _judge_ingest(self, applied: AppliedJob, message: InboundMessage) -> None:
        db = applied.before
        account = max(db.accounts)
        chats = {id for id, row in db.conversations.items() if (row.scope, row.name) == (account, message.chat_id)}
        known = any(
            event.conversation in chats and json.loads(event.detail or "{}").get("message_id") == message.message_id
            for event in db.events.values()
        )
        allowed = any((row.account, row.id) == (account, message.chat_id) for row in db.allowed)
        stored = sum(event.kind == "message" for event in applied.events)
        require(applied.code or stored == (allowed and not known), _HEARD, f"It was stored {stored} times.")

    def _judge_audience(self, world: World, db: DatabaseState, event: Any, admissions: list[Any]) -> None:
        place = db.conversations[event.conversation]
        own = event.actor_kind == "bot" and "message_id" not in (event.detail or "")
        members = {row.bot for row in db.bot_members if row.conversation == place.id}
        if own:
            require(event.bot in members or place.kind == "system", _HEARD, f"e{event.id} is from a non-member.")
            cause = db.events[event.cause]
            require(event.chain == cause.chain, 12, f"e{event.id} has left its chain.")
            require(event.hops > cause.hops or not admissions, 12, f"e{event.id} reached a bot, and counts no hop.")
        if place.kind != "system":
            wanted = {bot for bot in members if not (own and bot == event.bot) and wake_of(world, db, bot, event)}
            heard = {row.bot for row in admissions}
            require(heard == wanted, _HEARD, f"e{event.id} reached {sorted(heard)}, not {sorted(wanted)}.")
