"""What a Slack message says, wherever in it the words are."""

from collections.abc import Iterator
from decimal import Decimal

from talaria.adapters.chat.slack.directory import Directory
from talaria.core.types import Json, RemoteFile, Said

_SPOKEN = (None, "file_share", "thread_broadcast", "me_message")
_TEXT_FIELDS = ("pretext", "title", "text", "value", "fields", "elements", "blocks")
_MAX_DEPTH = 12


def position(message: Json) -> Decimal:
    return Decimal(message["ts"])


def thread_of(message: Json) -> str:
    """The root that a message replies to. Once it has replies, a root names itself."""
    root = str(message.get("thread_ts") or "")
    return "" if root == message.get("ts") else root


def is_from_person(message: Json) -> bool:
    return (
        message.get("subtype") in _SPOKEN
        and message.get("user") not in (None, "USLACKBOT")
        and not message.get("bot_id")
    )


def is_spoken(message: Json) -> bool:
    """By a person or an app, rather than a note that somebody joined."""
    return message.get("subtype") in (*_SPOKEN, "bot_message")


def files_of(message: Json) -> tuple[RemoteFile, ...]:
    return tuple(
        RemoteFile(
            name=file.get("name") or file.get("title") or "file",
            media_type=file.get("mimetype") or "application/octet-stream",
            handle=file.get("url_private_download") or file.get("url_private") or file["id"],
            size=file.get("size"),
            voice=file.get("subtype") == "slack_audio",
        )
        for file in message.get("files") or ()
        if file.get("mode") != "tombstone"
    )


async def said(directory: Directory, message: Json) -> Said:
    parts = [message.get("text") or ""]
    if not is_from_person(message):  # a person's blocks only repeat their text
        parts += _words(message.get("blocks"))
    for attachment in message.get("attachments") or ():
        parts += list(_words(attachment)) or [attachment.get("fallback", "")]
    parts += (f"[file: {file.name}]" for file in files_of(message))
    author = message.get("username") or (message.get("bot_profile") or {}).get("name")
    if not author:
        author = (await directory.sender(message["user"])).name if "user" in message else "An app"
    text = "\n".join(dict.fromkeys(filter(None, parts)))
    return Said(author, await directory.readable(text), float(message["ts"]))


async def shared_in(directory: Directory, message: Json) -> tuple[Said, ...]:
    """The messages that were forwarded with this one."""
    shares = [
        Said(
            share.get("author_name") or "Someone",
            await directory.readable("\n".join(_words(share)) or share.get("fallback", "")),
            float(share["ts"]) if share.get("ts") else None,
        )
        for share in message.get("attachments") or ()
        if share.get("is_share") or share.get("is_msg_unfurl")
    ]
    return tuple(shares)


def _words(node: object, depth: int = 0) -> Iterator[str]:
    """The text in blocks and attachments, less the labels of buttons."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, list) and depth < _MAX_DEPTH:
        for item in node:
            yield from _words(item, depth + 1)
    elif isinstance(node, dict) and node.get("type") != "actions":
        if "title" in node and "value" in node:
            yield f"{node['title']}: {node['value']}"
        else:
            yield from _words([node.get(field) for field in _TEXT_FIELDS], depth)
