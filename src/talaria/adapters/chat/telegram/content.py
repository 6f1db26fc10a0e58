"""What a Telegram message holds: words, files, and other people's words."""

from collections.abc import Mapping
from typing import Any, Literal

from talaria.adapters.chat.telegram.wire import Account, Entity, Message, Origin
from talaria.core.types import RemoteFile, Said, Sender

_FileKind = Literal["voice", "audio", "video", "video_note", "document"]
_DEFAULTS: dict[_FileKind, tuple[str, str]] = {  # a name and a type, for when Telegram gives none
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "document": ("file", "application/octet-stream"),
}


def sender_of(who: Account) -> Sender:
    name = who.get("title") or f"{who.get('first_name', '')} {who.get('last_name', '')}".strip()
    return Sender(str(who["id"]), name or str(who["id"]))


def author_of(message: Message) -> Sender:
    """An anonymous admin writes as the group. Their `from` is one account for all groups."""
    return sender_of(message.get("sender_chat") or message.get("from") or message["chat"])


def text_of(message: Message) -> str:
    return message.get("text") or message.get("caption") or ""


def words_of(message: Message) -> str:
    """The text, with the address of each link whose label hides it."""
    if not (text := text_of(message)):
        return _described(message)
    links = [entity for entity in entities_of(message) if entity.get("url")]
    if not links:
        return text
    units = text.encode("utf-16-le", "surrogatepass")
    for link in reversed(links):
        end = 2 * (link["offset"] + link["length"])
        units = units[:end] + f" ({link['url']})".encode("utf-16-le") + units[end:]
    return units.decode("utf-16-le", "replace")


def entities_of(message: Message) -> list[Entity]:
    return message.get("entities") or message.get("caption_entities") or []


def files_of(message: Message, *, own: bool) -> tuple[RemoteFile, ...]:
    """Only the sender's `own` voice note counts as their words."""
    if sizes := message.get("photo"):
        largest = sizes[-1]
        return (
            RemoteFile("photo.jpg", "image/jpeg", largest["file_id"], largest.get("file_size")),
        )
    for kind, (name, media_type) in _DEFAULTS.items():
        if file := message.get(kind):
            remote = RemoteFile(
                name=file.get("file_name") or name,
                media_type=file.get("mime_type") or media_type,
                handle=file["file_id"],
                size=file.get("file_size"),
                voice=own and kind == "voice",
            )
            return (remote,)
    return ()


def replied_to(message: Message) -> Message | None:
    """Telegram presents every message in a topic as a reply to the topic's opening."""
    parent = message.get("reply_to_message")
    return parent if parent and "forum_topic_created" not in parent else None


def quoted_by(message: Message) -> Said | None:
    """What the message replies to, or just the passage that its sender picked."""
    passage = message["quote"]["text"] if "quote" in message else ""
    if parent := replied_to(message):
        origin = parent.get("forward_origin")
        author = _origin_name(origin) if origin else author_of(parent).name
        return Said(author, passage or words_of(parent), float(parent["date"]))
    if passage and (elsewhere := message.get("external_reply")):
        return said_at(elsewhere["origin"], passage)
    return None


def said_at(origin: Origin, text: str) -> Said:
    return Said(_origin_name(origin), text, float(origin["date"]))


def _origin_name(origin: Origin) -> str:
    who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat")
    return sender_of(who).name if who else origin.get("sender_user_name", "someone")


def _described(message: Mapping[str, Any]) -> str:
    if sticker := message.get("sticker"):
        return f"[Sticker] {sticker.get('emoji', '')}".rstrip()
    if spot := message.get("location"):
        venue = message.get("venue")
        named = f" {venue['title']}, {venue['address']}" if venue else ""
        return f"[Location] {spot['latitude']}, {spot['longitude']}{named}"
    if contact := message.get("contact"):
        details = map(contact.get, ("first_name", "last_name", "phone_number"))
        return " ".join(["[Contact]", *filter(None, details)])
    if poll := message.get("poll"):
        options = (option["text"] for option in poll["options"])
        return "\n- ".join([f"[Poll] {poll['question']}", *options])
    if dice := message.get("dice"):
        return f"[Dice] {dice['emoji']} {dice['value']}"
    return ""
