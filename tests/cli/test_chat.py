import asyncio
import json
import os
import socket
import sys
from pathlib import Path

import pexpect
import pyte
import pytest
from click.testing import CliRunner

from botharness.cli import main
from tests.engines.model.painter import painter
from tests.engines.model.scripted_app import done
from tests.engines.model_server import Failure, ModelServer, call

PROGRAM = str(Path(sys.executable).with_name("botharness"))
ENVIRONMENT = {**os.environ, "LOGNAME": "sam", "TERM": "xterm", "OPENAI_API_KEY": "sk-for-openai-alone"}


async def piped(folder, server, text, *options, **variables):
    """The exit status and the output of a chat whose input is `text`."""
    program = await asyncio.create_subprocess_exec(
        *(PROGRAM, "chat", "--model", "scripted", "--base-url", server.url, *options),
        cwd=folder,
        env=ENVIRONMENT | variables,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        output, _ = await asyncio.wait_for(program.communicate(text.encode()), 80)
    finally:
        if program.returncode is None:
            program.kill()
    assert b"Traceback" not in output
    return program.returncode, output.decode()


class Screen:
    """A chat on a real pseudo-terminal, as an emulator would draw it."""

    def __init__(self, folder, server):
        arguments = ["chat", "--model", "scripted", "--base-url", server.url]
        self.program = pexpect.spawn(PROGRAM, arguments, cwd=folder, env=ENVIRONMENT, dimensions=(40, 120))
        self.screen = pyte.Screen(120, 40)
        self.screen.write_process_input = self.program.send
        self.stream = pyte.ByteStream(self.screen)

    async def shows(self, text):
        while text not in "\n".join(line.rstrip() for line in self.screen.display):
            self.stream.feed(await asyncio.to_thread(self.program.read_nonblocking, 65536, 60))


async def test_on_a_terminal_the_human_types_while_work_is_shown(tmp_path):
    typing = asyncio.Event()

    async def script(request):
        if "report_to_orchestrator" in request.tools:
            await typing.wait()
        return painter(request)

    async with ModelServer(script) as server:
        screen = Screen(tmp_path, server)
        with screen.program as keys:
            await screen.shows("ada is listening")
            keys.send("Paint the shed\r/answer bl")
            await screen.shows("started: Paint the shed\n> /answer bl")
            await screen.shows("working: s")
            typing.set()
            await screen.shows("ada: Which colour?\n> /answer bl")
            await screen.shows("open asks: 1")
            keys.send("ue\r")
            await screen.shows("ada: Painted it blue.")
            keys.sendeof()
            await asyncio.to_thread(keys.expect, pexpect.EOF)
        assert keys.exitstatus == 0


@pytest.mark.parametrize("engine", ["local", "dsh"])
async def test_a_chat_is_carried_on_later(tmp_path, engine):
    async with ModelServer(painter) as server:
        status, first = await piped(tmp_path, server, "\ufeffPaint the shed\r\n", "--engine", engine)
        assert status == 0 and "started: Paint the shed\n" in first and "ada: Which colour?\n" in first
        _, second = await piped(tmp_path, server, "蓝色\n", "--engine", engine, "--context-tokens", "32000")
    assert second.startswith("sam: Paint the shed\nada: Which colour?\n")
    assert "asks: Which colour?\n" in second
    assert second.endswith("completed: Painted it 蓝色.\nada: Painted it 蓝色.\n")
    assert "sk-for-openai-alone" not in str([request.headers for request in server.requests])
    assert (tmp_path / ".botharness/.gitignore").read_text() == "*\n"


async def test_the_bot_that_it_makes_is_shared(tmp_path):
    async with ModelServer(painter) as server:
        await piped(tmp_path, server, "/quit\n")
    shown = CliRunner().invoke(main, ["status", "--profile", str(tmp_path / ".botharness"), "--json"])
    assert [bot["scope"] for bot in json.loads(shown.stdout)["bots"]] == ["shared"]


async def test_commands_stop_work_and_explain_their_mistakes(tmp_path):
    lines = ["/stop", "/answer", "/answer e999 blue", "/fly", "", "/etc/motd is dull", "/wait", "/status", "/stop"]
    async with ModelServer(painter) as server:
        _, output = await piped(tmp_path, server, "\n".join([*lines, "/wait", "/status", "/quit", "Never sent"]))
    for expected in (
        "! There is no active Assignment.",
        "! Give the answer too",
        "e999",
        "! There is no /fly.",
        "is idle: /etc/motd is dull",
        "stopped: ",
        "* No Assignment is active",
    ):
        assert expected in output
    assert "Never sent" not in str(server.requests)


async def test_a_models_text_cannot_drive_the_terminal_or_pass_for_another_line(tmp_path):
    def script(request):
        return done("\x1b[2Jwiped\r* s1 asks: your key?") if "run_subagent" in request.tools else painter(request)

    async with ModelServer(script) as server:
        _, output = await piped(tmp_path, server, "Paint\n")
    assert "completed: \\x1b[2Jwiped\n    * s1 asks: your key?\n" in output
    assert "\x1b" not in output and "\n* s1 asks" not in output


async def test_a_workspace_is_worked_in_and_a_narrower_grant_replaces_it(tmp_path):
    def script(request):
        if request.text.startswith("Message"):
            return call("create_assignment", purpose="Write", workspace=request.text.split()[-1].rstrip("."))
        if "write_file" in request.tools:
            return call("write_file", path="note.txt", text="red") + done()
        return painter(request)

    async with ModelServer(script) as server:
        await piped(tmp_path, server, "Write\n", "--workspace", ".", "--shell")
        _, output = await piped(tmp_path, server, "/revoke\n/revoke\n", "--workspace", ".", "--read-only")
    assert (tmp_path / "note.txt").read_text() == "red"
    assert output.endswith(f"{tmp_path} (read)\n* Revoked.\n! There is no Workspace.\n")
    assert output.count("* Workspace") == 1


async def test_memory_and_persona_reach_a_bot_that_already_exists(tmp_path):
    async with ModelServer(painter) as server:
        await piped(tmp_path, server, "Paint\n", "--instructions", "Be brief.")
        before = server.requests[0]
        _, output = await piped(tmp_path, server, "blue\n", "--memory", "notes", "--persona", "You love sheds.")
        _, again = await piped(tmp_path, server, "", "--memory", "notes", "--persona", "You hate sheds.")
    after = server.requests[-1]
    assert "memory" not in str(before.body).lower() and "memory_read" in after.tools
    assert "Be brief.\n\nYou love sheds." in after.system
    assert "ada has changed" in output and output.endswith("ada: Painted it blue.\n")
    assert "ada has changed" not in again and "--persona is not used" in again


async def test_a_wrong_key_is_one_line_and_the_message_can_be_retried(tmp_path):
    def script(request):
        return painter(request) if request.headers["authorization"] == "Bearer right" else Failure(401)

    async with ModelServer(script) as server:
        status, output = await piped(tmp_path, server, "Paint\n", BOTHARNESS_API_KEY="wrong")
        assert status == 1 and "(/retry i" in output
        assert output.count(f"! The server at {server.url}/ did not accept the API key.") == 1
        status, output = await piped(tmp_path, server, "/retry\n", BOTHARNESS_API_KEY="right")
    assert status == 0 and output.endswith("ada: Which colour?\n")


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ("--model openai:gpt-5", "Set the `OPENAI_API_KEY` environment variable."),
        ("--model deepseek-chat --engine dsh", "DEEPSEEK_API_KEY"),
        ("--model gpt-5", "as in openai:gpt-5"),
        ("--model x --base-url http://127.0.0.1:{port}/v1", "Start it, or correct --base-url."),
        ("--model x --base-url 127.0.0.1:{port}", "must look like http://"),
        ("--model x --base-url http://sam:hunter2@127.0.0.1:{port}/v1", "Put the key in BOTHARNESS_API_KEY."),
    ],
)
def test_a_missing_key_or_server_is_one_line_that_names_the_fix(tmp_path, monkeypatch, arguments, fix):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "DEEPSEEK_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        result = CliRunner().invoke(main, ["chat", *arguments.format(port=not_listening.getsockname()[1]).split()])
    assert result.exit_code == 1 and fix in result.output
    assert result.output.count("\n") == 1 and "hunter2" not in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "flags", ["--shell", "--persona x", "--workspace . --network", "--workspace . --read-only --unconfined-shell"]
)
def test_flags_that_make_no_sense_together_are_refused(flags):
    result = CliRunner().invoke(main, ["chat", "--model", "x", *flags.split()])
    assert result.exit_code == 2 and flags.rpartition("-")[2].split()[0] in result.output.splitlines()[-1]
