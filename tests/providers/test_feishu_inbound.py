import json

import pytest

from botharness.errors import Refused
from botharness.providers.protocol import AttachmentReference, Sender

from .feishu_events import BOT_ID, VERIFICATION_TOKEN, encrypted, envelope, id_of, said, signed

URL_CHECK = {"type": "url_verification", "token": VERIFICATION_TOKEN, "challenge": "abc"}


@pytest.fixture
async def provider(start_feishu):
    return await start_feishu()


@pytest.fixture
def hear(provider, host):
    async def hear(*content, **fields):
        assert (await provider.handle(*signed(encrypted(said(*content, **fields))))).status == 200
        return host.events[-1]

    return hear


def refusal(response):
    return response.status, json.loads(response.body)["code"]


async def test_mentions_become_names_once_and_only_ours_counts(hear):
    people = [(f"ou_{number}", f"P{number}") for number in range(1, 10)]
    others = await hear("@_user_1 @_user_10 @_user_11 @_all", mentions=[*people, ("ou_x", "@_user_2")], direct=False)
    assert (others.text, others.mentioned) == ("@P1 @@_user_2 @_user_11 @all", False)
    ours = await hear("@_user_1 hi", mentions=[(BOT_ID, "Ada")], direct=False)
    assert (ours.text, ours.mentioned) == ("@Ada hi", True)


async def test_namesake_of_the_bot_is_no_mention(hear):
    assert not (await hear("@_user_1 @Ada", mentions=[("ou_other", "Ada")], direct=False)).mentioned


@pytest.mark.parametrize("sender_type", ["bot", "app"])
async def test_own_echo_is_marked(hear, sender_type):
    message = await hear(sender=BOT_ID, sender_type=sender_type)
    assert message.sender == Sender(id=BOT_ID, name=BOT_ID, is_bot=True, is_self=True)


async def test_quote_is_not_a_thread(hear):
    message = await hear(parent="om_first", direct=False)
    assert (message.reply_to, message.thread_id) == ("om_first", None)


@pytest.mark.parametrize("wrap", [lambda post: post, lambda post: {"zh_cn": post}])
async def test_rich_text_is_flattened_with_its_files(hear, wrap):
    rows = [
        [{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": " see ", "style": ["bold"]}],
        [{"tag": "a", "text": "this", "href": "https://a.example"}, {"tag": "emotion", "emoji_type": "OK"}],
        [{"tag": "img", "image_key": "img_1"}, {"tag": "img", "image_key": "img_1"}],
        [{"tag": "media", "file_key": "file_1", "image_key": "img_cover"}],
        [],
        [{"tag": "hr"}],
        [{"tag": "code_block", "language": "GO", "text": "x := 1\n"}],
        [{"tag": "new_kind", "text": "kept"}],
    ]
    files = [{"file_key": "file_2", "file_name": "a.pdf"}, {"file_key": "file_3", "file_name": "d", "is_folder": True}]
    content = wrap({"title": "Plan", "content": rows}) | {"files": files}
    message = await hear(content, kind="post", message_id="om_1", mentions=[(BOT_ID, "Ada")])
    assert message.text == (
        "Plan\n@Ada see \nthis (https://a.example)[OK]\n[image][image]\n[media]\n\n---\n```go\nx := 1\n```\n"
        "[new_kind: kept]\n[file: a.pdf]\n[folder: d]"
    )
    assert [file.name for file in message.attachments] == ["image", "media", "a.pdf"]


@pytest.mark.parametrize(
    ("kind", "content", "text", "files"),
    [
        ("image", {"image_key": "img_1"}, "[image]", 1),
        ("file", {"file_key": "file_1", "file_name": "a.pdf"}, "[file: a.pdf]", 1),
        ("audio", {"file_key": "file_1", "duration": 2000}, "[audio]", 1),
        ("sticker", {"file_key": "file_1"}, "[sticker]", 0),
        ("location", {"name": "The shed", "longitude": "1"}, "[location: The shed]", 0),
        ("post", {"content": 3}, '[unreadable post message] {"content": 3}', 0),
        ("text", {"text": "half \ud83d"}, "half \ufffd", 0),
    ],
)
async def test_no_kind_of_message_is_lost(hear, kind, content, text, files):
    message = await hear(content, kind=kind)
    assert (message.text, len(message.attachments)) == (text, files)


async def test_image_is_fetched_with_its_type(hear, provider, feishu):
    feishu.files["om_1", "img_1", "image"] = b"\x89PNG"
    [reference] = (await hear({"image_key": "img_1"}, kind="image", message_id="om_1")).attachments
    fetched = await provider.fetch(reference, 4)
    assert (fetched.content, fetched.media_type) == (b"\x89PNG", "image/png")


async def test_failed_fetch_says_whether_to_try_again(hear, provider, feishu):
    [reference] = (await hear({"image_key": "img_1"}, kind="image")).attachments

    async def failure(reference):
        with pytest.raises(Refused, match="attachment-unavailable") as refused:
            await provider.fetch(reference, 10)
        return refused.value.retryable

    assert await failure(reference) is False
    feishu.expire_tokens()
    assert await failure(reference) is True
    feishu.down.add("files")
    assert await failure(reference) is True
    assert await failure(AttachmentReference(locator="file/../x?y", name="x")) is False
    assert feishu.downloads == 3


async def test_mention_waits_for_the_bots_id_but_other_messages_do_not(start_feishu, feishu, host):
    feishu.down.add("bot")
    provider = await start_feishu()
    mention = signed(encrypted(said(mentions=[(BOT_ID, "Ada")], direct=False)))
    assert refusal(await provider.handle(*mention)) == (503, "bot-unknown")
    assert (await provider.handle(*signed(encrypted(said())))).status == 200
    feishu.down.clear()
    assert (await provider.handle(*mention)).status == 200
    assert [event.mentioned for event in host.events] == [False, True]


async def test_url_check_is_answered_signed_or_not(provider):
    for request in [({}, encrypted(URL_CHECK)), signed(encrypted(URL_CHECK))]:
        response = await provider.handle(*request)
        assert (response.status, json.loads(response.body)) == (200, {"challenge": "abc"})


async def test_every_unsigned_failure_looks_the_same(provider, host):
    bodies = [
        encrypted(URL_CHECK | {"token": "wrong"}),
        encrypted(URL_CHECK, key="wrong"),
        encrypted(said()),
        encrypted([]),
        json.dumps(URL_CHECK).encode(),
        b'{"encrypt": "AAAA"}',
        b'{"encrypt": "\\u00e9"}',
        b"",
    ]
    [response] = {await provider.handle({}, body) for body in bodies}
    assert (refusal(response), host.events) == ((401, "unsigned"), [])


async def test_unsigned_event_cannot_pass_as_a_url_check(provider, host):
    await provider.handle({}, encrypted(said() | URL_CHECK))
    assert host.begun.empty()


async def test_last_redelivery_is_not_stale(provider, start_feishu):
    request = signed(encrypted(said()), age=15 + 300 + 3600 + 6 * 3600)
    assert (await provider.handle(*request)).status == 200
    strict = await start_feishu(max_age=300)
    assert refusal(await strict.handle(*request)) == (401, "stale")


@pytest.mark.parametrize("header", [{"app_id": "cli_other"}, {"token": "other"}])
async def test_event_of_another_app_is_refused(provider, host, header):
    event = said()
    event["header"] |= header
    assert (refusal(await provider.handle(*signed(encrypted(event)))), host.events) == ((403, "wrong-account"), [])


async def test_unreadable_event_is_refused_by_its_field(provider, caplog):
    event = said()
    event["event"]["message"]["chat_id"] = None
    assert refusal(await provider.handle(*signed(encrypted(event)))) == (400, "invalid-payload")
    assert "$.message.chat_id" in caplog.text


async def test_other_events_are_acknowledged_and_ignored(provider, host, caplog):
    old = {"type": "event_callback", "token": VERIFICATION_TOKEN, "event": {"type": "message"}}
    for event in [envelope("im.chat.updated_v1", {"chat_id": "oc_1"}), old]:
        assert (await provider.handle(*signed(encrypted(event)))).status == 200
    assert host.events == []
    assert "subscribe to version 2.0" in caplog.text


async def test_long_connection_takes_no_webhooks(start_feishu):
    provider = await start_feishu("long-connection")
    assert refusal(await provider.handle(*signed(encrypted(said())))) == (404, "no-webhook")


async def test_redelivery_under_a_new_event_id_is_the_same_message(hear):
    message_id = id_of(said())
    assert await hear(message_id=message_id, at=5) == await hear(message_id=message_id, at=5)
