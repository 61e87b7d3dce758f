"""The conversion of Feishu's kinds of message to plain text, and of plain text to a message that stays plain."""

import re
from collections.abc import Mapping
from typing import Any

from attrs import frozen

from ...errors import Refused
from ..parts import split
from ..payloads import encode, parse, structure
from ..protocol import AttachmentReference

# Feishu allows rich text 30 KB, and warns that its own form of a message is longer than the request.
PART_BYTES = 24_000

_PLACEHOLDER = re.compile(r"@_(?:user_\d+|all)")
_MARKUP_SEAM = re.compile(r"(?<=<)(?=.)|(?<=\])(?=\()|(?<=@)(?=_)", re.DOTALL)
_NODE_BYTES = len(encode(encode({"tag": "text", "text": ""})))


def post_of(text: str) -> str:
    """Return `text` as the content of a rich-text message.

    A `text` message has no escape, and obeys `<at>`, `<b>` and `[label](url)`. A rich-text `text` node
    is documented with no markup; in case it has some, no node holds a whole tag, link or placeholder.
    """
    return encode({"zh_cn": {"content": [[{"tag": "text", "text": piece} for piece in _MARKUP_SEAM.split(text)]]}})


def parts_of(text: str) -> list[str]:
    return split(text, PART_BYTES, _cost)


def _cost(point: str) -> int:
    # Content is JSON inside a JSON string, so it is escaped twice.
    escaped = encode(encode(point)[1:-1])[1:-1]
    return len(escaped.encode(errors="surrogatepass")) + (_NODE_BYTES if point in "<]@" else 0)


@frozen
class _Node:
    """A node of rich text. The content of every other kind of message has the same fields."""

    tag: str | None = None
    text: str | None = None
    href: str | None = None
    user_id: str | None = None
    user_name: str | None = None
    emoji_type: str | None = None
    language: str | None = None
    image_key: str | None = None
    file_key: str | None = None
    file_name: str | None = None
    name: str | None = None
    title: str | None = None
    is_folder: bool | None = None


@frozen
class _Post:
    """The content of a rich-text message."""

    title: str | None = None
    content: list[list[_Node]] | None = None
    files: list[_Node] | None = None


class MessageContent:
    """The `text` and `attachments` of one message. `names` maps its mention placeholders to names."""

    def __init__(self, message_id: str, kind: str, content: str, names: Mapping[str, str]) -> None:
        self._message_id = message_id
        self._names = {"@_all": "all", **names}
        self.attachments: dict[str, AttachmentReference] = {}
        try:
            self.text = self._post(content) if kind == "post" else self._whole(kind, parse(content, _Node))
        except Refused:
            # No redelivery would read any better, and the bot should know that something was said.
            self.text = f"[unreadable {kind} message] {content}"

    def _whole(self, kind: str, node: _Node) -> str:
        if kind == "text":
            return _PLACEHOLDER.sub(lambda found: self._mention(found[0]) or found[0], node.text or "")
        return self._other(kind, node)

    def _post(self, content: str) -> str:
        post = whole = parse(content, _Post)
        if whole.content is None:
            locales = parse(content, dict[str, Any]).values()
            post = structure(next((each for each in locales if isinstance(each, dict)), {}), _Post)
        lines = [post.title] if post.title else []
        lines += ["".join(map(self._node, row)) for row in post.content or ()]
        lines += [self._other("folder" if file.is_folder else "file", file) for file in whole.files or ()]
        return "\n".join(lines)

    def _node(self, node: _Node) -> str:
        text = node.text or ""
        match node.tag:
            case "text" | "md":
                return text
            case "a":
                return f"{text} ({node.href})" if text and node.href and text != node.href else node.href or text
            case "at":
                return self._mention(node.user_id or "") or f"@{node.user_name or node.user_id}"
            case "code_block":
                return f"```{(node.language or '').lower()}\n{text.rstrip()}\n```"
            case "emotion":
                return f"[{node.emoji_type}]"
            case "hr":
                return "---"
        return self._other("image" if node.tag == "img" else node.tag or "unknown", node)

    def _other(self, kind: str, node: _Node) -> str:
        """Return a mark for something that is not text, and note it as an attachment if it can be downloaded."""
        resource, key = ("image", node.image_key) if kind == "image" else ("file", node.file_key)
        if key and kind in ("image", "file", "audio", "media"):
            locator = f"{resource}/{self._message_id}/{key}"
            self.attachments[locator] = AttachmentReference(locator=locator, name=node.file_name or kind)
        label = node.file_name or node.title or node.name or node.text
        return f"[{kind}: {label}]" if label else f"[{kind}]"

    def _mention(self, placeholder: str) -> str | None:
        return f"@{self._names[placeholder]}" if placeholder in self._names else None
