import pytest

from botharness.engines.credentials import HIDDEN, Credentials
from botharness.engines.prompts import render_item, render_result
from botharness.values.items import Message

from .test_prompts import SAM, body

SECRETS = ["sk-plain-0123456789", 'pa"ss\\word-0123456789', "-----BEGIN KEY-----\n0123456789\n-----END KEY-----"]


@pytest.mark.parametrize("secret", SECRETS, ids=["plain", "quotes", "lines"])
def test_secret_is_hidden_however_a_prompt_spells_it(secret, monkeypatch):
    monkeypatch.setenv("SHED_KEY", secret)
    message = Message(**body("m1", f"Use {secret}."), actor=SAM, sender="sam", conversation_id="c1")
    for text in secret, render_result({"text": secret}), render_item(message):
        hidden = Credentials([]).hidden_in(text)
        assert HIDDEN in hidden and "0123456789" not in hidden


def test_placeholders_and_other_settings_stay_readable(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    monkeypatch.setenv("SHED_COLOUR", "a long shade of blue")
    text = "postgres has none, but a long shade of blue"
    assert Credentials([("api_key", "none")]).hidden_in(text) == text
