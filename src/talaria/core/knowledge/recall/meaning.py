"""Search by meaning, and the life of its model.

The model is loaded when a search first needs it, embeds what is new while it is up, and is let go
after a while without a search. So a gateway at rest does not pay for it.
"""

import asyncio
import importlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import structlog

from talaria.core.classes import valueclass
from talaria.core.clock import MINUTE, Clock
from talaria.core.errors import TalariaError
from talaria.core.knowledge.recall.ports import Encoder, EncoderSource
from talaria.core.knowledge.recall.ranking import Likeness
from talaria.core.learning.scans import mask_secrets
from talaria.core.ports import Database
from talaria.core.store import recall_index as store
from talaria.core.store import recall_scores

if TYPE_CHECKING:
    from talaria.core.knowledge.recall.vectors import Vectors

log = structlog.get_logger()

IDLE_SECONDS = 15 * MINUTE
RETRY_SECONDS = 10 * MINUTE
BATCH = 8  # a query may have to wait for one batch
COMMIT_SIZE = 64
PAGE = 4096
EMBEDDED_CHARACTERS = 4_000
_BACKGROUND = (
    *("Thanks, that works.", "Could you look at this again?", "Good morning!", "No, not yet."),
    *("The report is due at the end of the week.", "It rained all day, so we stayed in."),
    *("The update broke the login page.", "My sister is coming to visit.", "The train was late."),
    *("Prices went up again this year.", "Add the salt and stir well.", "They won in extra time."),
    *("I have had a headache since lunch.", "The last chapter was the best.", "See you soon."),
    *("We need a bigger kitchen table.", "The committee will vote on it.", "Play that song again."),
    *("Water boils sooner at altitude.", "School starts at eight.", "Plant them in the shade."),
    *("Here is the list that you asked for.", "The shop was out of my size.", "What do you think?"),
)


@valueclass
class _Loaded:
    encoder: Encoder
    vectors: "Vectors"


class Meaning:
    def __init__(self, db: Database, source: EncoderSource | None, clock: Clock) -> None:
        self._db = db
        self._source = source
        self._clock = clock
        self._task: asyncio.Task[None] | None = None
        self._loaded: _Loaded | None = None
        self._settled = asyncio.Event()  # loading has ended, either way
        self._level = asyncio.Event()  # every entry has its vector, or none can be made
        self._wanted = asyncio.Event()
        self._reading = asyncio.Lock()
        self._failure = ""
        self._retry_at = 0.0

    @property
    def notice(self) -> str:
        """Why search is by words alone just now, or nothing. Whoever turned it off knows why."""
        if self._source is None or self._loaded:
            return ""
        reason = self._failure or "its sentence encoder is not ready yet"
        return f"Search is lexical (by words, not by meaning): {reason}."

    async def needs_fetching(self) -> bool:
        return self._source is not None and not await self._source.is_fetched()

    async def prepare(self, seconds: float | None) -> None:
        """Start the model and have what is new embedded. With a limit, no download is awaited."""
        if self._source is None or self._clock.now() < self._retry_at:
            return
        if self._task is None or self._task.done():
            self._settled.clear()
            self._failure = ""
            self._task = asyncio.create_task(self._serve(self._source), name="encoder")
        self._level.clear()
        self._wanted.set()
        if seconds is None:
            await self._level.wait()
        elif self._loaded or not await self.needs_fetching():
            await self._clock.wait(self._settled, seconds)
            await self._clock.wait(self._level, seconds / 10)

    async def likeness(self, text: str, shelves: Sequence[int], count: int) -> Likeness | None:
        if not (loaded := self._loaded):
            return None
        try:
            [query] = await loaded.encoder.encode([text], query=True)
        except TalariaError as error:
            await self.aclose()
            self._fail(error)
            return None
        if await recall_scores.offered(self._db):
            axes = loaded.vectors.axes(query)
            packed = await recall_scores.products(self._db, loaded.encoder.name, shelves, axes)
            return await asyncio.to_thread(loaded.vectors.from_products, query, packed, count)
        async with self._reading:
            await self._read_vectors(loaded)
            return await asyncio.to_thread(loaded.vectors.likeness, query, shelves, count)

    async def aclose(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _serve(self, source: EncoderSource) -> None:
        try:
            while self._wanted.is_set():  # a search may come while the last one is closing
                encoder = await source.load()
                try:
                    await self._work_with(encoder)
                finally:
                    self._loaded = None
                    self._settled.clear()
                    await encoder.aclose()
        except TalariaError as error:
            self._fail(error)
        except Exception as error:
            log.exception("The encoder failed")
            self._fail(error)
        finally:
            self._settled.set()
            self._level.set()

    async def _work_with(self, encoder: Encoder) -> None:
        module = await asyncio.to_thread(importlib.import_module, f"{__package__}.vectors")  # numpy
        if (await store.state(self._db)).encoder != encoder.name:
            async with self._db.transaction() as tx:
                store.adopt_encoder(tx, encoder.name)
        self._loaded = _Loaded(encoder, module.Vectors(await encoder.encode(_BACKGROUND)))
        self._settled.set()
        while await self._clock.wait(self._wanted, IDLE_SECONDS):
            self._wanted.clear()
            while await self._embed_some(encoder):
                pass
            if not self._wanted.is_set():
                self._level.set()

    async def _embed_some(self, encoder: Encoder) -> bool:
        waiting = await store.unembedded(self._db.bulk, encoder.name, COMMIT_SIZE)
        if not waiting:
            return False
        texts = await asyncio.to_thread(_embeddable, waiting.values())
        vectors = []
        for start in range(0, len(texts), BATCH):
            vectors += await encoder.encode(texts[start : start + BATCH])
        async with self._db.transaction() as tx:
            for (key, text), vector in zip(waiting.items(), vectors, strict=True):
                store.add_vector(tx, encoder.name, key, text, vector)
        return True

    async def _read_vectors(self, loaded: _Loaded) -> None:
        name, vectors = loaded.encoder.name, loaded.vectors
        while rows := await store.vectors_after(self._db.bulk, name, vectors.last_id, PAGE):
            await asyncio.to_thread(vectors.add, rows)

    def _fail(self, error: Exception) -> None:
        self._failure = str(error).rstrip(".")
        self._retry_at = self._clock.now() + RETRY_SECONDS
        log.warning("Search is lexical for now", reason=self._failure)


def _embeddable(texts: Iterable[str]) -> list[str]:
    return [mask_secrets(text[:EMBEDDED_CHARACTERS]) for text in texts]
