"""`/search`."""

from datetime import datetime

from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.errors import WrongUsage
from talaria.core.knowledge.recall.excerpts import excerpt
from talaria.core.knowledge.recall.search import Request, Results, Search
from talaria.core.markup import literal
from talaria.core.types import Json, Scope

HITS = 6  # a phone's screen
PAGE_HITS = 20  # the dashboard's
HIT_CHARACTERS = 240
JSON_CHARACTERS = 4_000


def search_command(search: Search) -> Command:
    async def run(call: Call) -> Reply:
        if not call.text.strip():
            raise WrongUsage("Say what to look for, as in /search the venue in March")
        most = HITS if call.in_a_chat else PAGE_HITS
        found = await search.find(call.scope, Request(call.text, most))
        shown = [
            f"**{literal(hit.line.author)}**, {search.when(call.scope, hit.line.sent_at)}\n"
            + literal(" ".join(excerpt(hit.line.text, found.words, HIT_CHARACTERS).split()))
            for hit in found.hits
        ]
        paragraphs = [*(shown or ["Nothing was found."]), *map(literal, found.notices)]
        return Reply("\n\n".join(paragraphs), data=as_json(search, call.scope, call.text, found))

    return Command("search", "Search past conversations", run, "TEXT", read_only=True)


def as_json(search: Search, scope: Scope, query: str, found: Results) -> Json:
    hits = [
        {
            "id": line.public_id,
            "conversation": line.conversation,
            "author": line.author,
            "time": datetime.fromtimestamp(line.sent_at, search.zone(scope)).isoformat(),
            "text": excerpt(line.text, found.words, JSON_CHARACTERS),
        }
        for line in (hit.line for hit in found.hits)
    ]
    return {"query": query, "hits": hits}
