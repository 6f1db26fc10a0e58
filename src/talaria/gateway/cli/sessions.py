"""`talaria sessions`: the local owner's history."""

import argparse
import asyncio
import json
import sys
from datetime import datetime
from pathlib import Path

from talaria.config.home import decode_text
from talaria.core.errors import Invalid
from talaria.core.knowledge.recall import transfer
from talaria.core.knowledge.recall.command import as_json
from talaria.core.knowledge.recall.excerpts import excerpt
from talaria.core.knowledge.recall.importing import read_records
from talaria.core.knowledge.recall.search import Request, Results, Search
from talaria.core.markup import counted, storable
from talaria.core.store import history
from talaria.core.types import Scope
from talaria.gateway.cli.common import harmless, opened
from talaria.gateway.features import recall

MOST_HITS = 10_000
HIT_CHARACTERS = 300
FORMATS = {"jsonl": transfer.as_messages, "sharegpt": transfer.as_sharegpt}
OUTCOMES = ("finished", "failed", "stopped", "good", "bad", "unknown")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(act=_list, limit=20)
    parser.add_argument("--json", action="store_true", help="print JSON")
    actions = parser.add_subparsers(metavar="ACTION")
    listing = actions.add_parser("list", help="the latest conversations (the default)")
    listing.add_argument("--limit", type=_limit, default=20, metavar="N")
    search = actions.add_parser("search", help="find messages, as the model's tool does")
    search.add_argument("query", nargs="+", help="a question or keywords; - reads one a line")
    search.add_argument("--limit", type=_limit, default=10, metavar="N")
    search.set_defaults(act=_search)
    for action in (listing, search):
        action.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print JSON"
        )
    importing = actions.add_parser("import", help="add a history from JSON Lines")
    importing.add_argument("file", help="lines of {conversation, id, author, time, text}, or -")
    importing.set_defaults(act=_import)
    export = actions.add_parser("export", help="print the history, with secrets masked")
    export.add_argument("--format", choices=FORMATS, default="jsonl")
    export.add_argument(
        "--outcome", choices=OUTCOMES, help="only the turns that ended, or were judged, so"
    )
    export.set_defaults(act=_export)
    actions.add_parser("reindex", help="make the search index again").set_defaults(act=_reindex)


async def run(args: argparse.Namespace) -> None:
    async with opened(args) as app:
        call = await app.command_runner.local_call(args.profile, "terminal")
        await args.act(args, app.use(recall.install), call.scope)


async def _list(args: argparse.Namespace, search: Search, scope: Scope) -> None:
    listed = await history.recent(search.db, scope, args.limit)
    if args.json:
        zone = search.zone(scope)
        rows = [
            {"id": s.id, "conversation": s.conversation, "title": s.title, "messages": s.messages}
            | {"active": datetime.fromtimestamp(s.active_at, zone).isoformat()}
            for s in listed
        ]
        print(json.dumps(rows, ensure_ascii=False, indent=2))
        return
    for s in listed:
        when, size = search.when(scope, s.active_at), counted(s.messages, "message")
        print(harmless(f"{s.id}  {when}  {s.conversation}  {size}  {s.title}"))
    if not listed:
        print("There are no conversations yet.")


async def _search(args: argparse.Namespace, search: Search, scope: Scope) -> None:
    queries = [storable(" ".join(args.query))]
    if args.query == ["-"]:
        queries = [line.strip() for line in (await _read("-")).split("\n") if line.strip()]
    await _make_ready(search)
    for query in queries:
        found = await search.find(scope, Request(query, args.limit, patience=None))
        if args.json:
            print(json.dumps(as_json(search, scope, query, found), ensure_ascii=False), flush=True)
        else:
            heading = f"> {query}\n" if len(queries) > 1 else ""
            print(harmless(heading + _as_text(search, scope, found)))


async def _import(args: argparse.Namespace, search: Search, scope: Scope) -> None:
    try:
        records = read_records(await _read(args.file), search.zone(scope))
    except Invalid as error:
        raise Invalid(f"{args.file}, {error}. Nothing was imported.") from None
    added = await transfer.import_records(search.db, scope, records)
    await _make_ready(search)
    skipped = len(records) - added
    remark = f" {skipped:,} were here already, or empty." if skipped else ""
    print(f"Imported {counted(added, 'message')}.{remark}")


async def _export(args: argparse.Namespace, search: Search, scope: Scope) -> None:
    def keep(traced: history.Traced) -> bool:
        return args.outcome in (None, traced.outcome, traced.verdict)

    async for line in transfer.export(search.db, scope, FORMATS[args.format], keep):
        print(json.dumps(line, ensure_ascii=False))


async def _reindex(_: argparse.Namespace, search: Search, __: Scope) -> None:
    await search.upkeep.rebuild()
    await _make_ready(search)
    print("The search index was made again.")


async def _make_ready(search: Search) -> None:
    """A command has no background in which to finish, so it waits, and says what for."""
    await search.upkeep.mending(search.upkeep.catch_up)
    if await search.meaning.needs_fetching():
        print("talaria: fetching the sentence encoder, this once", file=sys.stderr)
    await search.meaning.prepare(None)
    if notice := search.meaning.notice:
        print(f"talaria: {notice}", file=sys.stderr)


def _as_text(search: Search, scope: Scope, found: Results) -> str:
    hits = [
        f"{search.when(scope, line.sent_at)}  {line.author}"
        f"  ({line.conversation}, {line.public_id})"
        f"\n  {' '.join(excerpt(line.text, found.words, HIT_CHARACTERS).split())}"
        for line in (hit.line for hit in found.hits)
    ]
    return "\n".join(hits) or "Nothing was found."


async def _read(name: str) -> str:
    read = sys.stdin.buffer.read if name == "-" else Path(name).read_bytes
    return decode_text(await asyncio.to_thread(read))


def _limit(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MOST_HITS:
        raise argparse.ArgumentTypeError(f"give a number from 1 to {MOST_HITS}")
    return int(text)
