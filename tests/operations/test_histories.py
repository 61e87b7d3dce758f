"""Backup and pruning of a profile that the real DSH runtime wrote."""

import asyncio

from botharness import Host
from botharness.operations.backup import backup, restore
from botharness.operations.prune import Retention, prune

from ..engines.dsh.servers import SERVERS, engine_for
from ..engines.model_server import call, say
from .stage import problems


def script(request):
    if request.system.startswith("You are a subagent"):
        return say("The shed is red.")
    if "run_subagent" in request.tools:
        done = call("report_to_orchestrator", state="completed", summary="It is red.")
        return done if request.results else call("run_subagent", task="Look")
    if "Look at the shed" in request.text and not request.results:
        return call("create_assignment", purpose="Find the colour")
    return say("Noted.")


async def test_a_models_history_is_restored_and_goes_with_its_session(tmp_path):
    def histories(name):
        return sorted(path.parent.name for path in (tmp_path / name).rglob("*.jsonl"))

    async with SERVERS["messages"](script) as server:
        async with Host.open(tmp_path / "live", engine=engine_for(server)()) as host:
            await host.add_bot("ada")
            await host.send_dm("ada", "Look at the shed", sender="sam")
            await host.idle()
        for path in (tmp_path / "live").rglob("*.jsonl"):
            with path.open("ab") as file:
                file.write(b'{"type":"half a li')
        await asyncio.to_thread(backup, tmp_path / "live", tmp_path / "backup")
        restore(tmp_path / "backup", tmp_path / "new")
        assert histories("new") == histories("live") and len(histories("new")) == 3
        assert all(path.read_bytes().endswith(b"\n") for path in (tmp_path / "new").rglob("*.jsonl"))

        async with Host.open(tmp_path / "new", engine=engine_for(server)()) as host:
            await host.resume()
            await host.send_dm("ada", "Thank you", sender="sam")
            await host.idle()
            assert "Find the colour" in str(server.requests[-1].messages)
            assert (await prune(host, Retention(older_than=0, finished_assignments=True))).assignments == 1
    assert len(histories("new")) == 1 and problems(tmp_path / "new") == {}
