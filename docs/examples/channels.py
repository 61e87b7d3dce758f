"""Two bots in a Channel, under the application's own Trigger and Messaging Policy."""

import asyncio

from botharness import Arrival, Draft, Host, LocalEngine, Message, Policy, Revision, Turn, Wake
from botharness.tools import ChannelSend, Reply


async def orchestrator(turn: Turn) -> None:
    for item in turn.items:
        match item:
            case Message(sender="weather"):
                await turn.call(ChannelSend("garden", item.text, mentions=("ada",), cause=item.id))
            case Message(channel="garden"):
                await turn.call(Reply(to=item.id, text=f"Noted: {item.text}"))
            case Revision(kind="edit"):
                await turn.call(Reply(to=item.id, text=f"Changed to: {item.text}"))


def frost_wakes_bob(arrival: Arrival) -> Wake | None:
    is_for_bob = arrival.bot == "bob" and arrival.source == "system"
    return Wake.IMMEDIATE if is_for_bob and "Frost" in arrival.item.text else None


def no_dms_to_bob(draft: Draft) -> str | None:
    return "Talk to bob in the Channel." if draft.to == "bob" else None


policy = Policy(revision="garden-1", triggers=[frost_wakes_bob], forbid=no_dms_to_bob)


async def main() -> None:
    engine = LocalEngine(orchestrator=orchestrator, assignment=orchestrator)
    async with Host.open("profile", engine=engine, policy=policy) as host:
        await host.add_bot("ada")
        await host.add_bot("bob")
        await host.add_channel("garden", bots=["ada", "bob"], humans=["sam"])
        asked = await host.post("garden", "Plant roses", sender="sam", mentions=["ada"])
        await host.wait_reply(asked)

        await host.edit_message(asked, "Plant tulips", sender="sam")
        await host.idle()

        await host.set_channel_mode("bob", "garden", "silent")
        await host.emit("weather", "Sunny")
        await host.emit("weather", "Frost tonight")
        await host.idle()

        for message in (await host.read_channel("garden")).items:
            print(f"{message.sender}: {message.text}")


asyncio.run(main())
