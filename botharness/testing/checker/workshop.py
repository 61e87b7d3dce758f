"""A small application, on which the check runs the code that only applications use: own machines, tools and policy."""

from typing import Literal

from attrs import define, frozen

from ...engines.protocol import Role
from ...kernel.calls import ToolCaller, handles
from ...kernel.module import Invariant, Module
from ...kernel.rows import Row
from ...machines import STAY, Edge, Lifecycle, Refusal, Trigger
from ...modules.inbox.policy import Arrival, Policy, Wake
from ...tools import ModuleTool
from .commits import PlantedFault
from .model import Model

EXTEND = Trigger[int]("extend")
ENDED = ("returned", "lost")

# fmt: off
LOAN = Lifecycle(
    "loan", states=("new", "lent", *ENDED), initial="new", final=ENDED, timers=("remind", "lose"),
    rules=[
        Edge("lend",      "new",  "lent",     when="is_on_shelf", then="take"),
        Edge("remind",    "lent", STAY,       then="remind_again"),
        Edge(EXTEND,      "lent", STAY,       then="lend_longer"),
        Edge("give_back", "lent", "returned", then="put_back"),
        Edge("lose",      "lent", "lost",     then="write_off"),
        Refusal(("lend", "remind", EXTEND, "give_back", "lose"), ("new", "lent", *ENDED), "not-lent"),
    ],
)
# fmt: on


@define
class Loan(Row):
    """The loan of a ladder. Its first reminder puts off its end, and its third fails."""

    lifecycle = LOAN
    prunable = True
    due_at: float = 0.0
    reminders: int = 0
    returned_by: int = 0

    def is_on_shelf(self) -> bool:
        return bool(self.store.value("SELECT ladders FROM app_shelf"))

    def take(self) -> None:
        self.store.all("UPDATE app_shelf SET ladders = ladders - 1")
        self.set_timer("remind", 10)
        self.lend_longer(1)

    def remind_again(self) -> None:
        self.reminders += 1
        self.tell("Bring the ladder back.")
        self.set_timer("remind", 10)
        if self.reminders == 1:
            self.lend_longer(2)
        elif self.reminders == 3:
            raise PlantedFault

    def lend_longer(self, periods: int) -> None:
        self.due_at = self.store.now() + 15 * periods
        self.set_timer("lose", 15 * periods)

    def put_back(self) -> None:
        self.store.all("UPDATE app_shelf SET ladders = ladders + 1")

    def write_off(self) -> None:
        self.due_at -= self.store.now()


@frozen
class Borrow(ModuleTool[str]):
    """Borrow a ladder, and get the loan's id."""


@frozen
class GiveBack(ModuleTool[None]):
    """Give a ladder back."""

    loan_id: str


class Workshop(Module):
    """A shelf of two ladders, and their loans."""

    rows = (Loan,)
    schema = "CREATE TABLE app_shelf (ladders INTEGER NOT NULL) STRICT; INSERT INTO app_shelf VALUES (2);"
    invariants = (
        Invariant(
            "ladders are on the shelf, which is too many or too few",
            "SELECT ladders FROM app_shelf WHERE ladders < 0"
            " OR ladders + (SELECT count() FROM app_loan WHERE state = 'lent') > 2",
        ),
        Invariant(
            "has the wrong timers",
            "SELECT id FROM app_loan WHERE (SELECT count() FROM timers WHERE subject = id) <> 2 * (state = 'lent')",
        ),
        Invariant("was lost before it was due", "SELECT id FROM app_loan WHERE state = 'lost' AND due_at > 0"),
        Invariant("was given back by another bot", "SELECT id FROM app_loan WHERE returned_by NOT IN (0, bot)"),
    )

    @handles(Borrow)
    @handles(Borrow, role=Role.ASSIGNMENT)
    def borrow(self, caller: ToolCaller, call: Borrow) -> str:
        return caller.fire(Loan(), "lend").public_id

    @handles(GiveBack)
    def give_back(self, caller: ToolCaller, call: GiveBack) -> None:
        loan = caller.row(Loan, call.loan_id)
        loan.returned_by = caller.bot_id  # Before the trigger, so that a refusal has something to take back.
        caller.fire(loan, "give_back")


def _triage(arrival: Arrival) -> Wake | Literal[False] | None:
    verdicts: dict[str, Wake | Literal[False]] = {"channel": False, "report": False, "system": Wake.DIGEST}
    return False if arrival.item.text.startswith("Edit") else verdicts.get(arrival.source)


class WorkshopModel(Model):
    """The runtime with that module, a policy, and a bot that is scoped by conversation."""

    modules = (Workshop,)
    policy = Policy(
        triggers=[_triage],
        forbid=lambda draft: "Not to bob" if draft.to == "bob" else None,
        allow=lambda draft: draft.to in ("kim", "feed:group"),
    )

    def setup(self) -> None:
        super().setup()
        self.rescope("ada")
