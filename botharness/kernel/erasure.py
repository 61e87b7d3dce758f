"""What forgetting a person takes. The modules add to the plan, and then each erases its part.

A chain that the person began is theirs whole, since the bots' replies, purposes and reports in it quote them. Its
events are first blanked, which leaves rows that are still in use something to refer to, and deleted later.
"""

import re
from collections.abc import Collection, Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING

from attrs import Factory, define

from ..store.store import Store
from ..values import ids
from ..values.wire import dumps
from .journal import APPLICATION, AuditEntry
from .retention import IN

if TYPE_CHECKING:
    from .kernel import Kernel

_MEMBERSHIP = ("add_to_channel", "leave_channel")
"""The actions whose audit lines read `channel: member, member`."""


def salted(store: Store, *parts: object) -> bytes:
    """A hash that lets this profile know something again without keeping it."""
    return blake2b(dumps(parts).encode(), digest_size=16, key=store.setting("profile_id").encode()).digest()


def listed(numbers: Iterable[int]) -> str:
    """Ids as the JSON array that `retention.IN` takes."""
    return dumps(sorted(numbers))


@define
class Remains:
    """What is still to be removed once a person's rows are blank. It holds only ids, and is stored until it is done."""

    chains: set[int] = Factory(set)
    conversations: set[int] = Factory(set)
    sessions: set[int] = Factory(set)
    attachments: set[str] = Factory(set)

    def add(self, other: "Remains") -> None:
        self.chains |= other.chains
        self.conversations |= other.conversations
        self.sessions |= other.sessions
        self.attachments |= other.attachments


class Erasure:
    """All that a profile holds of one person, as `Module.plan_forget` and `Module.forget` are given it.

    An application's module needs only `sender`, which is the id of the person's `Actor`; `events`, which has the `root`
    of every row that their messages led to; and `unreached`, to which it adds a sentence for what it must keep.
    """

    def __init__(self, kernel: "Kernel", sender: str) -> None:
        self._kernel = kernel
        self.sender = sender
        self.alias = f"forgotten-{salted(kernel.store, sender).hex()[:16]}"
        """What the audit trail calls them from now on."""
        self.names = {sender}
        """The ways in which the audit trail may spell them."""
        said = kernel.events.by_person(sender)
        self.messages = len(said)
        self.chains = {event.id for event in said if event.chain == event.id}
        self.events = {event.id for event in said} | kernel.events.in_chains(self.chains)
        """The Source Events that are blanked."""
        self.attachments = {file[0] for event in said for file in event.details.get("attachments", ()) if file[0]}
        self.conversations: set[int] = set()
        """Those that they alone have with a bot."""
        self.witnesses: set[int] = set()
        """The Orchestrators and Assignments that were shown something of theirs."""
        self.scopes: set[tuple[int, int]] = set()
        """Each bot and scope that had some of their work."""
        self.assignments: set[int] = set()
        """Those that worked for nobody else."""
        self.sessions: set[int] = set()
        """Those whose logs are wiped."""
        self.unreached: list[str] = []
        self.is_known = bool(said)
        """Whether any module has found a trace of them."""
        for module in kernel.modules:
            module.plan_forget(self)
        self.is_known |= bool(self.conversations or self.witnesses)
        if not self.is_known and kernel.bots.find(sender):
            self.names.clear()  # Those lines are about the bot.
        lines = kernel.journal.naming(sender, self.names)
        self.is_known |= any(map(self._shows_a_person, lines))

    @property
    def remains(self) -> Remains:
        return Remains(self.chains, self.conversations, self.sessions, self.attachments)

    def is_named_in(self, text: str) -> bool:
        return self.without_names(text) != text

    def without_names(self, text: str) -> str:
        """The text with the alias in place of each of their names that stands as a whole word."""
        for name in sorted(self.names, key=len, reverse=True):
            # After `sender` or `chat` comes a provider's id, which is someone else's unless its account is named too.
            word = rf"(?<![\w:.@-])(?<!: sender )(?<!: chat ){re.escape(name)}(?![\w@-]|[.:]\w)"
            text = re.sub(word, self.alias, text)
        return text

    def carry_out(self) -> None:
        """Blank their events, and have every module erase its part, in the open transaction."""
        kernel = self._kernel
        kernel.store.flush()
        changes = kernel.store.connection.total_changes()
        kernel.events.blank(self.events, self.conversations)
        for module in reversed(kernel.modules):
            module.forget(self)
        kernel.store.flush()
        # An application's module may have erased something that it did not plan.
        self.is_known |= kernel.store.connection.total_changes() != changes
        if not self.is_known:
            return
        kernel.ledger.drop_roots(self.events)
        refused = [self.sender, *(f"{ids.SESSION}{session}" for session in self.sessions)]
        kernel.journal.drop_details(refused)
        for entry in kernel.journal.naming(self.sender, self.names):
            actor = self.alias if entry.actor == self.sender else entry.actor
            kernel.journal.rewrite(entry.seq, actor, self._detail_without_names(entry))

    def _detail_without_names(self, line: AuditEntry) -> str:
        if line.code is None and line.action in _MEMBERSHIP and self.names:
            return re.sub(rf"(?<=[:,] ){re.escape(self.sender)}(?=, |$)", self.alias, line.detail)
        return self.without_names(line.detail)

    def _shows_a_person(self, line: AuditEntry) -> bool:
        """Whether an audit line has the sender as a person, and not as a word such as a folder's or Channel's name."""
        if line.actor == self.sender != APPLICATION:
            return True
        if self._detail_without_names(line) == line.detail:
            return False
        if line.code is not None:
            return repr(self.sender) in line.detail
        return line.action in _MEMBERSHIP or any(name in line.detail for name in self.names - {self.sender})


class Skeletons:
    """Blanked chains that are about to be deleted, and those of them that must stay because a row refers to them.

    It is to `Doomed` what a `PrunePlan` is, but looks only at these chains.
    """

    def __init__(self, kernel: "Kernel", chains: Collection[int]) -> None:
        self.events = kernel.events.in_chains(chains)
        self.roots: dict[int, list[int]] = {}
        for event in kernel.events.each(self.events):
            self.roots.setdefault(event.chain, []).append(event.id)
        self.sessions: set[int] = set()
        self.kept: set[int] = set()
        self._ties: list[tuple[int, int]] = []
        self._store = kernel.store
        for module in kernel.modules:
            module.keep_skeletons(self)
        while spread := {node for tie in self._ties if not self.kept.isdisjoint(tie) for node in tie} - self.kept:
            self.kept |= spread

    def keep_events(self, events: Iterable[int]) -> None:
        rows = self._store.all(f"SELECT chain FROM events WHERE id {IN}", (listed(events),))
        self.kept.update(chain for (chain,) in rows)

    def tie(self, session: int, chain: int) -> None:
        """Have a Session and a chain stay together, or go together."""
        self.sessions.add(session)
        self._ties.append((session, chain))

    def nodes(self) -> list[int]:
        """The chains and Sessions that may go."""
        return sorted({*self.roots, *self.sessions} - self.kept)
