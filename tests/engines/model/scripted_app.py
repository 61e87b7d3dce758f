"""A real Host whose agents use the real OpenAI client against the scripted server."""

import asyncio
from contextlib import asynccontextmanager

from attrs import define
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from botharness import Ask, Host, LocalEngine, Message
from botharness.agents.model import ModelAgent
from botharness.tools import CreateAssignment, Reply, SendAssignmentRequest
from botharness.values.clock import SystemClock
from tests.engines.model_server import ModelServer, call

KEY = "sk-scripted-0123456789"


def client(url, name="scripted"):
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=url, api_key=KEY))


def done(summary="Done."):
    return call("report_to_orchestrator", state="completed", summary=summary)


class HastyClock(SystemClock):
    """Notes every wait, and lets those of under two minutes pass a thousand times faster."""

    def __init__(self):
        self.waits = []

    def call_later(self, seconds, callback):
        self.waits.append(seconds)
        return super().call_later(seconds / 1000 if seconds < 120 else seconds, callback)


class Gate:
    """Holds a scripted answer until the test opens it."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def hold(self, answer):
        self.reached.set()
        await self.opened.wait()
        return answer


def in_order(*answers):
    """A script whose answers may be functions of the request."""
    waiting = list(answers)

    def script(request):
        answer = waiting.pop(0)
        return answer(request) if callable(answer) else answer

    return script


async def relay(turn):
    """An Orchestrator that starts or resumes one Assignment, and passes on all that it hears from it."""
    for item in turn.items:
        if isinstance(item, Message) and "session" in turn.state:
            mode = "next-step" if item.text.startswith("Steer") else None
            await turn.call(SendAssignmentRequest(turn.state["session"], item.text, mode=mode, cause=item.id))
        elif isinstance(item, Message):
            workspace = next((grant.id for grant in turn.workspaces), None)
            model = "other" if "other model" in item.text else None
            created = await turn.call(CreateAssignment(item.text, cause=item.id, workspace=workspace, model=model))
            turn.state["session"] = created.session_id
        else:
            label = "ask" if isinstance(item, Ask) else getattr(item, "kind", None) or item.state
            await turn.call(Reply(to=item.root_id, text=f"{label}: {item.text}"))


@define
class ScriptedApp:
    host: Host
    server: ModelServer

    async def send(self, text):
        return await self.host.send_dm("ada", text, sender="sam")

    async def say(self, text):
        """The first reply to `text`."""
        return (await self.host.wait_reply(await self.send(text))).text

    async def row(self):
        await self.host.idle()
        return (await self.host.assignments("ada", history=True)).items[0]


@asynccontextmanager
async def scripted_app(folder, script, *, orchestrator=relay, clock=None, **options):
    """With `orchestrator=None`, the model takes both roles."""
    async with ModelServer(script) as server:
        options.setdefault("models", {})
        options["models"] = {name: client(server.url, name) for name in options["models"]}
        agent = ModelAgent(client(server.url), **options)
        engine = LocalEngine(orchestrator=orchestrator or agent, assignment=agent)
        async with Host.open(folder / "profile", engine=engine, clock=clock or SystemClock()) as host:
            await host.add_bot("ada")
            yield ScriptedApp(host, server)
