"""Who is watching which conversation. A wake-up says only "look again": the rows are the truth."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field

from talaria.core.peers import Peers
from talaria.core.types import Place

TOPIC = "local chat"


@dataclass(eq=False)
class Follower:
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    stale: bool = True  # the rows may have changed, and not only the draft


class Followers:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._watching: dict[Place, set[Follower]] = {}
        self._drafts: dict[Place, str] = {}
        peers.on(TOPIC, self._hear)

    def __contains__(self, place: Place) -> bool:
        return place in self._watching

    def draft(self, place: Place) -> str:
        return self._drafts.get(place, "")

    @contextmanager
    def watching(self, place: Place) -> Iterator[Follower]:
        follower, others = Follower(), self._watching.setdefault(place, set())
        others.add(follower)
        try:
            yield follower
        finally:
            others.remove(follower)
            if not others:
                del self._watching[place]

    def wake(self, place: Place, draft: str | None = None) -> None:
        """With the answer so far, which is empty once it has ended; or with news of other rows."""
        self._wake(place, draft)
        self._peers.tell(TOPIC, json.dumps([astuple(place), draft]))

    def _hear(self, news: str) -> None:
        place, draft = json.loads(news)
        self._wake(Place(*place), draft)

    def _wake(self, place: Place, draft: str | None) -> None:
        if draft:
            self._drafts[place] = draft
        elif draft is not None:
            self._drafts.pop(place, None)
        for follower in self._watching.get(place, ()):
            follower.stale |= not draft
            follower.woken.set()
