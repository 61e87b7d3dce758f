"""The demo's real work: what is in a folder. It opens no file and follows no link."""

import asyncio
import heapq
import os
from collections import Counter

from attrs import Factory, define
from rich.filesize import decimal

from ...values.text import clip, printable

_NAMED = 3


@define
class Survey:
    """A count of what is in a folder. `largest` and `newest` hold (measure, path) for the top few files."""

    root: str
    size: int = 0
    links: int = 0
    unreadable: int = 0
    kinds: Counter[str] = Factory(Counter)
    largest: list[tuple[float, str]] = Factory(list)
    newest: list[tuple[float, str]] = Factory(list)

    @classmethod
    async def of(cls, root: str) -> "Survey":
        survey, folders = cls(root), [root]
        while folders:  # A thread for one folder at a time, so that a cancel need not wait for the whole tree.
            folders += await asyncio.to_thread(survey._list, folders.pop())
        return survey

    def summary(self) -> str:
        parts = [_count(self.kinds.total(), "file"), decimal(self.size)]
        for kind, count in self.kinds.most_common(1):
            parts.append(f"{count:,} {clip(shown(kind), 20) or 'with no suffix'}")
        if self.links:
            parts.append(f"{_count(self.links, 'link')} not followed")
        if self.unreadable:
            parts.append(f"{self.unreadable:,} unreadable")
        return ", ".join(parts)

    def leaders(self) -> dict[str, str]:
        """Return the names of the largest files, and of the newest."""
        return {
            order: ", ".join(shown(os.path.relpath(path, self.root)) for _, path in files) or "none"
            for order, files in (("largest", self.largest), ("newest", self.newest))
        }

    def _list(self, folder: str) -> list[str]:
        """Count what is directly in `folder`, and return its subfolders."""
        subfolders = []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_symlink():
                        self.links += 1
                    elif entry.is_dir():
                        subfolders.append(entry.path)
                    elif entry.is_file():
                        self._add(entry)
        except OSError:
            self.unreadable += 1
        return subfolders

    def _add(self, file: os.DirEntry[str]) -> None:
        self.kinds[os.path.splitext(file.name)[1].lower()] += 1
        try:
            status = file.stat()
        except OSError:
            self.unreadable += 1
            return
        self.size += status.st_size
        self.unreadable += not os.access(file.path, os.R_OK)
        self.largest = heapq.nlargest(_NAMED, [*self.largest, (status.st_size, file.path)])
        self.newest = heapq.nlargest(_NAMED, [*self.newest, (status.st_mtime, file.path)])


def shown(name: str) -> str:
    """Return a file's name as one line of plain text, whatever bytes it has."""
    return printable(os.fsencode(name).decode(errors="backslashreplace")).replace("\n", r"\n").replace("\t", r"\t")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
