"""Recall from the gateway's own search index. Nothing leaves the machine."""

from collections.abc import Sequence

from talaria.core.knowledge.recall.excerpts import excerpt
from talaria.core.knowledge.recall.ports import MemoryProvider, Recalled, RecallRequest
from talaria.core.knowledge.recall.search import Request, Search
from talaria.core.store import history

EXCERPT_CHARACTERS = 320
# Nobody asked for a search here, so a hit has to be good in one way or the other.
LEAST_SHARE = 0.3
LEAST_LIKENESS = 1.5  # standard deviations beyond chance


class Local(MemoryProvider):
    stores = False

    def __init__(self, search: Search) -> None:
        self._search = search

    async def recall(self, request: RecallRequest) -> Sequence[Recalled]:
        search, scope = self._search, request.scope
        asked = Request(
            request.query,
            request.top_k * 2,
            live_session=request.session_id,
            patience=request.deadline / 4,
        )
        found = await search.find(scope, asked)
        good = [
            h.line for h in found.hits if h.share >= LEAST_SHARE or h.likeness >= LEAST_LIKENESS
        ]
        return [
            Recalled(
                f"{line.author}: {excerpt(line.text, found.words, EXCERPT_CHARACTERS)}",
                f"message {line.id}, {search.when(scope, line.sent_at)}",
                outside=await history.holds_outside(search.db, [line]),
            )
            for line in good[: request.top_k]
        ]
