"""What Humans repair among Assignments, and what pruning may take of them."""

from collections.abc import Iterator

from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.repairs import Repair, RepairKind, Ruling
from ...kernel.retention import Doomed, PrunePlan
from ...machines.ask import DISMISS, RETRY, RepairDecision
from ...machines.delivery import REFUSED, UNCERTAIN
from ...values import ids
from .runtime import Assignments


class AssignmentUpkeep(Module):
    """The hooks through which a profile's operator reaches the tables of `Assignments`."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._intents = kernel[Assignments].intents
        self._asks = kernel[Assignments].asks

    def repairs(self) -> Iterator[Repair]:
        """Uncertain intents, and failed answers to asks that are still unsettled."""
        for intent in self._intents.find(
            "SELECT id FROM intents INDEXED BY intents_unfinished WHERE unfinished AND state = 'uncertain'"
            " UNION ALL SELECT failure FROM asks WHERE unsettled AND failure IS NOT NULL"
        ):
            yield Repair(
                id=intent.public_id,
                kind=RepairKind.UNCERTAIN if intent.state == UNCERTAIN else RepairKind.DELIVERY_FAILED,
                bot=self.bots[intent.bot].name,
                event_id=f"{ids.EVENT}{intent.request}",
                root_id=f"{ids.EVENT}{intent.root}",
                text=intent.failure_reason() or "",
                session_id=f"{ids.SESSION}{intent.session}",
                ask_id=ids.public(ids.EVENT, intent.answer_to),
            )

    def decide(self, human: str, repair_id: str, ruling: Ruling) -> bool:
        if (intent := self._intents.get(ids.number(ids.INTENT, repair_id))) is None:
            return False
        if intent.state == REFUSED and (ask := self._asks.get(intent.answer_to)):
            ask.fire(RETRY if ruling == "retry" else DISMISS, RepairDecision(intent, human))
        else:
            intent.fire(ruling)
        return True

    def plan_prune(self, plan: PrunePlan) -> None:
        for chain, session in plan.rows(
            "SELECT DISTINCT chain, i.session FROM intents i JOIN events e ON e.id = request"
        ):
            plan.needs[chain].append(session)
        for session, chain in plan.rows(
            "SELECT DISTINCT s.id, chain FROM assignments s JOIN events e"
            " ON e.id IN (s.request, s.root, report, (SELECT request FROM intents WHERE intents.id = run))"
        ):
            plan.tie(session, chain)
        # A kept Session keeps its last notice and its last conclusion, which account for the state that it is in.
        for session, chain, _ in plan.rows(
            "SELECT session, chain, max(id) FROM events WHERE kind IN ('notice', 'ask')"
            " OR kind = 'report' AND label IN ('completed', 'failed') GROUP BY session, kind = 'notice'"
        ):
            if session in plan.sessions:
                plan.tie(session, chain)
        for asked, answered in plan.rows(
            "SELECT ask.chain, answer.chain FROM intents JOIN events AS ask ON ask.id = answer_to"
            " JOIN events AS answer ON answer.id = request WHERE ask.chain <> answer.chain"
        ):
            plan.tie(asked, answered)
        plan.keep_events(
            "SELECT id FROM asks WHERE unsettled UNION ALL SELECT request FROM intents WHERE unfinished"
            " UNION ALL SELECT request FROM calls JOIN intents ON intents.id = intent"
            " UNION ALL SELECT i.request FROM intents i JOIN assignments a ON a.id = session"
            " WHERE i.state = 'stranded' AND a.state <> 'stopped'"
        )
        wanted = "SELECT id FROM assignments WHERE active OR held_key IS NOT NULL OR updated_at >= ?"
        plan.wanted.update(id for (id,) in plan.rows(wanted, plan.cutoff))
        plan.idle.update(id for (id,) in plan.rows("SELECT id FROM assignments WHERE state <> 'stopped'"))

    def prune(self, doomed: Doomed) -> None:
        doomed.delete("intents", "id", doomed.subjects("delivery"))
        doomed.delete("asks", "id", doomed.events)
        doomed.delete("assignments", "id", doomed.sessions)
