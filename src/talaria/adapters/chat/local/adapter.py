"""Sending here is committing a row, so a message waits for its reader however long that takes."""

import asyncio
from collections.abc import Sequence

from talaria.adapters.chat.local.followers import Followers
from talaria.core.conversation.sessions import Sessions
from talaria.core.errors import Refused
from talaria.core.ports import ChatAdapter, ChatHost, ChatTraits, Database
from talaria.core.store import conversations, local_chat
from talaria.core.types import LOCAL_OWNER, Attempt, Outgoing, Place, RemoteFile, person_audience

OWNERS_AUDIENCE = person_audience(LOCAL_OWNER)


class LocalAdapter(ChatAdapter[Outgoing]):
    traits = ChatTraits(quiet_limit=None, preview_interval=0.05, settles_repeats=True)

    def __init__(
        self, platform: str, db: Database, sessions: Sessions, followers: Followers
    ) -> None:
        self.platform = platform
        self._db, self._sessions, self._followers = db, sessions, followers

    async def run(self, host: ChatHost) -> None:
        host.receiving()
        await asyncio.Future()

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message]

    async def send(self, place: Place, piece: Outgoing, attempt: Attempt) -> str:
        key = attempt.key.rpartition("-")[0]  # the delivery's own, since it has one piece
        if not piece.reply_to and not self._will_be_read(place):
            place = Place("web", place.chat)
        async with self._db.transaction() as tx:
            turn = await local_chat.turn_answered_by(tx, place, key)
            if turn is None:
                session_id = (await self._sessions.open(tx, place, OWNERS_AUDIENCE)).session.id
            elif await conversations.session(tx, session_id := turn.session_id) is None:
                return key  # erased while its answer was on the way
            now = self._sessions.clock.now()
            local_chat.add_post(tx, key, place, session_id, piece, turn, now)
        self._followers.wake(place)
        return key

    async def preview(self, place: Place, text: str, handle: str) -> str:
        self._followers.wake(place, text)
        return handle

    async def download(self, file: RemoteFile, limit: int) -> bytes:
        if (found := await local_chat.file(self._db, file.handle)) is None:
            raise Refused("it is no longer kept.")
        return found.data

    async def private_place(self, user_id: str) -> Place:
        raise Refused(f"Everything on {self.platform} is private already.")

    def _will_be_read(self, place: Place) -> bool:
        """Nobody comes back to a thread, and a program has no use for what it did not ask."""
        return place.platform != "api" and (not place.thread or place in self._followers)
