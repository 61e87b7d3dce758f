"""The inspector's server, as a browser or a command meets it."""

from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from botharness.diagrams import picture_of
from botharness.diagrams.dot import svg_stamp
from botharness.machines import MACHINES
from botharness.values.text import MAX_TEXT_BYTES
from botharness.web.inspector import inspecting, viewing
from botharness.web.inspector.views import drawing


@asynccontextmanager
async def client_of(server):
    async with server as link:
        url = urlsplit(link)
        headers = {"Authorization": f"Bearer {url.fragment.removeprefix('token=')}"}
        async with httpx.AsyncClient(base_url=f"http://{url.netloc}", headers=headers, trust_env=False) as client:
            yield client


@pytest.fixture
async def client(team):
    async with client_of(inspecting(team.host)) as client:
        yield client


def refusal(response):
    return response.status_code, response.json()["code"]


DM = {"actor": "kim", "bot": "ada", "text": "Hello"}


@pytest.mark.parametrize("name", MACHINES)
def test_the_shipped_drawings_are_those_of_the_machines(name):
    assert drawing(name).startswith(svg_stamp(picture_of(name))), "run botharness diagrams"


async def test_it_listens_on_loopback_and_answers_only_its_own_page_with_the_token(team, client):
    assert client.base_url.host == "127.0.0.1"
    for headers, expected in (
        ({"Authorization": ""}, (401, "unauthorized")),
        ({"Authorization": b"Bearer \xfc"}, (401, "unauthorized")),
        ({"Host": "example.invalid"}, (403, "wrong-host")),
        ({"Host": "127.0.0.1.example.invalid:80"}, (403, "wrong-host")),
        ({"Origin": "http://example.invalid"}, (403, "wrong-origin")),
        ({"Origin": "http://127.0.0.1:1"}, (403, "wrong-origin")),
        ({"Origin": "null"}, (403, "wrong-origin")),
    ):
        assert refusal(await client.get("/api/status", headers=headers)) == expected
        assert refusal(await client.post("/api/changes/Say", json=DM, headers=headers)) == expected
        assert refusal(await client.post("/api/prune", json={}, headers=headers)) == expected
    assert await team.host.read_dm("ada", "kim") == []
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert (await client.post("/api/changes/Say", json=DM, headers=tunnel)).status_code == 200


async def test_only_the_pages_own_files_are_served(client):
    page = await client.get("/", headers={"Authorization": ""})
    assert page.status_code == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    for path in ("/app.py", "/..%2Fapp.py", "/api/secrets"):
        assert refusal(await client.get(path)) == (404, "not-found")


async def test_bad_input_is_refused_with_its_cause(team, client):
    for name, body, code in (
        ("Say", {"content": b"\xff"}, "invalid-arguments"),
        ("Say", {"content": b"[" * 100_000}, "invalid-arguments"),
        ("Say", {"json": ["ada"]}, "invalid-arguments"),
        ("Say", {"json": {**DM, "urgent": True}}, "invalid-arguments"),
        ("Say", {"json": {**DM, "text": 5}}, "invalid-arguments"),
        ("Say", {"json": {**DM, "text": "x" * (MAX_TEXT_BYTES + 1)}}, "too-large"),
        ("Configure", {"json": {"actor": "kim", "assignment_limit": "4"}}, "invalid-arguments"),
        ("Grant", {"json": {"actor": "kim", "bot": "ada", "folder": ".", "shell": "false"}}, "invalid-arguments"),
        ("RemoveBot", {"json": DM}, "not-found"),
    ):
        assert refusal(await client.post(f"/api/changes/{name}", **body))[1] == code
    assert refusal(await client.post("/api/prune", json={"actor": "kim", "older_than": -1}))[1] == "invalid-arguments"
    for path, code in (
        ("assignments?cursor=x", "invalid-cursor"),
        ("assignments?liveness=asleep", "invalid-arguments"),
        ("messages?id=c999", "not-found"),
        ("messages?bot=nobody", "not-found"),
        ("trace", "not-found"),
    ):
        assert refusal(await client.get(f"/api/{path}"))[1] == code
    assert await team.journal() == [] and await team.host.workspaces("ada") == ()


async def test_a_viewer_changes_nothing_and_follows_a_host_that_comes_and_goes(team):
    async with client_of(viewing(team.folder)) as client:
        assert refusal(await client.post("/api/changes/Say", json=DM)) == (403, "read-only")
        pulses = [(await client.get("/api/pulse")).json()]
        for step in (team.pause, team.waiting, team.close):
            await step()
            pulses.append((await client.get("/api/pulse")).json())
        assert [pulses.index(pulse) for pulse in pulses] == [0, 0, 2, 3]
        assert (await client.get("/api/census")).json()["ask"] == {"open": 1}
        await team.restart()
    assert not (team.folder / "control").exists()
