"""Keep notes in a Memory Repository, with no Host. Needs the `memory` extra."""

import asyncio

from botharness.memory import Memory
from botharness.memory.git import GitProvider, create_or_adopt


async def main() -> None:
    async with Memory(GitProvider(await create_or_adopt("notes"))) as memory:
        note = await memory.write("people/sam.md", "Sam drinks coffee.\n")
        await memory.edit(note.path, "coffee", "乌龙茶", expected_version=note.version, reason="he changed his mind")
        for hit in (await memory.search("乌龙")).items:
            print(hit.path, hit.line, hit.snippet)
        for revision in (await memory.history(limit=2)).items:
            print(revision.summary)


asyncio.run(main())
