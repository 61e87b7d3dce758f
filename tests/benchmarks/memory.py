"""Memory at 100, 1,000 and 10,000 files, flat and nested: python -m tests.benchmarks.memory [FILES...]

One conversation among 20,000 others: python -m tests.benchmarks.memory conversations [OTHERS]

Notes are about 1 KB of English and Chinese, with words drawn by Zipf's law. Cells are milliseconds: the median and
95th percentile of wall time, and the median of CPU time. "loop stall" is how late a 1 ms timer fires during writes.
"""

import asyncio
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from botharness.memory import Caller, Memory
from botharness.memory.git import GitProvider, adopt
from botharness.values.items import Actor, ActorKind

ROUNDS = 40
chance = random.Random(1)
ENGLISH = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 9))) for _ in range(20_000)]
CHINESE = ["".join(chr(0x4E00 + chance.randrange(3000)) for _ in range(2)) for _ in range(20_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, 20_001)))


def words(vocabulary, count):
    return chance.choices(vocabulary, cum_weights=ZIPF, k=count)


def note():
    return "".join(f"{' '.join(words(ENGLISH, 12))}\n{''.join(words(CHINESE, 6))}。\n" for _ in range(8))


def percentiles(seconds):
    return f"{statistics.median(seconds) * 1e3:7.1f} {statistics.quantiles(seconds, n=20)[-1] * 1e3:7.1f}"


async def timed(name, call):
    walls, cpus = [], []
    for number in range(ROUNDS):
        wall, cpu = time.perf_counter(), time.process_time()
        await call(number)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(f"  {name:28}{percentiles(walls)} {statistics.median(cpus) * 1e3:7.1f}")


async def stalls(work):
    task, late = asyncio.create_task(work), []
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        late.append(time.perf_counter() - start - 0.001)
    await task
    print(f"  {'loop stall':28}{percentiles(late)}   worst {max(late) * 1e3:.1f}")


def commit_notes(folder, paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(note())
    git = ["git", "-c", "user.name=Sam", "-c", "user.email=sam@example.test", "-c", "gc.auto=0"]
    for command in ("init -q", "add .", "commit -qm Notes", "gc -q"):
        subprocess.run([*git, *command.split()], cwd=folder, check=True)


async def measure(folder, count, nested):
    paths = [f"{n % 10}/{n // 10 % 10}/note-{n}.md" if nested else f"note-{n}.md" for n in range(count)]
    commit_notes(folder, paths)

    def write(path):
        caller = Caller(Actor("ada", ActorKind.BOT), access="read-write", key=str(chance.random()))
        return memory.write(path, note(), caller=caller)

    async def writes():
        for _ in range(ROUNDS):
            await write(chance.choice(paths))

    async with Memory(GitProvider(await adopt(folder))) as memory:
        start = time.perf_counter()
        await memory.reindex()
        print(f"{count:,} files, {'nested' if nested else 'flat'}; indexed in {time.perf_counter() - start:.2f} s")
        await timed("write a new file", lambda n: write(paths[n % count].replace("note", f"new-{n}")))
        await timed("write over a file", lambda n: write(chance.choice(paths)))
        await timed("read", lambda n: memory.read(chance.choice(paths)))
        await timed("search, two English words", lambda n: memory.search(" ".join(words(ENGLISH, 2))))
        await timed("search, a Chinese word", lambda n: memory.search(words(CHINESE, 1)[0]))
        await timed("search, a word in every file", lambda n: memory.search(ENGLISH[0]))
        await timed("search, eight-word question", lambda n: memory.search(" ".join(words(ENGLISH, 8))))
        await stalls(writes())


async def measure_conversations(folder, others):
    notes = [f"note-{n}.md" for n in range(100)]
    theirs = [f"conversations/c{n}/notes.md" for n in range(others)]
    commit_notes(folder, [*notes, *theirs, *(f"conversations/me/own-{path}" for path in notes)])
    caller = Caller(Actor("ada", ActorKind.BOT), access="read-write", conversation="me")

    async def once(name, work):
        start = time.perf_counter()
        await work
        print(f"  {name:28}{(time.perf_counter() - start) * 1e3:7.1f}")

    async with Memory(GitProvider(await adopt(folder))) as memory:
        print(f"100 common files, 100 of its own, and {others:,} other conversations with one each")
        await once("build the index", memory.reindex())
        await once("first history", memory.history(caller=caller))
        await timed("write", lambda n: memory.write(f"new-{n}.md", note(), caller=caller))
        await timed("read a common file", lambda n: memory.read(chance.choice(notes), caller=caller))
        await timed("list", lambda n: memory.files(caller=caller))
        await timed("history", lambda n: memory.history(caller=caller))
        await timed("history of a file", lambda n: memory.history(path=f"new-{n}.md", caller=caller))
        await timed("search, two English words", lambda n: memory.search(" ".join(words(ENGLISH, 2)), caller=caller))
        await timed("search, a word in every file", lambda n: memory.search(ENGLISH[0], caller=caller))
        await timed("search, eight-word question", lambda n: memory.search(" ".join(words(ENGLISH, 8)), caller=caller))
        await memory.reindex()
        await once("history, after a reindex", memory.history(caller=caller))
        await once("forget", memory.forget("me"))
        await once("forget again", memory.forget("me"))


async def main():
    print(f"{'':30}{'median':>7} {'p95':>7} {'CPU':>7}")
    if sys.argv[1:2] == ["conversations"]:
        with tempfile.TemporaryDirectory() as folder:
            await measure_conversations(Path(folder), int(sys.argv[2]) if sys.argv[2:] else 20_000)
        return
    for count, nested in itertools.product(
        [int(count) for count in sys.argv[1:]] or [100, 1000, 10_000], (False, True)
    ):
        with tempfile.TemporaryDirectory() as folder:
            await measure(Path(folder), count, nested)


if __name__ == "__main__":
    asyncio.run(main())
