"""Recently used transcripts, kept parsed so that a turn reads only what is new."""

from collections import OrderedDict
from dataclasses import field

from talaria.core.classes import serviceclass
from talaria.core.parts import Image, Message
from talaria.core.ports import Reader
from talaria.core.store import messages
from talaria.core.turn import Session

KEPT_SESSIONS = 64


@serviceclass
class Transcripts:
    _kept: OrderedDict[str, tuple[int, list[Message]]] = field(default_factory=OrderedDict)

    async def live(self, reader: Reader, session: Session) -> list[Message]:
        revision, known = self._kept.pop(session.id, (session.revision, []))
        if revision != session.revision:
            known = []
        newest = max((message.id for message in known), default=0)
        return known + await messages.live(reader, session.id, after=newest)

    def keep(self, session: Session, live: list[Message]) -> None:
        """Call it only with what is committed. Images are too large to keep."""
        if not any(isinstance(part, Image) for message in live for part in message.parts):
            self._kept[session.id] = (session.revision, live)
        if len(self._kept) > KEPT_SESSIONS:
            self._kept.popitem(last=False)
