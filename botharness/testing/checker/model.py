"""The state machine that the searches explore: every move, every oracle, and the way to take a step."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from random import Random
from typing import Any, ClassVar

from hypothesis import strategies
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from ...kernel.module import Module
from ...modules.applications.installed import checked_modules
from .moves.assignments import AssignmentMoves
from .moves.engine import EngineMoves
from .moves.forgetting import ForgettingMoves
from .moves.grants import GrantMoves
from .moves.host import HostMoves
from .moves.inbox import BOTS, InboxMoves
from .moves.messaging import MessagingMoves
from .moves.mistakes import MistakeMoves
from .moves.own import OwnMoves
from .moves.scopes import ScopeMoves
from .moves.upkeep import UpkeepMoves
from .oracles.asks import AsksOracle
from .oracles.assignments import AssignmentsOracle
from .oracles.commands import CommandsOracle
from .oracles.contents import ContentsOracle
from .oracles.host import HostOracle
from .oracles.inbox import InboxOracle
from .oracles.ledger import LedgerOracle
from .oracles.outbox import OutboxOracle
from .oracles.queries import QueriesOracle
from .oracles.refusals import RefusalsOracle
from .oracles.scopes import ScopesOracle
from .oracles.store import StoredInvariants, StoreOracle
from .oracles.talk import TalkOracle
from .oracles.trails import TrailsOracle
from .oracles.turns import TurnsOracle
from .stepping import quietly
from .steps import MoveSpec, Violation, invariant, require
from .world import Oracle

DRAIN_STEPS = 2000
WANDER_STEPS = 12
DRAWS = 30
AFTER_FORGETTING = ("look", "crash", "throw", "report", "ask", "refuse", "break_off", "reply", "create", "drop")
UNFORESEEN = "The moves and the oracles can follow whatever the kernel does."


class Model(
    InboxMoves,
    AssignmentMoves,
    GrantMoves,
    UpkeepMoves,
    EngineMoves,
    HostMoves,
    MessagingMoves,
    MistakeMoves,
    ScopeMoves,
    ForgettingMoves,
    OwnMoves,
    RuleBasedStateMachine,
):
    """The runtime as a Hypothesis state machine. Subclass it to add moves and invariants, or to change policy.

    Each `@move` becomes a Hypothesis rule, which makes that move and then a few more by their weights.
    Without those, a run would spend itself on the moves that are always possible, and stay shallow.
    """

    oracles: ClassVar[tuple[type[Oracle], ...]] = (
        RefusalsOracle,
        StoreOracle,
        CommandsOracle,
        ContentsOracle,
        AssignmentsOracle,
        AsksOracle,
        TalkOracle,
        InboxOracle,
        TurnsOracle,
        ScopesOracle,
        LedgerOracle,
        OutboxOracle,
        HostOracle,
        TrailsOracle,
        QueriesOracle,
    )
    """They see each job in this order. So one that asks another about a job that it has yet to see comes first."""
    moves: ClassVar[dict[str, MoveSpec]]
    free_moves: ClassVar[list[str]]
    """The heaviest first."""
    checks: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _declare(cls)

    def __init__(self) -> None:
        super().__init__()
        self.trace: list[str] = []
        self.on_violation: Callable[[Violation], object] = lambda _: None
        self._stored_invariants = StoredInvariants(self.kernel)
        self._broken_at_start: Violation | None = None
        try:
            self.setup()
        except Violation as violation:  # The first step reports it, so that it is explained as any other is.
            self._broken_at_start = violation

    def setup(self) -> None:
        """Where every trace begins: one shared bot, and a limit of one."""
        self.add_bot(BOTS[0])
        self.limit("1")

    @invariant
    def oracles_agree(self) -> None:
        self._stored_invariants.check(self.db)
        for oracle in self.state.oracles.values():
            oracle.check(self)

    def possible(self, *names: str) -> Iterator[str]:
        """The steps that can be taken now: those of these moves, or of all."""
        gone = {self.db.names.get(id) for id in self.db.pruned}
        for name in names or self.moves:
            if self.state.has_forgotten and not (self.moves[name].free or name in AFTER_FORGETTING):
                continue
            steps = (f"{name} {option}".rstrip() for option in self.moves[name].options(self))
            yield from (step for step in steps if gone.isdisjoint(step.split())) if gone else steps

    def can(self, step: str) -> bool:
        name = step.partition(" ")[0]
        return name in self.moves and step in self.possible(name)

    def do(self, step: str) -> None:
        """Take a step, and check every invariant."""
        self.take(step)
        self.check()

    def take(self, step: str) -> None:
        self.trace.append(step)
        if self._broken_at_start:
            raise self._broken_at_start
        name, *arguments = step.split()
        try:
            quietly(getattr(self, name), *arguments)
        except Violation:
            raise
        except Exception as error:
            raise Violation(UNFORESEEN, f"`{step}` raised {error!r}") from error

    def check(self) -> None:
        for name in self.checks:
            try:
                getattr(self, name)()
            except Violation:
                raise
            except AssertionError as error:
                raise Violation(name, str(error)) from error
            except Exception as error:
                raise Violation(UNFORESEEN, f"{name} raised {error!r}") from error

    def wander(self, random: Random, steps: int, bias: Mapping[str, float] | None = None) -> None:
        """Take steps at random, by the weights of their moves, each multiplied by its `bias`."""
        for _ in range(steps):
            if step := self.pick(random, bias or {}):
                self.do(step)

    def pick(self, random: Random, bias: Mapping[str, float]) -> str | None:
        """A step that can be taken now, drawn at random; or rarely None."""
        weights = [move.weight * bias.get(name, 1) for name, move in self.moves.items()]
        drawn = dict.fromkeys(random.choices(list(self.moves), weights, k=DRAWS))
        options = next(filter(None, (list(self.possible(name)) for name in drawn)), None)
        return random.choice(options) if options else None

    def drain(self) -> None:
        """Stop all input, and let what is under way run to its end. The oracles then find whatever is stuck."""
        self.do("look")
        for _ in range(DRAIN_STEPS):
            if (step := next(self.possible(*self.free_moves), None)) is None:
                break
            self.do(step)
        require(step is None, 10, f"Work is still going on {DRAIN_STEPS} steps after the last input.")
        require(not self.kernel.is_busy(), 10, "Nothing is left to happen, and `host.idle()` would never return.")
        self.do("look")

    def teardown(self) -> None:
        # Hypothesis calls this also while an error is on its way out, which a drain would hide.
        if sys.exception() is None:
            with self._reporting():
                self.drain()

    def _play(self, name: str, seed: int) -> None:
        random = Random(seed)
        with self._reporting():
            self.do(random.choice(list(self.possible(name))))
            self.wander(random, random.randrange(WANDER_STEPS))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Violation as violation:
            violation.add_note(f"Steps: {self.trace}")
            self.on_violation(violation)
            raise


def with_modules(model: type[Model], modules: Sequence[type[Module]]) -> type[Model]:
    """The model with these modules of an application's added to its own."""
    return _extended(model, *checked_modules(modules)) if modules else model


def _extend(model: type[Model], *modules: type[Module]) -> type[Model]:
    return type(model.__name__, (model,), {"modules": (*model.modules, *modules), "extends": (model, modules)})


_extended: Callable[..., type[Model]] = cache(_extend)


def _declare(model: type[Model]) -> None:
    """Collect a class's moves and invariants, and give Hypothesis a rule for each move."""
    members = [(name, member) for base in reversed(model.__mro__) for name, member in vars(base).items()]
    marks = [(name, getattr(member, "__dict__", {})) for name, member in members]
    model.moves = {name: mark["move"] for name, mark in marks if isinstance(mark.get("move"), MoveSpec)}
    model.free_moves = sorted(
        (name for name in model.moves if model.moves[name].free), key=lambda name: -model.moves[name].weight
    )
    model.checks = tuple(dict.fromkeys(name for name, mark in marks if mark.get("invariant") is True))
    for name in model.moves:
        setattr(model, f"rule_{name}", _as_rule(name))


def _as_rule(name: str) -> Any:
    def play(self: Model, seed: int) -> None:
        self._play(name, seed)

    play.__name__ = f"rule_{name}"
    is_possible = precondition(lambda self: any(self.possible(name)))
    return is_possible(rule(seed=strategies.integers(0, 2**32))(play))


_declare(Model)
