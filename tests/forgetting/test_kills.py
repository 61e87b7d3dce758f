"""A real process is killed at each commit of a `forget`, and a second one finishes it."""

import asyncio
import multiprocessing
import os
import signal
from itertools import count

import apsw

from botharness import Host, LocalEngine
from botharness.operations.control import submit_forget

from ..team import assignment, orchestrator, texts
from .traces import NAME, SECRET, assert_gone, found, problems

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


def die_forgetting(folder, last_commit):
    """Forget her while her work and bob's are running, and die just before the nth commit from then."""
    commits = None

    def before_commit():
        if commits and next(commits) == last_commit:
            os.kill(os.getpid(), signal.SIGKILL)
        return False

    async def main():
        nonlocal commits
        working = asyncio.Queue()

        async def hang(turn):
            working.put_nowait(None)
            await asyncio.Event().wait()

        async with Host.open(folder, engine=LocalEngine(orchestrator=orchestrator, assignment=hang)) as host:
            await host.add_bot("ada", scope="shared")
            for sender, text in ("bob", "Paint the shed"), (NAME, SECRET):
                await host.send_dm("ada", text, sender=sender, attachments={"note": text.encode()})
                await working.get()
            commits = count()
            await host.forget(NAME)
            os._exit(0)

    apsw.connection_hooks.append(lambda connection: connection.set_commit_hook(before_commit))
    asyncio.run(main())


async def test_a_forget_that_is_killed_at_any_commit_is_finished_by_the_next(tmp_path):
    reported = 0
    for commit in count():
        process = _processes.Process(target=die_forgetting, args=(folder := tmp_path / str(commit), commit))
        process.start()
        await asyncio.to_thread(process.join)
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        # Whatever is left of her is either untouched, or known to be unfinished.
        is_begun = any("forget" in problem for problem in problems(folder))
        assert len(problems(folder)) == is_begun and (is_begun or found(folder))
        reported += is_begun
        sender = "nobody" if is_begun else NAME
        if commit % 2:
            await submit_forget(folder, sender, "operator")
            assert_gone(folder)
        async with Host.open(folder, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment)) as host:
            if not commit % 2:
                await host.forget(sender)
            await host.idle()
            assert texts(await host.read_dm("ada", "bob")) == ["Paint the shed", "Painted it blue."]
            assert_gone(folder)
    assert reported >= 4
