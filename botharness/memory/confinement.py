"""The rules that keep conversations apart in one Memory: whose a path is, and who may see or change it.

Every path has one owner: the conversation whose folder it lies in, or `COMMON`. The Service decides with these rules
what a call may name, and a Provider filters with them what a query finds.
"""

from typing import Any

from attrs import evolve, frozen

from ..errors import Refused, invalid
from ..tools.base import Tool
from ..tools.memory import MemoryCommit, MemoryRead, Mutation
from ..values.text import checked_name
from .names import PERSONA_PATH, file_not_found, folded, folder_path, visible

CONVERSATIONS = "conversations"
COMMON = ""
NOBODY = "/"
"""The owner of what lies in `conversations/` but in no conversation's folder. No conversation can have this name."""

WITHHELD_SUMMARY = "Change files in several folders"


@frozen
class Confinement:
    """The part of a Memory that one conversation has. For system events, `conversation` is `COMMON`."""

    conversation: str

    @property
    def folder(self) -> str:
        return f"{CONVERSATIONS}/{self.conversation}"

    @property
    def owners(self) -> tuple[str, str]:
        """The owners whose files can be read."""
        return COMMON, self.conversation

    def without_folder(self) -> "Confinement":
        """Return what is left of this one in the commits before it was forgotten: the common files, to read."""
        return Confinement(f"{self.conversation}/forgotten")  # No path has an owner with a slash after a name.

    def own(self, path: str) -> str:
        """Return where this conversation keeps its own file or folder of this name."""
        if self.conversation == COMMON or owner_of(path) != COMMON:
            return path
        return f"{self.folder}/{path}".removesuffix("/")

    def candidates(self, path: str) -> tuple[str, ...]:
        """Return the files that `path` may mean. It means the first that exists, or else the first."""
        return (path,) if self._is_persona(path) or self.own(path) == path else (self.own(path), path)

    def authorize(self, tool: Tool[Any]) -> None:
        """Refuse a call whose real paths are out of bounds. No file is looked at, so a refusal gives none away."""
        if isinstance(tool, MemoryRead) and owner_of(tool.path) not in self.owners:
            raise file_not_found(tool.path)
        if isinstance(tool, Mutation):
            for path in paths_of(tool).values():
                if problem := self._why_not_writable(path):
                    raise Refused("memory-access-denied", f"{path!r} {problem}", details={"path": path})

    def redacted(self, commit: MemoryCommit, touched: set[str]) -> MemoryCommit:
        """Return a commit without the words that may be about others, given the owners whose files it `touched`."""
        if touched == {self.conversation}:
            return commit
        summary = commit.summary if touched.issubset(self.owners) else WITHHELD_SUMMARY
        return evolve(commit, summary=summary, cause=None, notes={})

    def _is_persona(self, path: str) -> bool:
        return _compared(path.partition("/")[0]) == PERSONA_PATH

    def _why_not_writable(self, path: str) -> str | None:
        owner = owner_of(path)
        if owner not in self.owners:
            if self.conversation == COMMON:
                return f"is among the conversations' own files. Use a path outside {CONVERSATIONS}/."
            return f"is outside this conversation's folder. Use a path in {self.folder}/, or a plain one like notes.md."
        if self._is_persona(path if owner == COMMON else path.split("/", 2)[2]):
            return "names the persona, which only the bot's owner can change. Keep your notes in another file."
        if owner != self.conversation:
            return (
                "is common to all conversations, so you can only read it. "
                f"Use another name, or write a copy of your own to {self.own(path)!r}."
            )
        return None


def owner_of(path: str) -> str:
    """Return whose file this is, in any spelling that some file system takes for the same."""
    top, *rest = path.split("/", 2)
    if _compared(top) != CONVERSATIONS:
        return COMMON
    return (_compared(rest[0]) or NOBODY) if len(rest) == 2 else NOBODY


def is_folder_of(conversation: str, path: str) -> bool:
    """Return whether `path` is this conversation's folder, or inside it."""
    return owner_of(f"{path}/") == conversation


def paths_of(tool: Tool[Any]) -> dict[str, str]:
    """Return the files that a tool names, by argument."""
    return {name: path for name in ("path", "to") if isinstance(path := getattr(tool, name, None), str)}


def checked_conversation(name: str) -> str:
    """Return a name that is fit for a folder. It has one spelling, so that no two conversations can share one."""
    checked_name("conversation", name)
    if not name or "/" in name or _compared(name) != name or folder_path("conversation", name) != name:
        raise invalid("conversation", "must be the name of one folder, in lower case")
    return name


def _compared(name: str) -> str:
    return folded(visible(name))
