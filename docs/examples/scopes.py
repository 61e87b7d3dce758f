"""One bot serves two people, and keeps what each of them said apart."""

import asyncio

from botharness import Draft, Host, LocalEngine, Message, Policy, Refused, Turn
from botharness.tools import Reply, SendDm


async def orchestrator(turn: Turn) -> None:
    notes = turn.state.setdefault("notes", {})
    for item in turn.items:
        if not isinstance(item, Message):
            continue
        if item.text.startswith("Tell "):
            _, to, text = item.text.split(maxsplit=2)
            try:
                await turn.call(SendDm(to, text, cause=item.id))
                answer = "Sent."
            except Refused as refusal:
                answer = refusal.code
        else:
            notes[item.id] = item.text
            answer = " / ".join(notes.values())
        await turn.call(Reply(item.id, answer))


def anyone_may_reach_the_manager(draft: Draft) -> bool:
    return draft.to == "lee"


policy = Policy(revision="desk-1", allow=anyone_may_reach_the_manager)


async def main() -> None:
    async def say(sender: str, text: str) -> str:
        return (await host.wait_reply(await host.send_dm("ada", text, sender=sender))).text

    engine = LocalEngine(orchestrator=orchestrator, assignment=orchestrator)
    async with Host.open("profile", engine=engine, policy=policy) as host:
        await host.add_bot("ada")
        assert await say("sam", "I earn 50") == "I earn 50"
        assert await say("kim", "Hello") == "Hello"
        assert await say("sam", "Or 60") == "I earn 50 / Or 60"

        await say("lee", "I am the manager")
        assert await say("sam", "Tell kim hello") == "not-found"
        assert await say("sam", "Tell lee I want a raise") == "Sent."

        await host.idle()
        await host.set_scope("ada", "shared")
        await say("sam", "Lunch is at one")
        assert await say("kim", "Noted") == "Lunch is at one / Noted"


asyncio.run(main())
