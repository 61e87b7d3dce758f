"""What a turn or a step is given: which waiting items, how many of them, and in what order."""

from collections.abc import Iterable

from attrs import evolve

from ...kernel.events import Events, as_message
from ...machines.admission import RETRYING
from ...store.tables import Table
from ...values import ids
from ...values.items import Item, Message
from .admission import Admission

MAX_TURN_ITEMS = 20
MAX_TURN_CHARS = 64_000

DUE_LANES = ("turn", "step", "recovery")

_OF_SCOPE = "FROM admissions WHERE bot = ?1 AND scope = ?2"

Input = list[tuple[Admission, Item]]


def oldest_in(*lanes: str) -> str:
    """The query for the first few (?4) admissions of a bot (?1) and scope (?2) in these lanes, above an id (?3).

    It merges, and does not sort.
    """
    arms = (f"SELECT id {_OF_SCOPE} AND lane = '{lane}' AND id > ?3" for lane in lanes)
    return " UNION ALL ".join(arms) + " ORDER BY id LIMIT ?4"


_IS_DUE = " UNION ALL ".join(f"SELECT 1 {_OF_SCOPE} AND lane = '{lane}'" for lane in DUE_LANES) + " LIMIT 1"
_DUE = oldest_in(*DUE_LANES)
_STEP = oldest_in("step")
# Those deferred longest ago go first, so that all get their turn when they do not all fit.
_DEFERRED = f"SELECT id {_OF_SCOPE} AND lane = 'deferred' ORDER BY deferral, id LIMIT ?4"
_FOR_TURN = " UNION ALL ".join(
    f"SELECT id FROM ({arm})"
    for arm in (oldest_in("recovery"), oldest_in("turn", "step"), oldest_in("digest"), _DEFERRED)
)


class Inputs:
    """The queries that choose the items of a turn or a step."""

    def __init__(self, admissions: Table[Admission], events: Events) -> None:
        self._admissions = admissions
        self._events = events

    def is_due(self, bot: int, scope: int) -> bool:
        return bool(self._admissions.store.all(_IS_DUE, (bot, scope)))

    def first_due(self, bot: int, scope: int) -> Admission:
        return self._admissions.find(_DUE, (bot, scope, 0, 1))[0]

    def for_turn(self, bot: int, scope: int) -> Input:
        """What is due, and in the room left, what rides along with any wake.

        What comes back from a failed turn goes first and apart: one item if it must go alone, else all that need not.
        """
        due = self._admissions.find(_FOR_TURN, (bot, scope, 0, MAX_TURN_ITEMS))
        if due[0].state == RETRYING:
            due = due[:1] if due[0].goes_alone else [a for a in due if a.state == RETRYING and not a.goes_alone]
        return self._fitting(due)

    def for_step(self, bot: int, scope: int, items: int, chars: int) -> Input:
        """The Humans' messages that fit a turn which already holds this many items and characters."""
        return self._fitting(self._admissions.find(_STEP, (bot, scope, 0, MAX_TURN_ITEMS)), items, chars)

    def _fitting(self, candidates: Iterable[Admission], items: int = 0, chars: int = 0) -> Input:
        fitting: Input = []
        for admission in candidates:
            if items + len(fitting) >= MAX_TURN_ITEMS:
                break
            event = self._events[admission.event]
            item = (
                as_message(event, self._events[admission.revision])
                if admission.revision
                else self._events.item(event, admission.repeats)
            )
            chars += len(item.preview)
            if chars > MAX_TURN_CHARS:
                break
            if admission.root != event.root:
                item = evolve(item, root_id=f"{ids.EVENT}{admission.root}")
            fitting.append((admission, item))
        return self._in_order(fitting) if len(fitting) > 1 else fitting

    def _in_order(self, input: Input) -> Input:
        """In order of arrival, except that a provider's messages take its own order among themselves."""
        input.sort(key=lambda pair: pair[0].id)
        placed = {
            n: self._events[admission.event] for n, (admission, item) in enumerate(input) if isinstance(item, Message)
        }
        slots = [n for n, event in placed.items() if event.placed]
        for slot, pair in zip(slots, [input[n] for n in sorted(slots, key=lambda n: placed[n].placed)], strict=True):
            input[slot] = pair
        return input
