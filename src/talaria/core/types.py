"""The values that cross between the core and its adapters. Times are seconds since 1970, UTC."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

Json = dict[str, Any]

# People and audiences

SHARED = "shared"
"""The audience of what a whole profile knows."""

LOCAL_OWNER = "owner"
"""The id of the person at the terminal and the local web chat."""

LOCAL_PLATFORMS = ("terminal", "web", "api")
"""Whoever writes here is the local owner, and a place's `chat` names the profile."""

ERRANDS = "errand"
"""The platform of the conversations in which errands run. Nobody reads them."""


class Role(StrEnum):
    GUEST = "guest"
    MEMBER = "member"
    OWNER = "owner"

    def covers(self, needed: "Role") -> bool:
        ranks = (Role.GUEST, Role.MEMBER, Role.OWNER)
        return ranks.index(self) >= ranks.index(needed)


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str
    role: Role
    timezone: str | None = None

    @property
    def audience(self) -> str:
        return person_audience(self.id)


@dataclass(frozen=True, slots=True)
class Room:
    """A group or channel, with all its threads."""

    platform: str
    id: str
    name: str = ""
    workspace: str = ""
    open: bool = False  # only when the platform says that the whole workspace can read it

    @property
    def audience(self) -> str:
        return f"room:{self.platform}:{self.id}"


@dataclass(frozen=True, slots=True)
class Scope:
    """Who is reading, and where the answer will show. Every read of private data takes one."""

    profile: str
    person: Person
    room: Room | None = None

    @property
    def audience(self) -> str:
        return self.room.audience if self.room else self.person.audience


def person_audience(person_id: str) -> str:
    return f"person:{person_id}"


# What comes in


@dataclass(frozen=True, slots=True)
class Place:
    """Where a conversation happens. Each thread or topic is a place of its own."""

    platform: str
    chat: str
    thread: str = ""

    @property
    def key(self) -> str:
        return f"{self.chat_key}/{self.thread}" if self.thread else self.chat_key

    @property
    def chat_key(self) -> str:
        return f"{self.platform}:{self.chat}"


@dataclass(frozen=True, slots=True)
class Sender:
    id: str
    name: str
    workspace: str = ""  # the Slack team or Discord server that the platform says they belong to
    groups: tuple[str, ...] = ()  # such as Discord role ids; allow-lists may name them


@dataclass(frozen=True, slots=True)
class RemoteFile:
    """An attachment that is fetched after its message is committed."""

    name: str
    media_type: str
    handle: str  # the adapter's own; it must still work after a restart
    size: int | None = None
    voice: bool = False


@dataclass(frozen=True, slots=True)
class File:
    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Said:
    """Somebody else's words: a message replied to, forwarded, or read from a channel."""

    author: str
    text: str
    sent_at: float | None = None


@dataclass(frozen=True, slots=True)
class Inbound:
    id: str  # unique on its platform, and the same when the platform delivers it again
    place: Place
    sender: Sender
    text: str  # the sender's own words, without the mention that addressed the assistant
    sent_at: float
    message_id: str = ""  # what replies, edits and reactions call it; unique within its chat
    room: Room | None = None  # None in a private chat
    addressed: bool = True  # False for room talk; it is kept as history and costs no model call
    quoted: Said | None = None
    forwarded: tuple[Said, ...] = ()
    files: tuple[RemoteFile, ...] = ()
    wait_for_more: float = 0  # seconds; set when it is part of an album or a cut paste
    pressed: bool = False  # a button: `text` is its command
    filed: bool = False  # outside content for the person `sender.id`, summarised in their home chat
    reply_context: str = ""  # the adapter's own; it comes back on the answer's `Outgoing`


@dataclass(frozen=True, slots=True)
class Edit:
    """A message was changed on the platform, or deleted if `text` is None."""

    place: Place
    message_id: str
    text: str | None


@dataclass(frozen=True, slots=True)
class Reaction:
    """A thumb on one of the assistant's messages."""

    place: Place
    sender: Sender
    message_id: str
    good: bool


@dataclass(frozen=True, slots=True)
class ChatMoved:
    """The platform gave a room a new id."""

    platform: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Cursor:
    """How far an adapter has read. It commits with the events that it covers."""

    name: str
    value: str


Event = Inbound | Edit | Reaction | ChatMoved | Cursor

# What goes out


@dataclass(frozen=True, slots=True)
class Button:
    label: str
    command: str  # run as if the presser had typed it; at most 64 bytes


@dataclass(frozen=True, slots=True)
class Outgoing:
    text: str  # Markdown
    buttons: tuple[tuple[Button, ...], ...] = ()  # rows
    files: tuple[File, ...] = ()
    kind: Literal["reply", "command", "notice"] = "notice"
    reply_to: str = ""  # the `message_id` that it answers
    reply_context: str = ""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at sending one part of an `Outgoing`."""

    key: str  # the same on every try of this part; at most 25 of [a-z0-9-]
    repeat: bool = False  # an earlier try may have arrived: settle that, or mark this as a repeat
    replaces: str = ""  # a preview to turn into this part, or to remove


@dataclass(frozen=True, slots=True)
class CommandInfo:
    """A line of a platform's command menu."""

    name: str
    summary: str
    usage: str = ""
