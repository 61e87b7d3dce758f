"""Talk: who hears a message, what it counts as, and the limits that end a loop."""

from typing import Any

from attrs import define, field

from ....modules.inbox.policy import Arrival, Source
from ..jobs import AppliedJob
from ..snapshots import DatabaseState
from ..steps import require
from ..world import Oracle, World
from .views import detail_of, item_of

HOPS, MESSAGES, REQUESTS = 8, 64, 200
CHANNEL_MESSAGES, CHANNEL_SECONDS, COOLDOWN_SECONDS = 30, 60.0, 120.0

_HEARD = "A message is stored once, and reaches each bot that is there to hear it but its author."


def source_of(db: DatabaseState, bot: int, event: Any) -> str:
    """What an event counts as for a bot."""
    if event.kind == "revision":
        return str((db.admission(bot, f"e{event.id}") or db.admission(bot, f"e{event.about}")).source)
    if event.kind != "message":
        return "progress" if event.label == "progress" else "notice" if event.kind == "undelivered" else str(event.kind)
    place, detail = db.conversations[event.conversation].kind, detail_of(event)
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
    if (verdict := _triggered(world, db, bot, source, event, edit)) is False:
        return None
    wake = verdict or {"progress": "digest", "channel": "none"}.get(source, "immediate")
    chosen = {row.conversation: row.wake for row in db.wake_overrides if (row.bot, row.source) == (bot, source)}
    return None if db.bots[bot].removed else str(chosen.get(event.conversation) or chosen.get(0) or wake)


def _triggered(world: World, db: DatabaseState, bot: int, source: str, event: Any, edit: Any = None) -> object:
    for trigger in world.policy.triggers:
        verdict = trigger(Arrival(db.bots[bot].name, Source(source), item_of(db, event, revision=edit)))
        if verdict or (verdict is False and source in ("dm", "mention", "channel", "system")):
            return verdict
    return None


@define
class ExpectedChain:
    """What a chain has used of its budgets."""

    messages: int = 0
    requests: int = 0
    forgiven_hops: int = 0


@define
class TalkOracle(Oracle):
    """The oracle of audiences and loop limits."""

    chains: dict[int, ExpectedChain] = field(factory=dict, repr=False)
    rates: dict[int, tuple[int, float]] = field(factory=dict)
    halted: set[int] = field(factory=set, repr=False)
    """The events of the latest job that a limit must stop."""

    def see(self, applied: AppliedJob, world: World) -> None:
        job, db = applied.job, applied.after
        self.halted = set()
        if job.work == "store.all":
            sql, (id, *values) = job.args
            if "channel_rates" in sql:
                self.rates[id] = CHANNEL_MESSAGES - 1, values[0]
            else:
                chain = self.chain(id)
                chain.requests, chain.messages = map(max, (chain.requests, chain.messages), values)
        elif applied.action in world.kernel.own.tools and not applied.before.session(job.session_id or ""):
            for _, row in applied.changed("chains"):
                self.chain(row.id).requests += 1
        for event in applied.events:
            admissions = [row for row in applied.added("admissions") if row.event == event.id]
            if event.kind == "request" and event.actor_kind == "bot":
                chain = self.chain(event.chain)
                chain.requests += 1
                require(chain.requests <= REQUESTS, 12, f"e{event.id} is over its chain's budget of requests.")
            elif event.kind == "message":
                self._judge_audience(applied, world, event, admissions)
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
        chain = self.chain(event.chain)
        chain.messages += 1
        broken = event.hops - chain.forgiven_hops > HOPS or chain.messages > MESSAGES
        if not broken and event.kind == "message" and detail_of(event).get("channel"):
            count, until = self.rates.get(event.conversation, (0, now))
            count, until = (count, until) if until > now else (0, now + CHANNEL_SECONDS)
            self.rates[event.conversation] = count + 1, now + COOLDOWN_SECONDS if count == CHANNEL_MESSAGES else until
            broken = count >= CHANNEL_MESSAGES
        self.halted |= {event.id} if broken else set()
        return bool(broken)

    def renew(self, event: Any) -> None:
        self.chains[event.chain] = ExpectedChain(forgiven_hops=max(self.chain(event.chain).forgiven_hops, event.hops))
        self.rates.pop(event.conversation, None)

    def chain(self, id: int) -> ExpectedChain:
        return self.chains.setdefault(id, ExpectedChain())

    def _judge_audience(self, applied: AppliedJob, world: World, event: Any, admissions: list[Any]) -> None:
        db = applied.after
        place = db.conversations[event.conversation]
        own = event.actor_kind == "bot" and "message_id" not in (event.detail or "")
        members = {row.bot for row in db.bot_members if row.conversation == place.id}
        if own:
            require(event.bot in members or place.kind == "system", _HEARD, f"e{event.id} is from a non-member.")
        if place.kind == "system":
            if applied.job.work != "posts.emit":
                return  # Only an application's own code knows whom its machine tells.
            named = applied.job.args[1]
            asked = (row.id for row in db.bots.values() if _triggered(world, db, row.id, "system", event))
            members = {db.bot(name).id for name in named} if named else set(asked)
        wanted = {bot for bot in members if not (own and bot == event.bot) and wake_of(world, db, bot, event)}
        heard = {row.bot for row in admissions}
        require(heard == wanted, _HEARD, f"e{event.id} reached {sorted(heard)}, not {sorted(wanted)}.")
