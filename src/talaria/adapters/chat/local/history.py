"""A conversation as its page shows it.

The words come from the transcript, so that whatever is undone, erased or resumed there is here
too. Posts add what the model never sees: commands' answers, notices, buttons and files.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from talaria.core.classes import valueclass
from talaria.core.masking import Masker
from talaria.core.parts import Message
from talaria.core.ports import Reader
from talaria.core.store import conversations, inbox, local_chat
from talaria.core.store.local_chat import Post, StoredFile
from talaria.core.types import Button, Place

MOST_SHOWN = 300  # of each kind of row


@valueclass
class Item:
    key: str  # for the owner's own message, the id that it was sent with
    kind: str  # said, reply, failure, command or notice
    text: str
    at: float
    buttons: tuple[tuple[Button, ...], ...] = ()
    files: tuple[StoredFile, ...] = ()
    tools: tuple[str, ...] = ()


@valueclass
class History:
    profile: str
    session: str = ""
    private: bool = False
    more: bool = False  # there are earlier messages than these
    items: Sequence[Item] = ()


async def history_of(db: Reader, place: Place, mask: Masker) -> History:
    if (conversation := await conversations.get(db, place.key)) is None:
        return History(place.chat)
    session = conversation.session
    # A message moves from the inbox to the transcript, so reading in this order misses none.
    waiting = [e for e in await inbox.unanswered(db, place.key) if e.kind != "command"]
    spoken = await local_chat.transcript(db, session.id, MOST_SHOWN)
    posts = await local_chat.latest_posts(db, place, session.id, MOST_SHOWN)

    items = {item.key: item for item in _spoken(spoken)}
    more = len(spoken) == MOST_SHOWN
    since = spoken[0][1].sent_at if more else 0
    for post in posts:
        if post.at >= since and (item := _posted(post, items)):
            items[item.key] = item
    for inbound in (entry.received.inbound for entry in waiting):
        said = Item(inbound.message_id, "said", mask(inbound.text), inbound.sent_at)
        items.setdefault(said.key, said)
    uploads = await local_chat.files_sent_with(db, list(items))
    shown = [replace(item, files=item.files or uploads[key]) for key, item in items.items()]
    return History(
        session.profile, session.id, session.private, more, sorted(shown, key=lambda i: i.at)
    )


def _spoken(rows: Sequence[tuple[str, Message]]) -> Iterator[Item]:
    """The steps of one turn make one reply."""
    steps: dict[str, list[Message]] = {}
    for external_id, message in rows:
        key = f"message-{message.id}"
        if message.role == "assistant":
            steps.setdefault(_reply_key(message.turn_id) or key, []).append(message)
        else:
            own = external_id.partition("#")[2] if external_id.startswith("web:") else ""
            yield Item(own or key, "said", message.text, message.sent_at)
    for key, messages in steps.items():
        text = "\n\n".join(dict.fromkeys(m.text for m in messages if m.text))
        tools = dict.fromkeys(call.name for m in messages for call in m.calls)
        yield Item(key, "reply", text, messages[-1].sent_at, tools=tuple(tools))


def _posted(post: Post, items: dict[str, Item]) -> Item | None:
    if post.kind == "reply" and post.turn_id:
        reply = items.get(_reply_key(post.turn_id))
        return reply and replace(reply, files=post.files)
    return Item(f"post-{post.id}", post.kind, post.text, post.at, post.buttons, post.files)


def _reply_key(turn_id: int | None) -> str:
    return f"turn-{turn_id}" if turn_id else ""
