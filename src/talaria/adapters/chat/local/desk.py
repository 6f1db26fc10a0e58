"""Where the local owner's messages are handed in, and what comes of them is followed."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager

from talaria.adapters.chat.local.adapter import OWNERS_AUDIENCE
from talaria.adapters.chat.local.events import Activity, Ended, Happening, ModelState
from talaria.adapters.chat.local.followers import Follower, Followers
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.conversation.inbox import Inbox
from talaria.core.conversation.models import Models
from talaria.core.errors import Invalid, TalariaError
from talaria.core.ports import Database
from talaria.core.store import local_chat
from talaria.core.types import LOCAL_OWNER, File, Inbound, Place, RemoteFile, Said, Sender

LONGEST_MESSAGE = 1_000_000  # characters
LOOK_SECONDS = 2  # another process or node may be the one that answers
PROGRESS_SECONDS = 0.5  # while a model is being fetched


@serviceclass
class Desk:
    db: Database
    inbox: Inbox
    models: Models
    followers: Followers
    clock: Clock

    async def say(
        self,
        place: Place,
        message_id: str,
        text: str,
        *,
        files: Sequence[File] = (),
        earlier: Said | None = None,
        pressed: bool = False,
    ) -> int:
        """Commit a message, unless its id is known. Returns a number to follow from."""
        if not text.strip() and not files:
            raise Invalid("The message is empty.")
        if len(text) > LONGEST_MESSAGE:
            raise Invalid(f"A message may have {LONGEST_MESSAGE:,} characters; attach a file.")
        after = await local_chat.last_post_id(self.db)
        inbound = Inbound(
            message_id,
            place,
            Sender(LOCAL_OWNER, "Owner"),
            text,
            self.clock.now(),
            message_id,
            quoted=earlier,
            files=await self._keep(place, message_id, files) if files else (),
            pressed=pressed,
        )
        await self.inbox.accept(place.platform, inbound)
        self.followers.wake(place)
        return after

    async def follow(
        self, place: Place, after: int, until: str = ""
    ) -> AsyncGenerator[Happening, None]:
        busy, told = False, None
        after = min(after, await local_chat.last_post_id(self.db))
        with self.followers.watching(place) as follower, self._warming(place, follower) as model:
            while True:
                follower.woken.clear()
                if follower.stale:
                    follower.stale = False
                    # Read before the posts, so that the end is never told ahead of the answer.
                    key = f"{place.platform}:{until}"
                    end = await local_chat.settled(self.db, place, key) if until else None
                    busy = await local_chat.is_busy(self.db, place)
                    async for post in local_chat.posts_after(self.db, place, after):
                        after = post.id
                        yield post
                    if end:
                        yield Ended(*end)
                        return
                if (state := model.state()) != told:
                    yield (told := state)
                yield Activity(busy, self.followers.draft(place) if busy else "")
                pause = PROGRESS_SECONDS if state.state == "preparing" else LOOK_SECONDS
                if not await self.clock.wait(follower.woken, pause):
                    follower.stale = True

    async def fetch(self, file_id: str) -> bytes:
        if (found := await local_chat.file(self.db, file_id)) is None:
            raise Invalid("That file is no longer kept.")
        return found.data

    async def _keep(
        self, place: Place, message_id: str, files: Sequence[File]
    ) -> tuple[RemoteFile, ...]:
        async with self.db.transaction() as tx:
            session = (await self.inbox.sessions.open(tx, place, OWNERS_AUDIENCE)).session
            kept = local_chat.add_files(tx, message_id, session.id, files, self.clock.now())
        return tuple(RemoteFile(f.name, f.media_type, f.id, f.size) for f in kept)

    @contextmanager
    def _warming(self, place: Place, follower: Follower) -> Iterator["_Warming"]:
        warming = _Warming(self, place.chat, follower)
        try:
            yield warming
        finally:
            warming.cancel()


class _Warming:
    """Gets the model ready while somebody watches, so that a download starts before they type."""

    def __init__(self, desk: Desk, profile: str, follower: Follower) -> None:
        self._models, self._mask = desk.models, desk.inbox.outbox.mask
        self._profile, self._follower = profile, follower
        self._task: asyncio.Task[str] | None = None
        self._about: tuple[object, str] | None = None  # the model, and its status when it failed

    def state(self) -> ModelState:
        status = self._status()
        if self._task is None or self._is_outdated(self._task):
            self.cancel()
            self._about = status
            self._task = asyncio.create_task(self._prepare(), name="warm the model")
        if not self._task.done():
            return ModelState("preparing", self._mask(status[1]))
        failure = self._task.result()
        return ModelState("failed" if failure else "ready", self._mask(failure or status[1]))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _status(self) -> tuple[object, str]:
        model = self._models.chain(self._profile)[0]
        return model, model.status()

    def _is_outdated(self, task: asyncio.Task[str]) -> bool:
        """The settings name another model, or a turn has got further with this one."""
        return task.done() and self._status() != self._about

    async def _prepare(self) -> str:
        try:
            await self._models.describe(self._profile)
        except TalariaError as error:
            return str(error)
        else:
            return ""
        finally:
            self._about = self._status()
            self._follower.woken.set()
