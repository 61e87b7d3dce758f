"""Text stays text. Prompts, terminals and pages test their own rendering of it."""

import pytest

from botharness.tools import InboxRead, InspectAssignment, Reply
from botharness.values.text import printable

from ..team import texts

EXACT = [
    "粉刷 מחסן सायबान 👩‍👩‍👧 e\u0301 é",
    "\ufeff lead\r\n\ttrail \n",
    "nul\0inside",
    "'); DROP TABLE events; -- %s {0} ?1",
    "\x1b[2J <b>@bob</b> \u202e",
    "007",
    "null",
]


@pytest.mark.parametrize(
    ("sent", "kept"),
    [*zip(EXACT, EXACT, strict=True), ("a\ud83db\ude00", "a\ufffdb\ufffd"), ("\ud83d\ude00", "😀")],
    ids=ascii,
)
async def test_text_comes_back_exactly_but_for_half_a_surrogate_pair(team, sent, kept):
    await team.host.add_bot(sent, instructions=sent)
    turn = await team.wake(sent, bot=sent, sender=sent)
    await turn.create(sent, continuity_key=sent)
    await turn.call(Reply(turn.items[0].id, sent))
    await turn.end()
    work = await team.assignment.turn()
    ask = await work.ask(sent)
    await work.end()
    await team.crash()
    [asked] = await team.heard()
    await team.host.answer(ask, sent, sender=sent)
    again = await team.assignment.turn()
    await again.end(sent)
    last = await team.orchestrator.turn()

    [row], said = await team.rows(sent), await team.host.read_dm(sent, sent)
    assert {*texts([*turn.items, *work.items, asked, *again.items, *last.items, *said])} == {kept}
    assert {last.bot, last.session.instructions, said[0].sender, row.purpose, row.continuity_key} == {kept}
    assert (await last.call(InboxRead(ask))).text == kept


async def test_half_a_surrogate_pair_in_an_error_a_refusal_or_the_state_breaks_nothing(team):
    work = await team.working()
    work.state["half"] = "\ud83d"
    await work.fail(ValueError("\ud83d"))
    turn = await team.orchestrator.turn()

    assert texts(turn.items) == ["ValueError: \ufffd"]
    for name, arguments in (("inbox_read", {"id": "\ud83d"}), ("inbox_list", {"\ud83d": 1})):
        assert (await turn.call_json(name, arguments))["message"].encode()
    assert (await turn.call(InspectAssignment(work.session_id))).events


async def test_no_preview_or_page_cuts_a_character(team):
    text = "x" + "😀" * 20_000
    await (await team.working()).complete(text)
    turn = await team.orchestrator.turn()

    first = await turn.call(InboxRead(turn.items[0].id))
    rest = await turn.call(InboxRead(turn.items[0].id, first.next_offset))

    assert turn.items[0].preview.startswith(text[:400] + "…") and first.text + rest.text == text


async def test_name_in_a_dm_is_no_mention(team):
    await team.host.add_bot("bob")
    turn = await team.wake("@bob wake up")
    await turn.call(Reply(turn.items[0].id, "@bob wake up"))
    await turn.end()
    assert await team.heard() == []


def test_terminal_controls_are_spelled_out():
    assert printable("a\x1b[2J\r\x9b\u202e字\n") == "a\\x1b[2J\\r\\x9b\\u202e字\n"
