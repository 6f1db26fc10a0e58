"""`talaria sessions`: the local owner's history."""

import argparse
import asyncio
import json
import sys
from datetime import datetime
from pathlib import Path

from talaria.config.charsets import decode_text
from talaria.core.errors import Invalid
from talaria.core.search import transfer
from talaria.core.search.commands import LEFT_OUT, as_json
from talaria.core.search.filters import Filters
from talaria.core.search.search import Results, Search, SearchRequest
from talaria.core.search.store import history
from talaria.core.search.transfer import read_records
from talaria.core.text.markup import counted, storable
from talaria.core.types import Scope
from talaria.gateway.cli.common import number_up_to, open_app
from talaria.gateway.console import terminal_safe

MAX_HITS = 10_000
HIT_CHARACTERS = 300
FORMATS = {"jsonl": transfer.as_messages, "sharegpt": transfer.as_sharegpt}
OUTCOMES = ("finished", "failed", "stopped", "good", "bad", "unknown")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler=_list, limit=20)
    parser.add_argument("--json", action="store_true", help="print JSON")
    actions = parser.add_subparsers(metavar="ACTION")
    listing = actions.add_parser("list", help="list recent conversations (the default)")
    listing.add_argument(
        "--limit",
        type=number_up_to(MAX_HITS),
        default=20,
        metavar="N",
        help="the most to list (default: 20)",
    )
    search = actions.add_parser("search", help="search past messages")
    search.add_argument(
        "query",
        nargs="+",
        help="a question or keywords; - reads one query per line from standard input",
    )
    search.add_argument(
        "--limit",
        type=number_up_to(MAX_HITS),
        default=10,
        metavar="N",
        help="the most results (default: 10)",
    )
    search.set_defaults(handler=_search)
    for action in (listing, search):
        action.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print JSON"
        )
    importing = actions.add_parser("import", help="import messages from a JSON Lines file")
    importing.add_argument(
        "file",
        metavar="FILE",
        help="lines of {conversation, id, author, time, text}; - reads standard input",
    )
    importing.set_defaults(handler=_import)
    export = actions.add_parser("export", help="print the history, with secrets masked")
    export.add_argument("--format", choices=FORMATS, default="jsonl", help="default: jsonl")
    export.add_argument(
        "--outcome", choices=OUTCOMES, help="export only turns with this outcome or rating"
    )
    export.set_defaults(handler=_export)
    actions.add_parser("reindex", help="rebuild the search index").set_defaults(handler=_reindex)


async def run(args: argparse.Namespace) -> None:
    async with open_app(args) as app:
        call = await app.messaging.command_runner.local_call(args.profile, "terminal")
        await args.handler(args, app.search, call.scope)


async def _list(args: argparse.Namespace, search: Search, scope: Scope) -> None:
    listed = await search.recent(scope, args.limit)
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
        print(terminal_safe(f"{s.id}  {when}  {s.where}  {size}  {s.title}"))
    if not listed:
        print("There are no conversations yet.")


async def _search(args: argparse.Namespace, search: Search, scope: Scope) -> None:
    queries = [storable(" ".join(args.query))]
    if args.query == ["-"]:
        queries = [line.strip() for line in (await _read("-")).split("\n") if line.strip()]
    await _prepare_search(search)
    for query in queries:
        request = SearchRequest(query, args.limit, timeout=None, filters=Filters())
        found = await search.find(scope, request)
        if args.json:
            print(json.dumps(as_json(search, scope, query, found), ensure_ascii=False), flush=True)
        else:
            heading = f"> {query}\n" if len(queries) > 1 else ""
            print(terminal_safe(heading + _as_text(search, scope, found)))
    if not args.json and await search.leaves_out(scope):
        print(f"talaria: {LEFT_OUT}", file=sys.stderr)


async def _import(args: argparse.Namespace, search: Search, scope: Scope) -> None:
    try:
        records = read_records(await _read(args.file), search.zone(scope))
    except Invalid as error:
        raise Invalid(f"{args.file}, {error}. Nothing was imported.") from None
    added = await transfer.import_records(search.db, scope, records)
    await _prepare_search(search)
    skipped = len(records) - added
    remark = f" {skipped:,} were skipped as duplicates or empty." if skipped else ""
    print(f"Imported {counted(added, 'message')}.{remark}")


async def _export(args: argparse.Namespace, search: Search, scope: Scope) -> None:
    def keep(traced: history.ExportedMessage) -> bool:
        return args.outcome in (None, traced.outcome, traced.verdict)

    scope = await search.access.narrowed(scope)
    async for line in transfer.export(search.db, scope, FORMATS[args.format], keep):
        print(json.dumps(line, ensure_ascii=False))


async def _reindex(_: argparse.Namespace, search: Search, __: Scope) -> None:
    await search.maintenance.rebuild()
    await _prepare_search(search)
    print("The search index was rebuilt.")


async def _prepare_search(search: Search) -> None:
    """Finish indexing and load the embedding model, which a gateway does in the background."""
    await search.maintenance.with_repair(search.maintenance.catch_up)
    if await search.semantic.needs_fetching():
        print("talaria: downloading the embedding model (first use only)", file=sys.stderr)
    await search.semantic.prepare(None)
    if notice := search.semantic.notice:
        print(f"talaria: {notice}", file=sys.stderr)
    rerankers = search.reranking.rerankers
    if await rerankers.needs_fetching():
        print("talaria: downloading the reranking models (first use only)", file=sys.stderr)
        await rerankers.prepare(None)
        if notice := rerankers.notice:
            print(f"talaria: {notice}", file=sys.stderr)


def _as_text(search: Search, scope: Scope, found: Results) -> str:
    hits = [
        f"{search.when(scope, hit.message.sent_at)}  {hit.message.author}"
        f"  ({hit.message.where}, {hit.message.public_id})"
        f"\n  {' '.join(hit.excerpt(found.words, HIT_CHARACTERS).split())}"
        for hit in found.hits
    ]
    return "\n".join(hits) or "Nothing was found."


async def _read(name: str) -> str:
    read = sys.stdin.buffer.read if name == "-" else Path(name).read_bytes
    return decode_text(await asyncio.to_thread(read))
