"""In a group, only the first of several messages names us, and it speaks for the rest."""

import json

from talaria.adapters.chat.telegram import content
from talaria.adapters.chat.telegram.wire import Message
from talaria.core.types import Cursor

CURSOR = "sequels"
SEQUEL_SECONDS = 5  # how long after a part of an album or a cut paste the next may be dated
FORWARD_SECONDS = 2  # likewise for a forward, which apps send just after the comment on it

_FORWARD = "forward"


class Sequels:
    """What is awaited commits with the messages, so that a crash between two loses nothing."""

    def __init__(self, stored: str) -> None:
        self._awaited: dict[str, float] = json.loads(stored or "{}")
        self._saved = dict(self._awaited)

    def joins(self, message: Message, *, addressed: bool, unfinished: bool) -> bool:
        """Whether the message is for us, by itself or as the rest of one that was."""
        writer = f"{message['chat']['id']}:{content.author_of(message).id}"
        kind = _FORWARD if "forward_origin" in message else message.get("media_group_id", "text")
        sent_at = float(message["date"])
        addressed |= sent_at <= self._awaited.pop(f"{writer}:{kind}", 0)
        if not addressed:
            self._awaited.pop(f"{writer}:{_FORWARD}", None)  # a forward now belongs to these words
            return False
        self._awaited = {key: end for key, end in self._awaited.items() if end >= sent_at}
        if unfinished:
            self._awaited[f"{writer}:{kind}"] = sent_at + SEQUEL_SECONDS
        self._awaited[f"{writer}:{_FORWARD}"] = sent_at + FORWARD_SECONDS
        return True

    def changes(self) -> list[Cursor]:
        if self._awaited == self._saved:
            return []
        self._saved = dict(self._awaited)
        return [Cursor(CURSOR, json.dumps(self._awaited))]
