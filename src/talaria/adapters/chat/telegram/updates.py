"""Turn Telegram's updates into events, and decide in code which ones address the assistant."""

import re
from collections.abc import Sequence

import telegram as tg

from talaria.adapters.chat.markdown import utf16_length
from talaria.adapters.chat.telegram import content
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

    def read(self, update: tg.Update) -> Event | None:
        if message := update.message:
            if moved_to := message.migrate_to_chat_id:
                return ChatMoved(PLATFORM, str(message.chat_id), str(moved_to))
            return self._inbound(message)
        if edited := update.edited_message:
            if not (edited.text or edited.caption):
                return None  # such as a live location that moved
            return Edit(_place(edited), str(edited.id), self._own_words(edited))
        if query := update.callback_query:
            return self._press(query)
        return _reaction(update.message_reaction) if update.message_reaction else None

    def _inbound(self, message: tg.Message) -> Inbound | None:
        origin = message.forward_origin
        text = content.words_of(message) if origin else self._own_words(message)
        files = content.files_of(message, own=not origin)
        if not text and not files:
            return None  # someone joined, a message was pinned
        room, wait = _room(message.chat), _wait_for_more(message)
        addressed = not room or self._sequels.joins(
            message, addressed=self._addresses_me(message), unfinished=wait > 0
        )
        if addressed and (parent := content.replied_to(message)):
            files += content.files_of(parent, own=False)
        return Inbound(
            id=f"{self._me.id}:{message.chat_id}:{message.id}",  # each bot counts from 1
            place=_place(message),
            sender=content.author_of(message),
            text="" if origin else text,
            sent_at=message.date.timestamp(),
            message_id=str(message.id),
            room=room,
            addressed=addressed,
            quoted=content.quoted_by(message),
            forwarded=(content.said_at(origin, text),) if origin else (),
            files=files,
            wait_for_more=wait if addressed else 0,
        )

    def _press(self, query: tg.CallbackQuery) -> Inbound | None:
        if query.message is None or not query.data:
            return None
        return Inbound(
            id=f"press:{query.id}",
            place=_place(query.message),
            sender=content.sender_of(query.from_user),
            text=query.data,
            sent_at=self._clock.now(),
            room=_room(query.message.chat),
            pressed=True,
        )

    def _own_words(self, message: tg.Message) -> str:
        """The text without our name at either end, and with a command as the core spells it."""
        words = content.words_of(message)
        text = self._address.sub("", words).strip() or words
        command = _COMMAND.match(text)
        if not command or (command[2] or self._username).lower() != self._username:
            return text
        return f"/{self._commands.get(command[1].lower(), command[1])}{text[command.end() :]}"

    def _addresses_me(self, message: tg.Message) -> bool:
        user = message.from_user
        if message.forward_origin or (user and user.is_bot and not message.sender_chat):
            return False
        text = message.text or message.caption or ""
        if (command := _COMMAND.match(text)) and command[2]:
            return command[2].lower() == self._username
        if (line := parse_command(text)) and menu_name(line[0]) in self._commands:
            return True
        parent = content.replied_to(message)
        return (
            self._mention.search(text) is not None
            or any(entity.user == self._me for entity in content.entities_of(message))
            or (parent is not None and parent.from_user == self._me)
        )


def _wait_for_more(message: tg.Message) -> float:
    if message.media_group_id or message.forward_origin:
        return BATCH_WAIT_SECONDS
    return PASTE_WAIT_SECONDS if utf16_length(message.text or "") >= PASTE_CUT_UNITS else 0


def _place(message: tg.MaybeInaccessibleMessage) -> Place:
    """A thread id also marks a plain chain of replies, which is no place of its own."""
    if isinstance(message, tg.Message) and message.is_topic_message and message.message_thread_id:
        return Place(PLATFORM, str(message.chat.id), str(message.message_thread_id))
    return Place(PLATFORM, str(message.chat.id))


def _room(chat: tg.Chat) -> Room | None:
    return None if chat.type == chat.PRIVATE else Room(PLATFORM, str(chat.id), chat.title or "")


def _reaction(change: tg.MessageReactionUpdated) -> Reaction | None:
    for reaction in change.new_reaction:
        emoji = reaction.emoji if isinstance(reaction, tg.ReactionTypeEmoji) else ""
        if change.user and emoji in _THUMBS and reaction not in change.old_reaction:
            place, sender = Place(PLATFORM, str(change.chat.id)), content.sender_of(change.user)
            return Reaction(place, sender, str(change.message_id), _THUMBS[emoji])
    return None
