"""Model-check the runtime under your own policy, with a move and an invariant of your own."""

from botharness import Policy, Wake
from botharness.testing import Model, Scope, explain, explore, invariant, move


class Office(Model):
    policy = Policy(triggers=[lambda arrival: Wake.IMMEDIATE if arrival.source == "progress" else None])

    def setup(self):
        super().setup()
        self.limit("2")

    @move(lambda office: office.bots())
    def go_home(self, bot):
        """Everyone leaves, and all the work of {bot} is stopped."""
        for row in list(self.db.assignments.values()):
            if self.name(row.bot) == bot:
                self.human_stop(self.name(row.id))

    @invariant
    def progress_never_waits_for_a_digest(self):
        for row in self.db.admissions.values():
            assert (row.source, row.lane) != ("progress", "digest"), f"i{row.id} waits for a digest"


class Careless(Office):
    policy = Policy()


DAY = Scope(name="a day", budget={"dm ada": 1, "create ada m1": 1, "report a1 progress": 1, "go_home ada": 1})

if __name__ == "__main__":
    search = explore(DAY, Office)
    print(f"{search.states} states, exhausted: {search.exhausted}, failure: {search.failure}")
    print(explain(explore(DAY, Careless).failure))
