"""Every model call goes through here: budget, retries, fallback, and the record of its cost."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import structlog

from talaria.config.loading import Config
from talaria.config.sections.models import ModelSettings, ProviderKeys
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.conversation.budget import Budget
from talaria.core.conversation.sizes import AnswerLength
from talaria.core.errors import Refused, TryLater
from talaria.core.parts import Completion, ModelInfo, ModelRequest, ToolCall
from talaria.core.ports import Database, Model
from talaria.core.store import marks, usage
from talaria.core.store.usage import Payer

log = structlog.get_logger()

T = TypeVar("T")

QUICK_TRIES = 3  # of one model, before the next gets its chance
QUICK_WAIT = 5  # seconds; a longer Retry-After passes the call to the next model at once
LONGEST_BACKOFF = 8
LONGEST_NAMED_WAIT = 120  # a per-minute limit clears within this, and a daily one does not


class Listener:
    """Hears an answer as it streams. This one ignores it."""

    def restart(self) -> None:
        """What was heard so far is void."""

    def hear(self, text: str) -> None: ...


@dataclass
class _Candidate:
    model: Model
    tries: int = 0
    ready_at: float = 0
    named_wait: bool = False


@serviceclass
class Models:
    config: Config
    build: Callable[[ModelSettings, ProviderKeys], Model]
    budget: Budget
    db: Database
    clock: Clock
    chosen: dict[str, str] = field(default_factory=dict)  # by `/model`, for each profile
    _built: dict[tuple[ModelSettings, ProviderKeys], Model] = field(default_factory=dict)
    _chains: dict[tuple[str, bool], list[Model]] = field(default_factory=dict)
    _ready: set[int] = field(default_factory=set)
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self._calls = asyncio.Semaphore(self.config().agent.max_model_calls)

    def chain(self, profile: str, *, auxiliary: bool = False) -> list[Model]:
        """The models to try, in order."""
        key = (profile, auxiliary)
        if key not in self._chains:
            self._chains[key] = self._chain(profile, auxiliary)
        return self._chains[key]

    def _chain(self, profile: str, auxiliary: bool) -> list[Model]:
        settings = self.config(profile)
        chain = [settings.model, *settings.fallback_models]
        if name := self.chosen.get(profile):
            named = (model for model in chain if model.name == name)
            other = settings.model.model_copy(update={"name": name, "context_tokens": None})
            chain.insert(0, next(named, other))
        if auxiliary and settings.auxiliary_model:
            chain.insert(0, settings.auxiliary_model)
        chain = [beside(model, settings.model) for model in chain]
        return [self._model(model, settings.keys) for model in dict.fromkeys(chain)]

    async def describe(self, profile: str, *, auxiliary: bool = False) -> ModelInfo:
        """The first model that can be got ready. This may wait for a download."""
        while True:
            chain = self.chain(profile, auxiliary=auxiliary)
            if id(chain[0]) in self._ready:
                return await chain[0].describe()
            describing = asyncio.create_task(self._try(profile, chain, self._describe))
            changed = asyncio.create_task(self._changed.wait())
            try:
                await asyncio.wait((describing, changed), return_when=asyncio.FIRST_COMPLETED)
                if describing.done():
                    return describing.result()
            finally:
                describing.cancel()
                changed.cancel()

    async def complete(
        self,
        payer: Payer,
        request: ModelRequest,
        *,
        listener: Listener | None = None,
        auxiliary: bool = False,
    ) -> Completion:
        """Raises `OverBudget`, `ContextOverflow`, or `Refused` once every model has failed."""
        await self.budget.check(payer)

        async def call(model: Model) -> Completion:
            info = await self._describe(model)
            fitting = request if info.calls_tools else replace(request, tools=())
            async with self._calls:
                completion = await _bounded(model, fitting, listener or Listener())
            usage.record(self.db, payer, info.name, completion.usage, self.clock.now())
            return completion

        return await self._try(payer.profile, self.chain(payer.profile, auxiliary=auxiliary), call)

    async def refresh(self) -> None:
        """Take in `/model` choices, which another process may have made."""
        chosen = await marks.under(self.db, "model")
        if chosen != self.chosen:
            self.chosen = chosen
            await self.settings_changed()

    async def settings_changed(self) -> None:
        """Whoever waits for the old model's download moves to the new one, and the old one ends."""
        self._chains.clear()
        self._changed.set()
        self._changed = asyncio.Event()
        used = [m for name in self.config.profiles for m in self.chain(name, auxiliary=True)]
        for key, model in list(self._built.items()):
            if model not in used:
                self._ready.discard(id(model))
                await self._built.pop(key).aclose()

    async def aclose(self) -> None:
        for model in self._built.values():
            await model.aclose()

    def _model(self, settings: ModelSettings, keys: ProviderKeys) -> Model:
        if (model := self._built.get((settings, keys))) is None:
            model = self._built[settings, keys] = self.build(settings, keys)
        return model

    async def _describe(self, model: Model) -> ModelInfo:
        info = await model.describe()
        if id(model) not in self._ready:
            self._ready.add(id(model))
            log.info("A model is ready", model=model.status())
        return info

    async def _try(
        self, profile: str, chain: list[Model], call: Callable[[Model], Awaitable[T]]
    ) -> T:
        candidates = [_Candidate(model) for model in chain]
        patience = self.config(profile).agent.retry_seconds
        failures: dict[int, str] = {}
        first_failure = 0.0
        while candidate := _next(candidates, self.clock.now()):
            if candidate.tries:
                limit = max(patience, LONGEST_NAMED_WAIT) if candidate.named_wait else patience
                if candidate.ready_at - first_failure > limit:
                    candidates.remove(candidate)
                    continue
                await self.clock.sleep(max(0, candidate.ready_at - self.clock.now()))
            try:
                return await call(candidate.model)
            except TryLater as error:
                failure = str(error)
                backoff = min(LONGEST_BACKOFF, 0.25 * 2**candidate.tries) * random.uniform(1, 1.2)
                candidate.tries += 1
                candidate.named_wait = bool(error.wait)
                candidate.ready_at = self.clock.now() + (error.wait or backoff)
            except Refused as error:
                failure = str(error)
                candidates.remove(candidate)
            first_failure = first_failure or self.clock.now()
            failures[id(candidate)] = failure
            log.warning("A model call failed", model=candidate.model.status(), reason=failure)
        raise Refused(" Then: ".join(dict.fromkeys(failures.values())))


def _next(candidates: list[_Candidate], now: float) -> _Candidate | None:
    """Each model has a few quick tries in order. After that, whichever is ready first."""
    quick = (c for c in candidates if c.tries < QUICK_TRIES and c.ready_at - now <= QUICK_WAIT)
    return next(quick, None) or min(candidates, key=lambda c: c.ready_at, default=None)


def beside(model: ModelSettings, main: ModelSettings) -> ModelSettings:
    """A model given by its name alone is on the main model's server."""
    if model is main or model.provider or model.base_url or model.api_key:
        return model
    server = {"provider": main.provider, "base_url": main.base_url, "api_key": main.api_key}
    return model.model_copy(update=server)


async def _bounded(model: Model, request: ModelRequest, listener: Listener) -> Completion:
    listener.restart()
    length = AnswerLength()

    def hear(text: str) -> None:
        length.add(text)
        listener.hear(text)

    completion = await model.complete(request, hear)
    for part in completion.parts:
        if isinstance(part, ToolCall):
            length.add(part.arguments)
    return completion
