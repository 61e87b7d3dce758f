"""What the store holds back or remembers changes nothing but its speed.

The checker looks at the database after every job, so by itself it never sees a write wait for the next one.
"""

import re
from operator import attrgetter
from random import Random
from unittest.mock import patch

import pytest

from botharness import Refused
from botharness.kernel.kernel import Kernel
from botharness.store import shortlist
from botharness.testing.checker.model import Model
from botharness.testing.checker.world import SEAL, VOLATILE

CROWDED_COMMITS = {"share": 20, "commit": 0.15, "prune": 0}


def contents(store):
    tables = store.all("SELECT name FROM sqlite_schema WHERE type = 'table'")
    return {table: store.all(f"SELECT * FROM {table}") for (table,) in tables}


def shown(*values):
    """A member of a `StrEnum` comes back from SQLite as its string."""
    return re.sub(r"<[\w.]+: ('.*?')>", r"\1", repr(values))


class Twins(Model):
    """The checker's kernel asks SQLite everything and sets every savepoint. Its twin is run as a Host runs it."""

    def __init__(self):
        self.twin, self.outcomes, self.refusals, self.shared = None, [], 0, 0
        super().__init__()

    def setup(self):
        self.twin = Kernel(None, lambda: self.state.now)
        self.twin.inbox.policy.rules = self.policy
        for name, value in self.kernel.store.all("SELECT * FROM settings"):
            self.twin.store.set_setting(name, value)
        apply, flush = self.kernel.store.apply, self.kernel.store.flush
        self.kernel.store.apply = lambda work, *args: apply(lambda: flush() or work(*args))
        super().setup()

    def lose_memory(self):
        super().lose_memory()
        self.twin.store.forget()

    def transact(self, jobs, *, fails=False):
        store, self.outcomes = self.twin.store, []
        self._share_volatile_state()
        store.begin()
        outcomes = [shown(self._on_twin(job), store.effects) for job in (*jobs, SEAL)]
        store.rollback() if fails else (store.commit(), store.take_effects())
        with patch.object(shortlist, "FEW", -1):
            super().transact(jobs, fails=fails)

        assert outcomes == self.outcomes
        assert contents(store) == contents(self.kernel.store)
        self.kernel.store.forget()
        assert (self.twin.unfinished(), self.twin.is_busy()) == (self.kernel.unfinished(), self.kernel.is_busy())
        self.shared += len(jobs) > 3

    def _apply(self, job):
        self.kernel.store.forget()
        outcome = super()._apply(job)
        self.outcomes.append(shown(outcome, self.kernel.store.effects))
        self.refusals += isinstance(outcome, Refused)
        return outcome

    def _on_twin(self, job):
        work = attrgetter(job.work)(self.twin)
        try:
            return self.twin.command(job.actor, work, *job.args) if job.actor else work(*job.args)
        except Refused as refusal:
            return refusal

    def _share_volatile_state(self):
        self.twin.store.last_id = self.kernel.store.last_id
        for module, original in vars(self.kernel).items():
            for name in set(VOLATILE) & set(getattr(original, "__dict__", ())):
                value = getattr(original, name)
                setattr(getattr(self.twin, module), name, value if isinstance(value, bool) else value.copy())


@pytest.mark.parametrize("few", [1, shortlist.FEW])
@pytest.mark.parametrize("seed", range(8))
def test_a_kernel_that_holds_writes_back_does_what_one_that_asks_sqlite_does(seed, few):
    with patch.object(shortlist, "FEW", few):
        twins = Twins()
        twins.do("limit 2")
        twins.wander(Random(seed), 500, CROWDED_COMMITS)
        twins.drain()

    assert twins.refusals and twins.shared
