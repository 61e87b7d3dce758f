"""One commit: its jobs go through the Host's batcher and driver, which are held to what they promise."""

from typing import TYPE_CHECKING

from apsw import ConstraintError

from ...errors import Refused
from ...kernel.effects import Alarm, Resumed
from ...store.batches import Job
from .jobs import AppliedJob, NamedJob
from .stepping import Receipt
from .steps import Violation, require

if TYPE_CHECKING:
    from .world import World

UNHANDLED = "The kernel handles every event."
QUERY = NamedJob("kernel.is_busy", awaited=True)
"""A job that only reads, and so is answered even if its commit fails."""
FAULT = "world.write_and_raise"

_EARLY = "Nothing is acknowledged or sent before its commit."
_ANSWERED = "A caller is told once what became of its job, and the effects that are acted on are those committed."


class PlantedFault(Exception):
    """What the checker's own code raises, as a bug would, to see what the Host makes of it."""


class Committer:
    """The runner of a world's batches. `applied` is what the latest one has done."""

    def __init__(self, world: "World") -> None:
        self.applied: list[AppliedJob] = []
        self._world = world
        self._violation: Violation | None = None
        self._has_fault = False

    def commit(self, jobs: list[NamedJob], *, fails: bool, slowly: bool) -> tuple[list[Receipt], list[NamedJob] | None]:
        """Run one batch. Returns the receipts of its awaited jobs; and if it failed, the jobs to be tried again."""
        world, driver, store = self._world, self._world.driver, self._world.kernel.store
        self.applied, self._violation, driver.told = [], None, []
        self._has_fault = any(job.work == FAULT for job in jobs)
        receipts = [Receipt(store) if job.awaited else None for job in jobs]
        batch = [Job(self.run, (job,), receipt, job == QUERY) for job, receipt in zip(jobs, receipts, strict=True)]
        kept = [job.args[0] for job in driver.writer.play(batch, fails=fails, slowly=slowly)]
        if self._violation:
            raise self._violation
        told = [(job, receipt) for job, receipt in zip(jobs, receipts, strict=True) if receipt]
        early = any(was_open for _, was_open in driver.told) or any(receipt.was_early for _, receipt in told)
        require(not early, _EARLY, "A transaction was open.")
        require(not store.connection.in_transaction, _ANSWERED, "The batch was never committed.")
        require(all(len(receipt.outcomes) == 1 for _, receipt in told), _ANSWERED, "A caller was not told once.")
        before, world.db = world.db, world.snapshotter.take()
        outcomes = [(job, receipt.outcomes[0]) for job, receipt in told]
        if driver.writer.has_failed:
            require(world.db.tables == before.tables, 8, "A commit that failed left something behind.")
            self._judge_failure(jobs, outcomes, kept)
        else:
            self._judge_success(jobs, outcomes, wrote=world.db is not before and world.db.tables != before.tables)
        return [receipt for _, receipt in told], kept if driver.writer.has_failed else None

    def run(self, job: NamedJob) -> object:
        """Do one job of the batch, and note all that came of it."""
        kernel, work = self._world.kernel, self._world.method(job.work)
        seen = len(kernel.store.effects)
        try:
            result = kernel.command(job.actor, work, *job.args) if job.actor else work(*job.args)
        except Exception as error:
            if job.awaited and isinstance(error, Refused):
                self._note(job, error, seen)
            elif not (self._violation or (self._has_fault and isinstance(error, PlantedFault | ConstraintError))):
                self._violation = Violation(UNHANDLED, f"{job.work} raised {error!r}")
                self._violation.__cause__ = error
            raise
        if kernel.store.connection.in_transaction and job.work != FAULT:
            self._note(job, result, seen)
        return result

    def start_over(self) -> None:
        """Forget what the batch has done so far, as the batcher has rolled it back."""
        self.applied = []

    def _note(self, job: NamedJob, result: object, seen: int) -> None:
        world = self._world
        before, after = self.applied[-1].after if self.applied else world.db, world.snapshotter.preview()
        self.applied.append(AppliedJob(job, result, before, after, world.kernel.store.effects[seen:]))

    def _judge_success(self, jobs: list[NamedJob], outcomes: list[tuple[NamedJob, object]], *, wrote: bool) -> None:
        ran = [applied.job for applied in self.applied if applied.job.work != "kernel.seal"]
        if ran != [job for job in jobs if job.work != FAULT]:
            raise Violation(_ANSWERED, f"The batch ran {[job.work for job in ran]}.")
        require(self.applied[-1].job.work == "kernel.seal", _ANSWERED, "The batch was not sealed.")
        results = iter([applied.result for applied in self.applied if applied.job.awaited])
        for job, outcome in outcomes:
            is_right = (
                isinstance(outcome, PlantedFault | ConstraintError) if job.work == FAULT else outcome is next(results)
            )
            require(is_right, _ANSWERED, f"The caller of {job.work} was told something else.")
        effects = [e for applied in self.applied for e in applied.effects if not isinstance(e, Alarm | Resumed)]
        told = [effect for effect, _ in self._world.driver.told]
        require([effect for effect in told if effect is not None] == effects, _ANSWERED, "The effects differ.")
        require(None in told or not wrote, "Those who watch are told of each commit.", "Nobody was.")
        db, done = self._world.db, self.applied[-1].after
        require(db is done or db.tables == done.tables, 8, "What was committed is not what the batch did.")

    def _judge_failure(
        self, jobs: list[NamedJob], outcomes: list[tuple[NamedJob, object]], kept: list[NamedJob]
    ) -> None:
        for job, outcome in outcomes:
            if job == QUERY:
                require(outcome == self._world.kernel.is_busy(), _ANSWERED, "A query saw a commit that failed.")
            else:
                heard = isinstance(outcome, Refused) and outcome.code == "storage-failed"
                require(heard, _EARLY, "The commit failed, and a caller did not hear so.")
        require(not self._world.driver.told, _EARLY, "The commit failed, and an effect was acted on.")
        require(kept == [job for job in jobs if not job.awaited], _ANSWERED, "An event was lost with its commit.")
