import asyncio
import logging
import subprocess
import sys
from functools import partial
from pathlib import Path

import apsw
import pytest

from botharness import LocalEngine
from botharness.testing import fixtures

from ..team import assignment, kinds, orchestrator, refused, texts

EXAMPLE = Path(__file__).parents[2] / "docs/examples/test_painter.py"


async def test_crash_loses_a_command_that_is_not_committed_and_never_acknowledges_it(team):
    sending = asyncio.create_task(team.send("Lost"))
    await asyncio.sleep(0)
    await team.crash()

    with refused("host-closed", "harness.host"):
        await sending
    assert await team.host.read_dm("ada", "sam") == []


@pytest.mark.parametrize(("ending", "kept"), [("crash", {"step": 1}), ("restart", {"step": 2})])
async def test_crash_skips_what_a_graceful_close_would_save(team, ending, kept):
    work = await team.working()
    work.state["step"] = 1
    await work.report("progress")
    work.state["step"] = 2

    await getattr(team, ending)()

    await (await team.orchestrator.turn()).request(work.session_id)
    assert (await team.assignment.turn()).state == kept


async def test_crash_gives_no_grace_and_a_restart_does(team):
    await team.working()
    began = team.clock.now()
    await team.crash(downtime=100)
    assert team.clock.now() == began + 100

    await team.orchestrator.turn()
    await team.restart()
    assert team.clock.now() == began + 105


async def test_caller_that_waits_on_a_host_that_crashes_by_itself_is_refused(team):
    work = await team.working()
    team.crash_after(commits=0)
    work.over.set_result(None)
    with refused("host-closed"):
        await team.host.wait_reply(work.items[0].root_id)


async def test_crash_during_the_grace_of_a_restart_still_reopens(team):
    turn, _ = await team.working(), await team.wake()
    team.clock.call_later(1, lambda: turn.over.set_result(None))
    await team.pause()
    team.crash_after(commits=0)
    await team.restart()
    assert (team.crashes, sorted(kinds(await team.heard()))) == (1, ["interrupted", "message"])


async def test_crash_is_silent_and_leaves_nothing_behind(harness, caplog):
    tasks, hooks = asyncio.all_tasks(), list(apsw.connection_hooks)
    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")
    await host.send_dm("ada", "Paint", sender="sam")
    harness.crash_after(commits=3)
    await harness.settle()
    await harness.close()

    logging.getLogger("mine").warning("Still heard")
    assert (harness.crashes, caplog.messages) == (1, ["Still heard"])
    assert (asyncio.all_tasks(), apsw.connection_hooks) == (tasks, hooks)


async def test_settle_skips_the_waits_between_retries(harness):
    async def broken(turn):
        raise RuntimeError

    host = await harness.open(orchestrator=broken, assignment=broken)
    await host.add_bot("ada")
    await host.send_dm("ada", "Paint", sender="sam")
    began = harness.clock.now()
    await harness.settle()

    assert (harness.clock.now() - began, len(await host.repairs())) == (6, 1)


async def test_each_life_gets_a_new_engine(harness):
    await harness.open(engine=partial(LocalEngine, orchestrator=orchestrator, assignment=assignment))
    first = harness.engine.inner
    await harness.crash()
    assert harness.engine.inner is not first


async def test_open_needs_two_agents_or_an_engine_and_only_once(team):
    with refused("profile-locked"):
        await team.open()
    await team.close()
    with refused("invalid-arguments", "engine"):
        await team.harness.open(orchestrator=orchestrator)


@pytest.mark.parametrize("accepted", [False, True])
async def test_held_delivery_goes_on_when_released(team, accepted):
    hold = team.engine.hold_next(accepted=accepted)
    turn = await team.wake()
    session = await turn.create("Paint")
    await turn.end()
    delivery = await hold.reached()
    assert (texts(delivery.items), await team.liveness(session)) == (["Paint"], "starting")
    assert await team.engine.lookup(session, delivery.id) == ("accepted" if accepted else "absent")

    hold.release()

    await (await team.assignment.turn()).complete()
    assert kinds(await team.heard()) == ["completed"]


def run_pytest(folder, *arguments, before=""):
    """pytest as a user has it: no settings, and the plugin under its installed name."""
    (folder / "pytest_botharness.py").write_text(Path(fixtures.__file__).read_text())
    program = f"import sys, pytest\n{before}\nsys.exit(pytest.main(sys.argv[1:]))"
    options = ["-q", "--disable-plugin-autoload", "-p", "pytest_botharness"]
    command = [sys.executable, "-c", program, *options, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_documented_example_passes(tmp_path):
    (tmp_path / EXAMPLE.name).write_text(EXAMPLE.read_text())
    assert "11 passed" in run_pytest(tmp_path, "-p", "pytest_asyncio.plugin").stdout


def test_plugin_imports_nothing_until_used_and_names_the_missing_extra(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import sys\ndef test_unrelated(): assert 'botharness' not in sys.modules\ndef test_bot(harness): pass\n"
    )
    shown = run_pytest(tmp_path, before="sys.modules['pytest_asyncio'] = None").stdout
    assert "1 passed, 1 error" in shown and "[testing]" in shown
