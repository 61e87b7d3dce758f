"""What a turn or a step is given: which waiting items, how many of them, and in what order."""

from collections.abc import Iterable

from attrs import evolve

from ...kernel.events import Events, as_item, as_message
from ...machines.admission import DEFERRED
from ...store.shortlist import Shortlist
from ...values import ids
from ...values.items import Item, Message
from .admission import Admission, Lane

MAX_TURN_ITEMS = 20
MAX_TURN_CHARS = 64_000

_RECOVERY, _NEW, _STEP, _DIGEST = (Lane.RECOVERY,), (Lane.TURN, Lane.STEP), (Lane.STEP,), (Lane.DIGEST,)
_DUE = _RECOVERY + _NEW

Input = list[tuple[Admission, Item]]


class Inputs:
    def __init__(self, lanes: Shortlist[Admission], events: Events) -> None:
        self._lanes = lanes
        self._events = events

    def is_due(self, bot: int) -> bool:
        return bool(self._lanes.find(bot, _DUE, 1))

    def for_recovery(self, bot: int) -> Input:
        """What is coming back from a failed turn: one item if it must go alone, else all that need not."""
        due = self._lanes.find(bot, _RECOVERY, MAX_TURN_ITEMS)
        if not due:
            return []
        return self._fitting(due[:1] if due[0].goes_alone else [item for item in due if not item.goes_alone])

    def for_turn(self, bot: int) -> Input:
        """What is due, and in the room left, what rides along with any wake."""
        candidates = self._lanes.find(bot, _NEW, MAX_TURN_ITEMS) + self._lanes.find(bot, _DIGEST, MAX_TURN_ITEMS)
        if self._lanes.may_have(bot, lambda admission: admission.state == DEFERRED):
            # Those deferred longest ago go first, so that all get their turn when they do not all fit.
            sql = "SELECT id FROM admissions WHERE bot = ? AND lane = 'deferred' ORDER BY deferral, id LIMIT ?"
            candidates += self._lanes.table.find(sql, (bot, MAX_TURN_ITEMS))
        return self._fitting(candidates)

    def for_step(self, bot: int, items: int, chars: int) -> Input:
        """The Humans' messages that fit a turn which already holds this many items and characters."""
        return self._fitting(self._lanes.find(bot, _STEP, MAX_TURN_ITEMS), items, chars)

    def _fitting(self, candidates: Iterable[Admission], items: int = 0, chars: int = 0) -> Input:
        fitting: Input = []
        for admission in candidates:
            if items + len(fitting) >= MAX_TURN_ITEMS:
                break
            event = self._events[admission.event]
            item = (
                as_message(event, self._events[admission.revision])
                if admission.revision
                else as_item(event, admission.repeats)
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
