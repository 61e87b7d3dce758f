"""Forgetting a person, in the Host's three stages. After the first, only what is under way goes on."""

from collections.abc import Iterator
from typing import Any

from ....modules.forgetting import Forgetting
from ..oracles.forgetting import ForgettingOracle
from ..snapshots import number
from ..steps import move
from ..world import World

OPERATOR = "operator"


def _people(world: World) -> list[str]:
    if world.state.host != "open" or world.state.batch is not None:
        return []
    return sorted({event.actor_id for event in world.db.rows("events") if event.actor_kind == "human"})


def _remains(world: World) -> Any:
    return world.state.has_forgotten and world.state.host == "open" and world.kernel[Forgetting].remains()


def _stages(world: World) -> Iterator[str]:
    """The wipe waits for each Session's earlier effects, and the removal for the news of their ends."""
    if remains := _remains(world):
        sessions = [each for id, each in world.state.sessions.items() if number(id) in remains.sessions]
        if not any(session.effects or session.news for session in sessions):
            yield "removes" if world.state.notes.get("wiped") else "wipes"


class ForgettingMoves(World):
    """The moves of `host.forget`."""

    @move(_people, weight=0.05)
    def forget_person(self, sender: str) -> None:
        """The application begins to forget {sender}."""
        self.state.oracles = {ForgettingOracle: ForgettingOracle(sender)}
        self.state.has_forgotten = True
        self.driver.command(OPERATOR, self.kernel[Forgetting].begin_forget, OPERATOR, sender)

    @move(_stages, weight=3, free=True)
    def go_on_forgetting(self, stage: str) -> None:
        """The Host {stage} what is left of the person."""
        forgetting = self.kernel[Forgetting]
        if stage == "wipes":
            self.state.notes["wiped"] = True
            for id in sorted(_remains(self).sessions):
                self.in_engine(f"s{id}").cancel()
            return
        self.snapshotter.keep_removed()
        self.driver.command(OPERATOR, forgetting.remove_forgotten)
        self.driver.command(OPERATOR, forgetting.end_forget)
        self.state.sessions = {id: each for id, each in self.state.sessions.items() if number(id) not in self.db.pruned}
