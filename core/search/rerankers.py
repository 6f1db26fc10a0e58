"""Loads the cross-encoders when a search first needs them.

They go with the encoder, whose process they share.
"""

import asyncio
from collections.abc import Sequence

import structlog

from talaria.core.clock import Clock
from talaria.core.errors import TalariaError
from talaria.core.ports import Reranker, RerankerSource
from talaria.core.search.semantic import RETRY_SECONDS, SemanticSearch

log = structlog.get_logger()


class Rerankers:
    def __init__(self, semantic: SemanticSearch, clock: Clock) -> None:
        self._semantic = semantic
        self._clock = clock
        self._sources: Sequence[RerankerSource] = ()  # of the encoder that `_loading` is for
        self._loading: dict[RerankerSource, asyncio.Task[Reranker | None]] = {}
        self._failure = ""
        self._retry_at = 0.0

    @property
    def notice(self) -> str:
        """Why a model is missing, or nothing if none is."""
        extent = " in full" if self._ready() else ""
        return self._failure and f"Search is not reranked{extent}: {self._failure}."

    async def needs_fetching(self) -> bool:
        return not all([await source.is_fetched() for source in self._current_sources()])

    async def prepare(self, seconds: float | None) -> list[Reranker]:
        """Those that are ready in time, quickest first. With a limit, no download is awaited."""
        if (sources := self._current_sources()) != self._sources:
            for task in self._loading.values():
                task.cancel()
            self._sources, self._loading = sources, {}
        if self._clock.now() >= self._retry_at:
            self._failure = ""
            for source in sources:
                if source not in self._loading:
                    self._loading[source] = asyncio.create_task(self._load(source), name="reranker")
        awaited = [
            task
            for source, task in list(self._loading.items())
            if not task.done() and (seconds is None or await source.is_fetched())
        ]
        if awaited:
            await asyncio.wait(awaited, timeout=seconds)
        return list(self._ready().values())

    def failed(self, model: Reranker, error: Exception) -> None:
        """Set a model aside for a while."""
        for source, ready in self._ready().items():
            if ready is model:
                self._fail(source, error)

    async def aclose(self) -> None:
        tasks = list(self._loading.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _current_sources(self) -> Sequence[RerankerSource]:
        return loaded.encoder.rerankers if (loaded := self._semantic.loaded) else ()

    def _ready(self) -> dict[RerankerSource, Reranker]:
        return {
            source: model
            for source in self._sources
            if (task := self._loading.get(source)) and task.done() and not task.cancelled()
            if (model := task.result())
        }

    async def _load(self, source: RerankerSource) -> Reranker | None:
        try:
            return await source.load()
        except TalariaError as error:
            self._fail(source, error)
        except Exception as error:
            log.exception("A reranker failed")
            self._fail(source, error)
        return None

    def _fail(self, source: RerankerSource, error: Exception) -> None:
        self._loading.pop(source, None)
        self._failure = str(error).rstrip(".")
        self._retry_at = self._clock.now() + RETRY_SECONDS
        log.warning("Search goes without a reranker for now", reason=self._failure)
