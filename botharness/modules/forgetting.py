"""The commands that forget a person. They do no I/O; the Host wipes logs and files between them.

begin_forget        end the person's work, blank all that is theirs, and store what remains to be done
rest_forgotten      only where no engine runs: take the Sessions to be at rest
remove_forgotten    once the Sessions are at rest and wiped, delete the blank rows
end_forget          once no stale byte is left, note that nothing remains
"""

import json

from attrs import asdict, evolve, frozen

from ..engines.protocol import Finding
from ..kernel.effects import Erase
from ..kernel.erasure import Erasure, Remains, Skeletons
from ..kernel.events import HOST
from ..kernel.kernel import Kernel
from ..kernel.module import Module
from ..kernel.retention import Doomed
from ..machines.liveness import STOPPING
from ..memory import MemoryRepository
from ..values import ids
from ..values.wire import converter, dumps
from .assignments.assignment import Assignment
from .assignments.forgetting import AssignmentForgetting
from .assignments.runtime import Assignments
from .messaging.posts import Post, Posts
from .registry.conversations import Conversations, Place
from .registry.memories import Memories
from .registry.sessions import Sessions
from .registry.usage import Usage

_REMAINS = "forgetting"
"""The setting that holds the `Remains` of every `forget` that has yet to end."""


@frozen(kw_only=True)
class Forgotten:
    """What `forget` removed, or would remove.

    `messages` is what the person wrote, and `events` adds all that followed from it. `sessions` are those whose logs
    are wiped. `copies` are the files that migrations left. `unreached` says where their words may still be.
    """

    messages: int = 0
    events: int = 0
    conversations: int = 0
    assignments: int = 0
    sessions: tuple[str, ...] = ()
    attachments: int = 0
    memory_files: int = 0
    copies: tuple[str, ...] = ()
    unreached: tuple[str, ...] = ()


@frozen
class Leftovers:
    """What the Host has to remove from outside the database: attachments, and folders of Memory Repositories."""

    attachments: tuple[str, ...]
    folders: tuple[tuple[MemoryRepository, str], ...]


class Forgetting(Module):
    """The module that has every other erase its part of a person."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._assignments = kernel[Assignments]

    def remains(self) -> Remains | None:
        """What is left to do, if a `forget` is under way or was cut short."""
        stored = self.store.setting(_REMAINS)
        return None if stored is None else converter.structure(json.loads(stored), Remains)

    def preview(self, sender: str) -> tuple[Forgotten, Leftovers | None]:
        """What `begin_forget` would return. It only reads."""
        erasure = Erasure(self.kernel, sender)
        return self._outlook(erasure, self._with_earlier(erasure))

    def begin_forget(self, actor: str, sender: str) -> tuple[Forgotten, Leftovers | None]:
        """Returns the counts so far, and what is to go from outside the database, or None if there is nothing to do."""
        erasure, store = Erasure(self.kernel, sender), self.store
        erasure.carry_out()
        if erasure.is_known:
            self.audit(erasure.alias if actor == sender else actor, "forget", erasure.alias)
        if remains := self._with_earlier(erasure):
            self._store(remains)
            store.effects.append(self._erase(remains))
        return self._outlook(erasure, remains)

    def rest_forgotten(self) -> None:
        """End the stops that wait for an engine. With none running, nothing of theirs can be."""
        unfinished = self._assignments.unfinished()
        for assignment in self._assignments_in(self.remains() or Remains()):
            if assignment.state == STOPPING:
                findings = dict.fromkeys(unfinished[assignment.public_id], Finding.UNKNOWN)
                self._assignments.reconcile(self.kernel[Sessions][assignment.id], findings)

    def remove_forgotten(self) -> None:
        """Delete the blank chains and Assignments that nothing needs."""
        remains, kernel = self.remains() or Remains(), self.kernel
        self._erase_last_words(remains)
        skeletons = Skeletons(kernel, remains.chains)
        if nodes := skeletons.nodes():
            # The journal's last line must stay, or it would give a number twice.
            place = kernel[Conversations].ensure(Place.SYSTEM, 0, HOST.id)
            kernel[Posts].put(place, Post(HOST, "A person was forgotten."), None, None, None)
            Doomed(kernel, skeletons, nodes).remove()
        self._store(evolve(remains, chains=set(), sessions=set()))

    def end_forget(self) -> None:
        self.store.all("DELETE FROM settings WHERE name = ?", (_REMAINS,))

    def unnamed(self, attachments: tuple[str, ...]) -> tuple[str, ...]:
        """Those of these attachments that no message names."""
        named = {id for id, _ in self.events.attachments()} if attachments else set()
        return tuple(id for id in attachments if id not in named)

    def on_restart(self) -> None:
        """A `forget` that was cut short may have left logs, from which no Session must go on."""
        if (remains := self.remains()) and remains.sessions:
            self.store.effects.append(self._erase(remains))

    def _erase_last_words(self, remains: Remains) -> None:
        """Erase what the Sessions added before they came to rest."""
        kernel = self.kernel
        kernel.ledger.drop_roots(self.events.in_chains(remains.chains))
        kernel.journal.drop_details(_public(remains.sessions))
        kernel[Usage].drop_labels(remains.sessions)
        for assignment in self._assignments_in(remains):
            kernel[AssignmentForgetting].drop_blank(assignment)

    def _assignments_in(self, remains: Remains) -> list[Assignment]:
        return list(filter(None, map(self._assignments.assignments.get, sorted(remains.sessions))))

    def _with_earlier(self, erasure: Erasure) -> Remains | None:
        if (remains := self.remains()) is None and not erasure.is_known:
            return None
        (remains := remains or Remains()).add(erasure.remains)
        return remains

    def _store(self, remains: Remains) -> None:
        self.store.set_setting(_REMAINS, dumps({name: sorted(each) for name, each in asdict(remains).items()}))

    def _erase(self, remains: Remains) -> Erase:
        spared = self.kernel[AssignmentForgetting].owed(remains.sessions)
        return Erase(_public(remains.sessions), tuple(f"{ids.INTENT}{intent}" for intent in spared))

    def _outlook(self, erasure: Erasure, remains: Remains | None) -> tuple[Forgotten, Leftovers | None]:
        if remains is None:
            return Forgotten(unreached=tuple(erasure.unreached)), None
        memories = self.kernel[Memories]
        needed = self.events.attachments_outside(erasure.events) if remains.attachments else set()
        names = [memories.folder_name(conversation) for conversation in sorted(remains.conversations)]
        folders = [(repository, name) for repository in sorted(memories.all(), key=str) for name in names]
        counts = Forgotten(
            messages=erasure.messages,
            events=len(erasure.events),
            conversations=len(erasure.conversations),
            assignments=len(erasure.assignments),
            sessions=_public(remains.sessions),
            unreached=tuple(erasure.unreached),
        )
        return counts, Leftovers(tuple(sorted(remains.attachments - needed)), tuple(folders))


def _public(sessions: set[int]) -> tuple[str, ...]:
    return tuple(f"{ids.SESSION}{session}" for session in sorted(sessions))
