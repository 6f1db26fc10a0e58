"""The time and memory that search takes over a long history.

    python benchmarks/recall_speed.py FOLDER [--messages 100000] [--embeddings auto] [--keep HOME]

The folder is that of benchmarks/recall.py. Its messages are repeated, each round a day later,
until the history is long enough, so every word is as common as in a short one and its matches grow
with the size. Each different text is embedded once; queries are embedded as they are asked.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from dataclasses import replace
from datetime import UTC
from itertools import count
from pathlib import Path

import psutil

from talaria.adapters.embeddings.source import ModelSource
from talaria.config.loading import Config
from talaria.config.sections.learning import RecallSettings
from talaria.core.clock import DAY
from talaria.core.search.rerankers import Rerankers
from talaria.core.search.reranking import Reranking
from talaria.core.search.search import SearchRequest
from talaria.core.search.semantic import SemanticSearch
from talaria.core.search.transfer import import_records, read_records
from talaria.gateway import logs
from talaria.gateway.app import App


class Remembering:
    """An encoder, and its source, that embeds a message's text only once."""

    def __init__(self, source):
        self.is_fetched, self._source, self._known = source.is_fetched, source, {}

    async def load(self):
        self._encoder = await self._source.load()
        self.name, self.aclose = self._encoder.name, self._encoder.aclose
        self.rerankers = self._encoder.rerankers
        return self

    async def encode(self, texts, *, query=False):
        if query:
            return await self._encoder.encode(texts, query=True)
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, await self._encoder.encode(new), strict=True))
        return [self._known[text] for text in texts]


async def fill(app, scope, folder, size):
    records = [
        replace(record, conversation=f"{file.stem}/{record.conversation}")
        for file in sorted(folder.glob("*.messages.jsonl"))
        for record in read_records(file.read_text("utf-8"), UTC)
    ]
    held = await app.db.value("SELECT count(*) FROM messages")
    for turn in count(held // len(records)):
        if held >= size:
            return
        again = [
            replace(r, conversation=f"{r.conversation}/{turn}", sent_at=r.sent_at + turn * DAY)
            for r in records[: size - turn * len(records)]
        ]
        held += await import_records(app.db, scope, again)


async def timed(name, work):
    started = time.perf_counter()
    await work
    print(f"{name}: {time.perf_counter() - started:.1f} s", flush=True)


def processor_seconds(process):
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children()))


async def measure(name, search, scope, queries, rerank=False):
    first = SearchRequest(queries[0], timeout=None, rerank=rerank)
    await timed(f"{name}, first search", search.find(scope, first))
    times, process = [], psutil.Process()
    spent = processor_seconds(process)
    for query in queries:
        started = time.perf_counter()
        found = await search.find(scope, replace(first, text=query))
        times.append((time.perf_counter() - started) * 1000)
        assert found.hits and not found.notices, found.notices
    spent = (processor_seconds(process) - spent) * 1000 / len(queries)
    own = process.memory_info().rss >> 20
    encoder = sum(child.memory_info().rss for child in process.children()) >> 20
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"{name}: median {median:.0f} ms, 95% {slow:.0f} ms, mean CPU {spent:.0f} ms", end="; ")
    print(f"{own} MB and encoder {encoder} MB", flush=True)


async def main(args, home):
    config = Config({"TALARIA_HOME": home, "TALARIA_RECALL__EMBEDDINGS": "off"})
    config.home.create()
    logs.configure(config, serving=False)
    files = sorted(args.folder.glob("*.questions.jsonl"))
    questions = [line for file in files for line in file.read_bytes().splitlines()]
    queries = [json.loads(line)["query"] for line in questions[:: max(len(questions) // 75, 1)]]
    async with App.open(config, sweep=False) as app:
        search = app.search
        scope = (await app.messaging.command_runner.local_call("default")).scope
        await timed("storing", fill(app, scope, args.folder, args.messages))
        await timed("indexing", search.maintenance.catch_up())
        await measure("by words", search, scope, queries)
        if args.embeddings != "off":
            source = Remembering(ModelSource(RecallSettings(embeddings=args.embeddings), app.home))
            semantic = SemanticSearch(app.db, source, app.clock)
            app.closing.push_async_callback(semantic.aclose)
            await timed("storing vectors", semantic.prepare(None))
            reranking = Reranking(app.db, Rerankers(semantic, app.clock))
            search = replace(search, semantic=semantic, reranking=reranking)
            await measure("with meaning", search, scope, queries)
            await measure("reranked", search, scope, queries, rerank=True)
        print(f"database: {app.home.database.stat().st_size >> 20} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--embeddings", default="auto")
    parser.add_argument("--keep", metavar="HOME", help="a home to fill once and use again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(arguments, arguments.keep or scratch))
