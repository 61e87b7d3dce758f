"""Attachments' bytes, outside the database, each under its SHA-256. These functions block; call them in a thread."""

import mimetypes
import os
import re
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

from ...errors import Refused, invalid
from ...values.items import Attachment
from ...values.text import MAX_NAME_CHARS, clip, well_formed

ATTACHMENTS = "attachments"
MAX_ATTACHMENT_BYTES = 32 << 20
MAX_ATTACHMENTS = 20

Upload = str | os.PathLike[str] | tuple[str, bytes]
"""A file's path, or a name and its bytes."""


def store_upload(profile: Path, upload: Upload) -> Attachment:
    match upload:
        case (str(name), bytes(content)):
            return store_bytes(profile, name, content)
        case str() | os.PathLike():
            try:
                with open(upload, "rb") as file:
                    content = file.read(MAX_ATTACHMENT_BYTES + 1)
            except (OSError, ValueError) as error:
                raise invalid("attachments", f"names a file that cannot be read ({error})") from error
            return store_bytes(profile, Path(upload).name, content)
    raise invalid("attachments", "must hold paths, or pairs of a name and bytes")


def store_bytes(profile: Path, name: str, content: bytes, media_type: str | None = None) -> Attachment:
    """Make `content` durable. It is done before the message commits, so no message names bytes that are not there."""
    name = well_formed(clip(name, MAX_NAME_CHARS))
    if len(content) > MAX_ATTACHMENT_BYTES:
        raise Refused("too-large", f"The attachment {name!r} is over the limit of {MAX_ATTACHMENT_BYTES:,} bytes.")
    id, folder = sha256(content).hexdigest(), profile / ATTACHMENTS
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        # Written even if it is there, since the copy that is there may not have been synced yet.
        with NamedTemporaryFile(dir=folder, prefix=".", delete=False) as file:
            try:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            except OSError:
                os.unlink(file.name)
                raise
        os.replace(file.name, folder / id)
        sync_folder(folder)
        sync_folder(profile)
    except OSError as error:
        raise Refused(
            "storage-failed", f"The attachment {name!r} could not be stored: {error.strerror}.", True
        ) from error
    return Attachment(id, name, media_type or mimetypes.guess_type(name)[0] or "application/octet-stream", len(content))


def read_bytes(profile: Path, id: str) -> bytes:
    if not re.fullmatch("[0-9a-f]{64}", id) or not (profile / ATTACHMENTS / id).exists():
        raise Refused("not-found", f"There is no attachment {clip(id, 80)!r}. Use the id of one on a message.")
    return (profile / ATTACHMENTS / id).read_bytes()


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
