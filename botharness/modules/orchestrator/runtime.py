"""The Bot Runtime's commands: each turns a wake or an engine event into a trigger."""

from collections.abc import Iterable

from ...engines.protocol import Delivery, EngineEvent, Outcome, RunEnded, StepStarted, TurnEnded, TurnStarted
from ...machines.orchestrator import IDLE, RETIRED
from ...store.caches import RememberedValue
from ...store.rows import Table
from ...store.store import Store
from ...values import ids
from ...values.text import clip, well_formed
from ..inbox.inbox import Inbox
from ..registry import Registry
from .orchestrator import Moment, Orchestrator

_ENDINGS = {Outcome.COMPLETED: "finish", Outcome.ERROR: "fail", Outcome.INTERRUPTED: "crash"}
_AT_REST = (IDLE, RETIRED)


class Orchestrators:
    def __init__(self, store: Store, registry: Registry, inbox: Inbox) -> None:
        self.rows = Table(store, "orchestrators", Orchestrator, runtime=self)
        self.registry = registry
        self.inbox = inbox
        self.halted = False
        self._store = store
        self._busy = RememberedValue(store, self._read_busy)
        """The bots that have a turn open. An index for them would cost every turn two more pages."""
        self.rows.listings.append(self._busy.cache)

    def add(self, bot: int) -> None:
        self.rows.new(bot, bot=bot, root=None).save()

    def feed(self, bot: int, event: EngineEvent) -> None:
        if isinstance(event, TurnStarted):
            self.rows[bot].fire("start_turn", Moment(event.delivery_ids[-1]))
        elif isinstance(event, TurnEnded):
            reason = event.text and well_formed(clip(event.text, 500))
            self.rows[bot].fire(_ENDINGS[event.outcome], Moment(event.turn_id, reason, event.code))
        elif isinstance(event, RunEnded):
            self.rows[bot].fire("crash", Moment(event.delivery_id))
        elif isinstance(event, StepStarted):
            self.rows[bot].fire("start_step", Moment(event.delivery_ids[-1]))

    def boundary(self, bot: int, turn_id: str) -> Delivery | None:
        moment = Moment(turn_id)
        self.rows[bot].fire("end_step", moment)
        return moment.delivery

    def refused(self, bot: int, turn_id: str, reason: str) -> None:
        self.rows[bot].fire("fail", Moment(turn_id, reason))

    def converge(self, bot: int, turn_id: str) -> None:
        self.rows[bot].fire("converge", Moment(turn_id))
        self.inbox.stirred[bot] = None

    def reconcile(self, bot: int, turn_ids: Iterable[str]) -> None:
        """The Session is at rest. Whatever the engine accepted is history; a recovery turn brings the items back."""
        for turn_id in turn_ids:
            self.rows[bot].fire("crash", Moment(turn_id))
            self.converge(bot, turn_id)

    def unfinished(self) -> dict[str, tuple[str, ...]]:
        """Each Orchestrator Session that has a turn open, with that turn's id."""
        return {f"{ids.SESSION}{row.session}": (row.turn_id,) for row in self.rows.each(sorted(self._busy.get()))}

    def is_busy(self) -> bool:
        return bool(self._busy.get())

    def note_phase(self, orchestrator: Orchestrator) -> None:
        if (busy := self._busy.if_known()) is not None:
            if orchestrator.state in _AT_REST:
                busy.discard(orchestrator.id)
            else:
                busy.add(orchestrator.id)

    def dispatch(self) -> None:
        """Wake the stirred bots. This runs last in a transaction, so events that share a commit share a turn."""
        stirred, self.inbox.stirred = self.inbox.stirred, {}
        for bot in stirred:
            if orchestrator := self.rows.get(bot):
                orchestrator.fire("wake")

    def _read_busy(self) -> set[int]:
        return {id for (id,) in self._store.all("SELECT id FROM orchestrators WHERE state NOT IN (?, ?)", _AT_REST)}
