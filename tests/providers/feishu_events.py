"""Feishu's events and webhook requests, built from its published formats and none of the provider's code."""

import base64
import json
import os
import time
from hashlib import sha256
from uuid import uuid4

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

APP_ID = "cli_mock"
APP_SECRET = "mock-app-secret"
ENCRYPT_KEY = "mock-encrypt-key"
VERIFICATION_TOKEN = "mock-verification-token"
BOT_ID = "ou_bot"


def envelope(event_type, event, **header):
    return {
        "schema": "2.0",
        "header": {
            "event_id": uuid4().hex,
            "event_type": event_type,
            "create_time": millis(None),
            "token": VERIFICATION_TOKEN,
            "app_id": APP_ID,
            "tenant_key": "tenant",
            **header,
        },
        "event": event,
    }


def said(
    content="Hello",
    *,
    kind="text",
    message_id=None,
    chat="oc_1",
    direct=True,
    thread=None,
    parent=None,
    sender="ou_sam",
    sender_type="user",
    mentions=(),
    at=None,
    edited_at=None,
):
    """A message event. `content` is a text or another kind's fields; `mentions` are (open id, name) pairs."""
    message = {
        "message_id": message_id or f"om_{uuid4().hex}",
        "chat_id": chat,
        "chat_type": "p2p" if direct else "group",
        "message_type": kind,
        "content": json.dumps({"text": content} if isinstance(content, str) else content),
        "create_time": millis(at),
        "update_time": millis(edited_at or at),
    }
    if thread:
        message["thread_id"] = thread
    if parent:
        message |= {"root_id": parent, "parent_id": parent}
    if mentions:
        message["mentions"] = [
            {"key": f"@_user_{number}", "id": {"open_id": open_id, "user_id": None}, "name": name}
            for number, (open_id, name) in enumerate(mentions, 1)
        ]
    who = {"sender_id": {"open_id": sender, "union_id": "on_1", "user_id": None}, "sender_type": sender_type}
    event_type = "im.message.updated_v1" if edited_at else "im.message.receive_v1"
    return envelope(event_type, {"sender": who, "message": message})


def recalled(message_id, *, chat="oc_1", at=None):
    event = {"message_id": message_id, "chat_id": chat, "recall_time": millis(at), "recall_type": "message_owner"}
    return envelope("im.message.recalled_v1", event)


def id_of(event):
    return event["event"]["message"]["message_id"]


def millis(at):
    return str(round((time.time() if at is None else at) * 1000))


def encrypted(payload, key=ENCRYPT_KEY):
    plain, iv = json.dumps(payload).encode(), os.urandom(16)
    padding = 16 - len(plain) % 16
    cipher = Cipher(algorithms.AES(sha256(key.encode()).digest()), modes.CBC(iv)).encryptor()
    sealed = iv + cipher.update(plain + bytes([padding]) * padding) + cipher.finalize()
    return json.dumps({"encrypt": base64.b64encode(sealed).decode()}).encode()


def signed(body, *, age=0, key=ENCRYPT_KEY):
    """The headers and body of a webhook request."""
    timestamp, nonce = str(int(time.time() - age)), uuid4().hex
    signature = sha256((timestamp + nonce + key).encode() + body).hexdigest()
    return {"X-Lark-Request-Timestamp": timestamp, "X-Lark-Request-Nonce": nonce, "X-Lark-Signature": signature}, body
