"""`/metrics`. The figures are read from the rows when asked for, so they cost a turn nothing."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, PlatformCollector, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from talaria.config.home import DEFAULT_PROFILE
from talaria.core.ports import Row
from talaria.core.store import overview
from talaria.core.types import Json
from talaria.gateway.app import App


@dataclass(eq=False)
class _Snapshot(Collector):
    status: Json
    turns: Sequence[Row]
    usage: Sequence[Row]
    proposals: Sequence[Row]

    def collect(self) -> Iterable[Metric]:
        return (*self._health(), *self._work(), *self._spending())

    def _health(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("talaria_platform_up", "1 while it receives", labels=["platform"])
        for name, health in self.status["platforms"].items():
            up.add_metric([name], health["state"] == "up")
        queues = GaugeMetricFamily("talaria_queue_length", "Work in hand", labels=["queue"])
        for name, length in self.status["queues"].items():
            queues.add_metric([name], length)
        tasks = GaugeMetricFamily(
            "talaria_tasks", "Tasks in this process", len(asyncio.all_tasks())
        )
        yield from (up, queues, tasks)

    def _work(self) -> Iterator[Metric]:
        turns = SummaryMetricFamily("talaria_turn_seconds", "Ended turns", labels=["outcome"])
        for row in self.turns:
            turns.add_metric([row["state"]], row["number"], row["seconds"] or 0)
        labels = ["profile", "kind", "state"]
        proposals = GaugeMetricFamily("talaria_proposals", "Lessons proposed", labels=labels)
        for row in self.proposals:
            proposals.add_metric([row[label] for label in labels], row["number"])
        yield from (turns, proposals)

    def _spending(self) -> Iterator[Metric]:
        labels = ["profile", "model", "purpose"]
        calls = CounterMetricFamily("talaria_model_calls", "Calls answered", labels=labels)
        cost = CounterMetricFamily("talaria_cost_dollars", "Where prices are known", labels=labels)
        tokens = CounterMetricFamily("talaria_tokens", "Tokens used", labels=[*labels, "kind"])
        for row in self.usage:
            values = [row[label] for label in labels]
            calls.add_metric(values, row["calls"])
            cost.add_metric(values, row["cost"] or 0)
            for kind in ("input", "output", "cached"):
                tokens.add_metric([*values, kind], row[kind])
        yield from (calls, cost, tokens)


async def scrape(app: App, request: web.Request) -> web.Response:
    status = (await app.command_runner.run_local(DEFAULT_PROFILE, "/status", "api")).data
    assert isinstance(status, dict)
    db, registry = app.db.bulk, CollectorRegistry()
    counts = await overview.turns(db), await overview.usage(db), await overview.proposals(db)
    registry.register(_Snapshot(status, *counts))
    ProcessCollector(registry=registry)
    PlatformCollector(registry=registry)
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    return web.Response(body=encode(registry), headers={"Content-Type": content_type})
