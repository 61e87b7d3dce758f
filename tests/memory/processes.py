"""What the other process does in the tests of sharing and crashes."""

import asyncio
import os
import resource
import signal
import sys
from multiprocessing import get_context

from botharness.errors import Refused
from botharness.memory import Caller, Memory
from botharness.memory.git import GitProvider, create_or_adopt
from botharness.values.items import Actor, ActorKind

_context = get_context("forkserver")
_context.set_forkserver_preload([__name__])


def keyed(key):
    return Caller(Actor("ada", ActorKind.BOT), access="read-write", key=key)


async def in_another_process(work, *arguments):
    process = _context.Process(target=_run, args=(work, *arguments))
    process.start()
    try:
        await asyncio.to_thread(process.join, 120)
    finally:
        process.kill()
    return process.exitcode


def _run(work, *arguments):
    asyncio.run(work(*arguments))


def _die_at(step):
    """SIGKILL this process just before its nth change to the file system, or its nth flush."""
    steps = iter(range(step, -1, -1))

    def hook(event, arguments):
        changes = event in ("open", "os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.utime")
        if changes and next(steps) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


async def die_during(repository, tool, key, step):
    memory = Memory(GitProvider(repository))
    await memory.files()
    _die_at(step)
    await memory.call(tool, keyed(key))
    os._exit(0)


async def die_forgetting(repository, conversation, step):
    memory = Memory(GitProvider(repository))
    await memory.files()
    _die_at(step)
    await memory.forget(conversation)
    os._exit(0)


async def die_adopting(folder, step):
    _die_at(step)
    await create_or_adopt(folder)
    os._exit(0)


async def append_lines(repository, name, count):
    async with Memory(GitProvider(repository)) as memory:
        for number in range(count):
            while True:
                file = await memory.read("log.md")
                try:
                    await memory.write("log.md", f"{file.text}{name}{number}\n", expected_version=file.version)
                    break
                except Refused as refusal:
                    assert refusal.code == "version-conflict"


async def write_without_room(repository):
    async with Memory(GitProvider(repository)) as memory:
        await memory.files()
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, hard))
        for text in ("x" * 200_000, os.urandom(200_000).hex()):
            try:
                await memory.write("a.md", text)
                sys.exit("The write was acknowledged.")
            except Refused as refusal:
                assert refusal.code == "memory-unavailable"
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
        await memory.write("b.md", "room again")
