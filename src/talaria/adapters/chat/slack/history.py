"""Read what was said before: for context, and to close the gap after downtime."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal

from talaria.adapters.chat.channels.bookmarks import patiently
from talaria.adapters.chat.slack import reading
from talaria.adapters.chat.slack.api import PAGE, Api, SlackRefused
from talaria.adapters.chat.slack.directory import Directory
from talaria.core.clock import Clock
from talaria.core.types import Json, Place, Said

LOOK_BACK = 100  # messages before a gap, whose threads are checked for replies inside it


class History:
    def __init__(self, api: Api, directory: Directory, clock: Clock) -> None:
        self._api = api
        self._directory = directory
        self._clock = clock

    async def earlier(self, place: Place, after: str, before: str, limit: int) -> Sequence[Said]:
        me = await self._api.identity()
        bounds = {"oldest": after or None, "latest": before or None}
        if place.thread in ("", before):
            page = await self._api.call(
                "conversations.history", channel=place.chat, limit=max(limit, PAGE), **bounds
            )
            messages = sorted(page["messages"], key=reading.position)
        else:
            messages = await self.thread(place.chat, place.thread, **bounds)
        low, high = Decimal(after or 0), Decimal(before or "Infinity")
        others = [
            message
            for message in messages
            if low < reading.position(message) < high
            and reading.is_spoken(message)
            and not me.wrote(message)
        ]
        root = [message for message in others[:1] if message["ts"] == place.thread]
        newest = deque(others[len(root) :], maxlen=max(0, limit - len(root)))
        return [await reading.said(self._directory, message) for message in (*root, *newest)]

    async def root(self, place: Place) -> Said | None:
        page = await self._api.call(
            "conversations.replies", channel=place.chat, ts=place.thread, limit=1
        )
        messages = page["messages"]
        return await reading.said(self._directory, messages[0]) if messages else None

    async def thread(self, channel: str, root: str, **arguments: object) -> list[Json]:
        """Oldest first. Slack puts the root on every page, whatever the bounds."""
        pages = self._api.pages(
            "conversations.replies", "messages", channel=channel, ts=root, **arguments
        )
        return list({message["ts"]: message async for page in pages for message in page}.values())

    async def missed(
        self, channel: str, since: Decimal, threads: Mapping[str, Decimal]
    ) -> tuple[list[Json], Decimal]:
        """What followed `since`, oldest first, and the position up to which none is missing.

        Slack lists a thread's replies only when asked for that thread. `threads` names those to
        ask for however old their roots are, with how far each has been read.
        """
        top = await self._top(channel, since, threads)
        latest = {m["ts"]: Decimal(m.get("latest_reply") or 0) for m in top}
        complete = max([since, *map(Decimal, latest), *latest.values()])
        found = {message["ts"]: message for message in top if reading.position(message) > since}
        for root in {**threads, **latest}:
            start = max(since, threads.get(root, since))
            if root not in latest or latest[root] > start:
                found.update((m["ts"], m) for m in await self._replies(channel, root, start))
        return sorted(found.values(), key=reading.position), complete

    async def _top(self, channel: str, since: Decimal, roots: Collection[str]) -> list[Json]:
        """The channel's own messages, newest first, as far back as is worth reading."""
        messages: list[Json] = []
        cursor, pages = None, 0

        async def next_page() -> Json:
            return await self._api.call(
                "conversations.history", channel=channel, limit=PAGE, cursor=cursor
            )

        def is_enough() -> bool:
            if len(messages) < LOOK_BACK or reading.position(messages[-LOOK_BACK]) > since:
                return False
            # A page shows which of its threads have news. A thread beyond it costs a call anyway.
            oldest = reading.position(messages[-1])
            return sum(Decimal(root) < oldest for root in roots) <= pages

        while not is_enough():
            page = await patiently(self._clock, next_page)
            pages += 1
            messages += page["messages"]
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                break
        return messages

    async def _replies(self, channel: str, root: str, since: Decimal) -> list[Json]:
        try:
            replies = await patiently(
                self._clock, lambda: self.thread(channel, root, oldest=str(since))
            )
        except SlackRefused:  # the thread was deleted
            return []
        return [reply for reply in replies if reading.position(reply) > since]
