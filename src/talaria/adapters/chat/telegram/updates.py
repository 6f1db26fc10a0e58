"""Turn Telegram's updates into events, and decide in code which ones address the assistant."""

import re
from collections.abc import Sequence

import telegram as tg

from talaria.adapters.chat.markdown import utf16_length
from talaria.adapters.chat.telegram import content, wire
from talaria.adapters.chat.telegram.sequels import Sequels
from talaria.core.clock import Clock
from talaria.core.commands.registry import parse as parse_command
from talaria.core.types import (
    ChatMoved,
    CommandInfo,
    Edit,
    Event,
    Inbound,
    Place,
    Reaction,
    Room,
)

PLATFORM = "telegram"
BATCH_WAIT_SECONDS = 1  # after a forward or a part of an album
PASTE_WAIT_SECONDS = 2
PASTE_CUT_UNITS = 3500  # apps cut a long paste at a line or word before 4096

_THUMBS = {"👍": True, "👎": False}
_COMMAND = re.compile(r"/([\w-]+)(?:@(\w+))?(?=\s|$)", re.ASCII)


def menu_name(command: str) -> str:
    """Telegram's menu takes no hyphens or dots."""
    return re.sub(r"\W", "_", command)


class UpdateReader:
    def __init__(
        self, me: tg.User, commands: Sequence[CommandInfo], sequels: Sequels, clock: Clock
    ) -> None:
        self._me = me
        self._clock = clock
        self._username = (me.username or "").lower()
        handle = rf"(?<![\w/])@{re.escape(self._username)}\b"
        self._mention = re.compile(handle, re.IGNORECASE)
        self._address = re.compile(rf"^{handle}[,:]?\s*|{handle}$", re.IGNORECASE)
        self._commands = {menu_name(c.name): c.name for c in commands}
        self._sequels = sequels

    def read(self, update: wire.Update) -> Event | None:
        if message := update.get("message"):
            if moved_to := message.get("migrate_to_chat_id"):
                return ChatMoved(PLATFORM, str(message["chat"]["id"]), str(moved_to))
            return self._inbound(message)
        if edited := update.get("edited_message"):
            if not content.text_of(edited):
                return None  # such as a live location that moved
            return Edit(_place(edited), str(edited["message_id"]), self._own_words(edited))
        if press := update.get("callback_query"):
            return self._press(press)
        change = update.get("message_reaction")
        return _reaction(change) if change else None

    def _inbound(self, message: wire.Message) -> Inbound | None:
        origin = message.get("forward_origin")
        text = content.words_of(message) if origin else self._own_words(message)
        files = content.files_of(message, own=not origin)
        if not text and not files:
            return None  # someone joined, a message was pinned
        room, wait = _room(message["chat"]), _wait_for_more(message)
        addressed = not room or self._sequels.joins(
            message, addressed=self._addresses_me(message), unfinished=wait > 0
        )
        if addressed and (parent := content.replied_to(message)):
            files += content.files_of(parent, own=False)
        place, message_id = _place(message), str(message["message_id"])
        return Inbound(
            id=f"{self._me.id}:{place.chat}:{message_id}",  # each bot counts from 1
            place=place,
            sender=content.author_of(message),
            text="" if origin else text,
            sent_at=float(message["date"]),
            message_id=message_id,
            room=room,
            addressed=addressed,
            quoted=content.quoted_by(message),
            forwarded=(content.said_at(origin, text),) if origin else (),
            files=files,
            wait_for_more=wait if addressed else 0,
        )

    def _press(self, press: wire.Press) -> Inbound | None:
        if "message" not in press or not press.get("data"):
            return None
        return Inbound(
            id=f"press:{press['id']}",
            place=_place(press["message"]),
            sender=content.sender_of(press["from"]),
            text=press["data"],
            sent_at=self._clock.now(),
            room=_room(press["message"]["chat"]),
            pressed=True,
        )

    def _own_words(self, message: wire.Message) -> str:
        """The text without our name at either end, and with a command as the core spells it."""
        words = content.words_of(message)
        text = self._address.sub("", words).strip() or words
        command = _COMMAND.match(text)
        if not command or (command[2] or self._username).lower() != self._username:
            return text
        return f"/{self._commands.get(command[1].lower(), command[1])}{text[command.end() :]}"

    def _addresses_me(self, message: wire.Message) -> bool:
        user = message.get("from")
        by_bot = user and user.get("is_bot") and "sender_chat" not in message
        if by_bot or "forward_origin" in message:
            return False
        text = content.text_of(message)
        if (command := _COMMAND.match(text)) and command[2]:
            return command[2].lower() == self._username
        if (line := parse_command(text)) and menu_name(line[0]) in self._commands:
            return True
        parent = content.replied_to(message)
        return (
            self._mention.search(text) is not None
            or any(self._is_me(entity.get("user")) for entity in content.entities_of(message))
            or (parent is not None and self._is_me(parent.get("from")))
        )

    def _is_me(self, user: wire.Account | None) -> bool:
        return user is not None and user["id"] == self._me.id


def _wait_for_more(message: wire.Message) -> float:
    if "media_group_id" in message or "forward_origin" in message:
        return BATCH_WAIT_SECONDS
    return PASTE_WAIT_SECONDS if utf16_length(message.get("text", "")) >= PASTE_CUT_UNITS else 0


def _place(message: wire.Message) -> Place:
    """A thread id also marks a plain chain of replies, which is no place of its own."""
    topic = message.get("is_topic_message") and message.get("message_thread_id")
    return Place(PLATFORM, str(message["chat"]["id"]), str(topic or ""))


def _room(chat: wire.Account) -> Room | None:
    if chat["type"] == "private":
        return None
    return Room(PLATFORM, str(chat["id"]), chat.get("title", ""))


def _reaction(change: wire.Reactions) -> Reaction | None:
    for reaction in change["new_reaction"]:
        emoji = reaction.get("emoji")
        if "user" in change and emoji in _THUMBS and reaction not in change["old_reaction"]:
            place = Place(PLATFORM, str(change["chat"]["id"]))
            sender = content.sender_of(change["user"])
            return Reaction(place, sender, str(change["message_id"]), _THUMBS[emoji])
    return None
