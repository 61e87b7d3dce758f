"""A Host that kills itself while it opens a profile, at a chosen moment of its work on `botharness.db`.

A moment is a connection, a statement or a commit, on that file or on a copy beside it. The program prints each one as
it comes to it. If the opening has fewer, it dies when the opening is done.
"""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import apsw

from botharness import Host, LocalEngine

from . import kept

SPREAD = 4


def kill_at(profile, moment):
    """Run it on the profile, and return each moment that it came to, as a kind and a file's name."""
    line = [sys.executable, "-m", __name__, profile, str(kept.expected()["team"]["at"]), str(moment)]
    ran = subprocess.run(line, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=120)
    assert ran.returncode == -signal.SIGKILL, ran.stderr
    return [tuple(line.split()) for line in ran.stdout.splitlines()]


def worth_a_kill(moments):
    """The numbers of each commit, of each change of file, of a few moments spread evenly, and of the end.

    A kill at a commit comes just before it, so with the end there is one between any two commits.
    """
    commits = {n for n, (kind, _) in enumerate(moments) if kind == "commit"}
    changes = {n for n in range(1, len(moments)) if moments[n][1] != moments[n - 1][1]}
    return sorted(commits | changes | {len(moments) * n // SPREAD for n in range(SPREAD + 1)})


async def main(profile, at, fatal):
    passed = 0

    def come_to(kind, name):
        nonlocal passed
        print(kind, name, flush=True)
        if passed == fatal:
            die()
        passed += 1
        return False

    def watch(connection):
        if (name := Path(connection.filename).name).startswith("botharness.db"):
            come_to("connection", name)
            connection.trace_v2(apsw.SQLITE_TRACE_STMT, lambda _: come_to("statement", name))
            connection.set_commit_hook(lambda: come_to("commit", name))

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    apsw.connection_hooks.append(watch)
    engine = LocalEngine(orchestrator=kept.never, assignment=kept.never)
    async with Host.open(profile, engine=engine, clock=kept.harness_at(profile, at).clock, prepare=die):
        pass


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3])))
