"""What people see while a turn runs: a typing sign, then a preview that is edited in place."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import structlog

from talaria.core.conversation.models import Listener
from talaria.core.errors import TalariaError
from talaria.core.markup import counted, literal, storable
from talaria.core.masking import Masker
from talaria.core.ports import ChatAdapter
from talaria.core.types import Place

log = structlog.get_logger()

QUIET_SECONDS = 0.3  # a turn that ends sooner costs the platform no call
WORKING_AFTER = 2  # seconds before tools get a line of progress
PARTING_SECONDS = 5  # for a preview in flight, so that the reply can replace it


class Progress(Listener):
    """Nothing here is promised: only the outbox's reply is."""

    def __init__(
        self,
        adapter: ChatAdapter[Any] | None,
        place: Place,
        mask: Masker,
        asked: str = "",
        handle: str = "",
        on_handle: Callable[[str], None] = lambda handle: None,
    ) -> None:
        self.handle, self._asked = handle, asked
        self._place, self._mask, self._on_handle = place, mask, on_handle
        self._text: list[str] = []
        self._working, self._steps = "", 0
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._ended = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._previewing = False
        if adapter and (adapter.traits.preview_interval or adapter.traits.typing_interval):
            delay = min(QUIET_SECONDS, adapter.traits.preview_interval or QUIET_SECONDS)
            self._timer = self._loop.call_later(delay, self._start, adapter)

    def restart(self) -> None:
        self._text.clear()

    def hear(self, text: str) -> None:
        self._text.append(text)

    def working(self, tools: Sequence[str]) -> None:
        self._steps += 1
        self._text.clear()
        names = literal(", ".join(dict.fromkeys(tools)))
        self._working = f"Working: {names} ({counted(self._steps, 'step')} so far)…"

    async def end(self) -> None:
        self._ended.set()
        try:
            if self._task and self._previewing:
                await asyncio.wait([self._task], timeout=PARTING_SECONDS)
        finally:
            self.abandon()

    def abandon(self) -> None:
        for pending in (self._timer, self._task):
            if pending:
                pending.cancel()

    def _start(self, adapter: ChatAdapter[Any]) -> None:
        self._task = asyncio.create_task(self._show(adapter), name=f"progress {self._place.key}")

    async def _show(self, adapter: ChatAdapter[Any]) -> None:
        traits, shown, typing_until = adapter.traits, "", 0.0
        interval = traits.preview_interval or traits.typing_interval
        if self._asked and not traits.typing_interval:
            with suppress(TalariaError):
                await adapter.mark_received(self._place, self._asked)
        while not self._ended.is_set():
            try:
                if traits.typing_interval and self._loop.time() >= typing_until:
                    typing_until = self._loop.time() + traits.typing_interval * 0.8
                    await adapter.typing(self._place)
                if traits.preview_interval and (text := self._current()) != shown and text:
                    await self._preview(adapter, text)
                    shown = text
            except TalariaError as error:
                log.debug("No progress could be shown", reason=str(error))
            if not self._ended.is_set():
                await asyncio.sleep(interval or 1)

    async def _preview(self, adapter: ChatAdapter[Any], text: str) -> None:
        self._previewing = True
        try:
            handle = await adapter.preview(self._place, self._mask(storable(text)), self.handle)
        finally:
            self._previewing = False
        if handle != self.handle:
            self.handle = handle
            self._on_handle(handle)

    def _current(self) -> str:
        if self._ended.is_set():
            return ""
        long = self._loop.time() - self._began > WORKING_AFTER
        return "".join(self._text).strip() or (self._working if long else "")
