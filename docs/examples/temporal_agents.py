"""The agents, which run on the workers: `botharness worker temporal_agents.py --task-queue primes`."""

from botharness import Message, Notice, Report, Turn
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator


async def orchestrator(turn: Turn) -> None:
    for item in turn.items:
        match item:
            case Message():
                await turn.call(CreateAssignment(purpose=item.text, cause=item.id))
            case Report(state="completed" | "failed") | Notice():
                await turn.call(Reply(to=item.root_id, text=item.text))


async def assignment(turn: Turn) -> None:
    limit = int(turn.items[-1].text)
    primes = sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, limit))
    await turn.call(ReportToOrchestrator(state="completed", summary=f"There are {primes:,} primes below {limit:,}."))
