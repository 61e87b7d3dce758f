"""The inspector in a real Chromium."""

import asyncio
import re

import pytest
from playwright.async_api import async_playwright, expect

from botharness.engines.protocol import SubagentChanged, TokensUsed
from botharness.operations.backup import backup
from botharness.testing.harness import Harness
from botharness.tools import Reply
from botharness.web.inspector import inspecting, viewing

from ..benchmarks.profiles import build
from ..programs import require
from ..team import Team, texts

CHROMIUM = require("chromium")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
HOSTILE = '<img src=x onerror="document.title=1"><b>bold</b>'
PAGES = ("Overview", "Inbox", "Assignments", "Conversations", "Machines", "Tokens", "Settings")

expect.set_options(timeout=30_000)


@pytest.fixture
async def page():
    """A page that must raise no error, break no content policy, and ask no other machine for anything."""
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = await browser.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: said.text.startswith("Failed to load resource") or faults.append(said.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        await browser.close()
    assert faults == []


@pytest.fixture
async def live(team, page):
    async with inspecting(team.host) as url:
        await page.goto(url)
        await expect(page.get_by_text("A Host is running")).to_be_visible()
        yield page


async def go(page, name):
    await page.locator("#side nav").get_by_role("link", name=name).click()
    await expect(page.get_by_role("heading", name=name, exact=True, level=1)).to_be_visible()


async def trace(page, id):
    await page.get_by_label("Trace an id").fill(id)
    await page.keyboard.press("Enter")
    await expect(page.locator("header .id")).to_have_text(id)


async def test_answering_an_ask_moves_its_state_on_the_diagram(team, live):
    ask = await team.waiting()
    await expect(live.locator(".count[data-key=idle]")).to_have_text("1")
    await expect(live).to_have_title(re.compile(r"^\(1\)"))
    await trace(live, ask.id)
    await expect(live.locator(".state.current")).to_have_id("ask-open")
    hold = team.engine.hold_next()
    await live.get_by_label("Your answer").fill("Blue")
    await live.get_by_role("button", name="Answer").click()
    await expect(live.locator(".state.current")).to_have_id("ask-answering")
    hold.release()
    await expect(live.locator(".state.current")).to_have_id("ask-answered")
    lit = await live.locator(".edge.lit").evaluate_all("edges => edges.map(edge => edge.id)")
    assert sorted(lit) == ["ask-answering--answered", "ask-open--answering"]
    assert texts((await team.assignment.turn()).items) == ["Blue"]
    await go(live, "Overview")
    await expect(live.locator(".count[data-key=running]")).to_have_text("1")
    await expect(live.locator(".count[data-key=idle]")).to_have_count(0)

    await trace(live, ask.session_id)
    await live.get_by_role("button", name="Stop").click()
    await expect(live.locator(".state.current")).to_have_id("liveness-stopping")


async def test_turns_asks_and_grants_show_whose_they_are(team, live, tmp_path_factory):
    await team.waiting()
    await team.host.grant_workspace("ada", tmp_path_factory.mktemp("shed"), conversation="human:kim")
    await team.wake(), await team.wake(sender="kim")
    await expect(live.locator("section[data-key=ada]")).to_contain_text("Scope: conversation")
    await expect(live.locator("section[data-key=ada]")).to_contain_text("Turns: 2 running, 0 queued")
    await go(live, "Inbox")
    await expect(live.locator("article")).to_contain_text("For sam · ada and sam")
    await go(live, "Settings")
    await expect(live.get_by_text("read, only in ada and kim")).to_be_visible()


async def test_a_draft_stays_with_its_ask_through_updates_and_a_refusal_and_a_repair_is_retried(team, live):
    first, second = await team.waiting("First"), await team.waiting("Second")
    await go(live, "Inbox")
    box = live.locator(f"article[data-key={second.id}]").get_by_label("Your answer")
    await box.fill("Sky")
    await team.host.answer(first.id, "Red", sender="sam")
    work = await team.assignment.turn()
    await expect(live.get_by_label("Your answer")).to_have_count(1)
    await live.keyboard.type(" blue")
    await team.host.configure(assignment_limit=1)
    await live.keyboard.press("Enter")
    await expect(live.get_by_role("status")).to_contain_text("the limit is 1")
    await expect(box).to_have_value("Sky blue")

    await work.complete()
    team.engine.refuse_next()
    await box.press("Enter")
    await live.get_by_role("button", name="Retry").click()
    assert texts((await team.assignment.turn()).items) == ["Sky blue"]
    await expect(live.get_by_text("Nothing waits for you")).to_be_visible()


async def test_a_human_sets_the_limit_and_talks_to_a_bot_under_their_own_name(team, live):
    await go(live, "Settings")
    await live.get_by_label("Your name").fill("kim")
    await live.get_by_label("Assignment Concurrency Limit").fill("5")
    await live.get_by_role("button", name="Save").click()
    await expect(live.get_by_role("status")).to_have_text("The limit is 5.")
    assert [(entry.actor, entry.detail) for entry in await team.host.audit()][-1] == ("kim", "assignment_limit=5")
    await go(live, "Conversations")
    await live.get_by_label("Message ada as kim").fill("Hello")
    await live.keyboard.press("Enter")
    turn = await team.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "Hello, Kim"))
    await expect(live.locator(".bubble .text")).to_have_text(["Hello, Kim", "Hello"])
    await expect(live.get_by_label("Message ada as kim")).to_have_value("")


async def test_every_page_shows_text_as_text_and_viewing_is_not_observation(team, live):
    await team.host.add_bot(HOSTILE)
    await team.host.set_wake(HOSTILE, "ask", "none")
    turn = await team.wake(HOSTILE, bot=HOSTILE, sender=HOSTILE)
    await turn.create(HOSTILE)
    await turn.end()
    work = await team.assignment.turn()
    work.port.emit(SubagentChanged(work.session_id, "a", True, None, "Parent"))
    work.port.emit(SubagentChanged(work.session_id, "b", True, "a", HOSTILE))
    work.port.emit(TokensUsed(work.session_id, 1200, 34))
    await work.ask(HOSTILE)
    before = await team.journal()
    await expect(live.locator(".tree .tree .tree")).to_contain_text(HOSTILE)
    for name in PAGES:
        await go(live, name)
        if name not in ("Machines", "Settings"):
            await expect(live.locator("main")).to_contain_text(HOSTILE)
        await expect(live.locator("main img")).to_have_count(0)
    await trace(live, work.session_id)
    await expect(live.locator("h1")).to_have_text(HOSTILE)
    await expect(live.locator("header")).to_contain_text("1,200 tokens in")
    assert await team.journal() == before


async def test_without_the_token_nothing_is_shown_and_a_lost_server_is_named(team, page):
    async with inspecting(team.host) as url:
        await page.goto(url.partition("#")[0])
        await expect(page.locator("main")).to_contain_text("Open the link that the command printed")
        await page.goto(url)
        await expect(page.get_by_role("heading", name="ada")).to_be_visible()
        assert "token" not in page.url
    await expect(page.locator(".lamp")).to_have_text("The inspector's server does not answer.")


async def test_a_restored_profile_says_that_it_is_paused_and_is_resumed_beside_its_grants(team, page, tmp_path_factory):
    await team.wake("Paint the shed")
    backup(team.folder, folder := tmp_path_factory.mktemp("copy"))
    async with Harness(folder) as harness, inspecting((copy := await Team(harness).open()).host) as url:
        await page.goto(url)
        await page.get_by_role("link", name="grants").click()
        await page.get_by_role("button", name="Resume").click()
        assert texts((await copy.orchestrator.turn()).items) == ["Paint the shed"]


async def test_ten_thousand_assignments_are_counted_and_paged_and_a_viewer_offers_no_change(page, tmp_path):
    folder = await asyncio.to_thread(build, tmp_path / "large", assignments=10_000, open_asks=1)
    async with viewing(folder) as url:
        await page.goto(url)
        await expect(page.locator(".count[data-key=idle]")).to_have_text("10,009")
        await go(page, "Assignments")
        await page.get_by_role("link", name="all", exact=True).click()
        await expect(page.locator("tbody tr")).to_have_count(50)
        first = await page.locator("tbody .id").first.text_content()
        await page.get_by_role("link", name="Next page").click()
        await expect(page.locator("tbody .id").first).not_to_have_text(first)
        for name in PAGES:
            await go(page, name)
            await expect(page.locator("main :is(form, button, input)")).to_have_count(0)
