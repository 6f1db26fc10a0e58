"""What somebody who follows a conversation is told, in this process or over HTTP."""

from collections.abc import AsyncGenerator
from typing import Literal, Protocol

from talaria.core.classes import valueclass
from talaria.core.store.inbox import Refusal
from talaria.core.store.local_chat import Post
from talaria.core.types import Place


@valueclass
class Activity:
    """Sent on each change, and every few seconds as a sign of life."""

    busy: bool
    draft: str = ""  # the answer so far, as Markdown
    event: Literal["activity"] = "activity"


@valueclass
class ModelState:
    state: Literal["preparing", "ready", "failed"]
    status: str
    event: Literal["model"] = "model"


@valueclass
class Ended:
    """The awaited message is dealt with."""

    outcome: str  # finished, failed or stopped
    turn_id: int | None
    refusal: Refusal | None = None  # if it was a command, and was turned down
    event: Literal["ended"] = "ended"


Happening = Post | Activity | ModelState | Ended


def answers(post: Post, message_id: str, ended: Ended) -> bool:
    """Messages that arrive together share a turn, and its answer names only the last."""
    if ended.turn_id:
        return post.turn_id == ended.turn_id
    return post.reply_to == message_id and post.kind == "command"


class Line(Protocol):
    """A way to talk as the local owner."""

    async def say(self, place: Place, message_id: str, text: str) -> int:
        """Commit a message, unless its id is known. Returns a number to follow from."""

    def follow(self, place: Place, after: int, until: str = "") -> AsyncGenerator[Happening, None]:
        """The posts numbered above `after`, and all that follows, until that message has ended."""

    async def fetch(self, file_id: str) -> bytes: ...
