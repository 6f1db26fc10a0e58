"""What a Telegram message holds: words, files, and other people's words."""

import telegram as tg

from talaria.core.types import RemoteFile, Said, Sender

_TYPES = {  # the kinds of file, each with a name and a type for when Telegram gives none
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "document": ("file", "application/octet-stream"),
}


def sender_of(who: tg.User | tg.Chat) -> Sender:
    name = who.full_name if isinstance(who, tg.User) else who.effective_name
    return Sender(str(who.id), name or str(who.id))


def author_of(message: tg.Message) -> Sender:
    """An anonymous admin writes as the group. Their `from_user` is one account for all groups."""
    return sender_of(message.sender_chat or message.from_user or message.chat)


def words_of(message: tg.Message) -> str:
    """The text, with the address of each link whose label hides it."""
    text = message.text or message.caption
    if not text:
        return _described(message)
    links = [entity for entity in entities_of(message) if entity.url]
    if not links:
        return text
    units = text.encode("utf-16-le", "surrogatepass")
    for link in reversed(links):
        end = 2 * (link.offset + link.length)
        units = units[:end] + f" ({link.url})".encode("utf-16-le") + units[end:]
    return units.decode("utf-16-le", "replace")


def entities_of(message: tg.Message) -> tuple[tg.MessageEntity, ...]:
    return message.entities or message.caption_entities


def files_of(message: tg.Message, *, own: bool) -> tuple[RemoteFile, ...]:
    """Only the sender's `own` voice note counts as their words."""
    if message.photo:
        largest = message.photo[-1]
        return (RemoteFile("photo.jpg", "image/jpeg", largest.file_id, largest.file_size),)
    for kind, (name, media_type) in _TYPES.items():
        if file := getattr(message, kind):
            remote = RemoteFile(
                name=getattr(file, "file_name", None) or name,
                media_type=getattr(file, "mime_type", None) or media_type,
                handle=file.file_id,
                size=file.file_size,
                voice=own and kind == "voice",
            )
            return (remote,)
    return ()


def replied_to(message: tg.Message) -> tg.Message | None:
    """Telegram presents every message in a topic as a reply to the topic's opening."""
    parent = message.reply_to_message
    return parent if parent and not parent.forum_topic_created else None


def quoted_by(message: tg.Message) -> Said | None:
    """What the message replies to, or just the passage that its sender picked."""
    passage = message.quote.text if message.quote else ""
    if parent := replied_to(message):
        origin = parent.forward_origin
        author = _origin_name(origin) if origin else author_of(parent).name
        return Said(author, passage or words_of(parent), parent.date.timestamp())
    if message.external_reply and passage:
        return said_at(message.external_reply.origin, passage)
    return None


def said_at(origin: tg.MessageOrigin, text: str) -> Said:
    return Said(_origin_name(origin), text, origin.date.timestamp())


def _origin_name(origin: tg.MessageOrigin) -> str:
    match origin:
        case tg.MessageOriginUser():
            return origin.sender_user.full_name
        case tg.MessageOriginHiddenUser():
            return origin.sender_user_name
        case tg.MessageOriginChat():
            return sender_of(origin.sender_chat).name
        case tg.MessageOriginChannel():
            return sender_of(origin.chat).name
        case _:
            return "someone"


def _described(message: tg.Message) -> str:
    if sticker := message.sticker:
        return f"[Sticker] {sticker.emoji or ''}".rstrip()
    if spot := message.location:
        venue = f" {message.venue.title}, {message.venue.address}" if message.venue else ""
        return f"[Location] {spot.latitude}, {spot.longitude}{venue}"
    if contact := message.contact:
        parts = ("[Contact]", contact.first_name, contact.last_name, contact.phone_number)
        return " ".join(filter(None, parts))
    if poll := message.poll:
        return "\n- ".join([f"[Poll] {poll.question}", *(option.text for option in poll.options)])
    if dice := message.dice:
        return f"[Dice] {dice.emoji} {dice.value}"
    return ""
