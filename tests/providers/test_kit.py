"""The kit passes a sound provider from a user's own folder, and fails each broken one."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "own_provider.py"

BROKEN = """
import asyncio
from uuid import uuid4

import pytest
from attrs import evolve
from own_provider import FakePager, PagerProvider

from botharness.providers.protocol import ReplyRoute, SendRefused, SendUnknown
from botharness.testing.provider_kit import ProviderConformance


class AcksEarly(PagerProvider):
    async def start(self, host):
        async def listener(event):
            asyncio.ensure_future(host.ingest(event))
        self._client.listener = listener


class Dedupes(PagerProvider):
    async def start(self, host):
        seen = set()
        async def listener(event):
            if event.message_id not in seen:
                seen.add(event.message_id)
                await host.ingest(event)
        self._client.listener = listener


class Reroutes(PagerProvider):
    async def send(self, outgoing):
        if isinstance(outcome := await super().send(outgoing), SendRefused):
            return await super().send(evolve(outgoing, route=ReplyRoute(outgoing.route.chat_id)))
        return outcome


class DropsTheKey(PagerProvider):
    async def send(self, outgoing):
        return await super().send(evolve(outgoing, key=uuid4().hex))


class CallsUnknownRefused(PagerProvider):
    async def send(self, outgoing):
        outcome = await super().send(outgoing)
        return SendRefused("Lost", temporary=True) if isinstance(outcome, SendUnknown) else outcome


class CutsCharacters(PagerProvider):
    def parts(self, text):
        return [text[start : start + 999] for start in range(0, len(text), 999)]


class Leaks(PagerProvider):
    def __repr__(self):
        return "Pager(token='hunter2')"


class Test(ProviderConformance):
    @pytest.fixture(params=PagerProvider.__subclasses__(), ids=lambda kind: kind.__name__)
    def service(self, request):
        service = FakePager(request.param)
        service.secrets = ["hunter2"]
        return service
"""


@pytest.fixture
def run(tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    return lambda *arguments: subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)


def test_example_passes_with_no_pytest_settings(run):
    result = run("own_provider.py")
    assert result.returncode == 0, result.stdout
    assert re.search(r"\n\d\d passed in", result.stdout), result.stdout


def test_each_broken_provider_fails_the_promise_that_it_breaks(run, tmp_path):
    (tmp_path / "test_broken.py").write_text(BROKEN)
    output = run("-m", "pytest", "-q", "--tb=no", "-rf").stdout
    assert set(re.findall(r"FAILED \S+::test_(\w+)\[(\w+)", output)) >= {
        ("acknowledges_only_after_the_commit", "AcksEarly"),
        ("event_that_was_not_stored_comes_again", "AcksEarly"),
        ("event_that_was_not_stored_comes_again", "Dedupes"),
        ("refusal_for_good_is_not_rerouted", "Reroutes"),
        ("rate_limit_is_reported_not_waited_out", "Reroutes"),
        ("lost_answer_is_unknown_and_safe_to_repeat_if_declared", "DropsTheKey"),
        ("lost_answer_is_unknown_and_safe_to_repeat_if_declared", "CallsUnknownRefused"),
        ("long_text_goes_in_parts_that_fit", "CutsCharacters"),
        ("secrets_are_never_shown", "Leaks"),
    }, output


def test_seam_imports_no_extra_and_a_missing_one_is_named(run):
    script = """
import sys
sys.modules.update(dict.fromkeys(["aiohttp", "yarl", "regex", "standardwebhooks", "cryptography", "google"]))
import botharness.providers.protocol
for name in ("feishu", "webhook"):
    try:
        __import__("botharness.providers." + name)
    except ModuleNotFoundError as error:
        print(error)
"""
    assert re.findall(r"needs the `(\w+)` extra", run("-c", script).stdout) == ["feishu", "webhooks"]
