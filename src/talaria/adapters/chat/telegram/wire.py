"""The fields that we read in Telegram's updates.

The SDK's objects would cost a twentieth of a turn, and refuse a whole update for one odd field
that we never look at.
"""

from typing import Required, TypedDict


class Account(TypedDict, total=False):
    """A user or a chat."""

    id: Required[int]
    type: str
    is_bot: bool
    title: str
    first_name: str
    last_name: str


class Entity(TypedDict, total=False):
    offset: Required[int]
    length: Required[int]
    url: str
    user: Account


class File(TypedDict, total=False):
    file_id: Required[str]
    file_name: str
    mime_type: str
    file_size: int


class Origin(TypedDict, total=False):
    """Who first wrote what was forwarded. It has one of the four names."""

    date: Required[int]
    sender_user: Account
    sender_chat: Account
    chat: Account
    sender_user_name: str


class ExternalReply(TypedDict):
    origin: Origin


_From = TypedDict("_From", {"from": Account}, total=False)


class Message(_From, total=False):
    message_id: Required[int]
    date: Required[int]
    chat: Required[Account]
    sender_chat: Account
    message_thread_id: int
    is_topic_message: bool
    media_group_id: str
    text: str
    caption: str
    entities: list[Entity]
    caption_entities: list[Entity]
    forward_origin: Origin
    reply_to_message: "Message"
    external_reply: ExternalReply
    quote: dict[str, str]
    photo: list[File]
    voice: File
    audio: File
    video: File
    video_note: File
    document: File
    migrate_to_chat_id: int


class Press(_From, total=False):
    id: Required[str]
    message: Message
    data: str


class Reactions(TypedDict, total=False):
    chat: Required[Account]
    message_id: Required[int]
    user: Account
    old_reaction: Required[list[dict[str, str]]]
    new_reaction: Required[list[dict[str, str]]]


class Update(TypedDict, total=False):
    update_id: Required[int]
    message: Message
    edited_message: Message
    callback_query: Press
    message_reaction: Reactions
