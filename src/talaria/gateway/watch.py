"""Watches the database, so that a fault is reported once and its end is noticed."""

import asyncio
from dataclasses import field

import structlog

from talaria.core.classes import serviceclass
from talaria.core.errors import StoreUnavailable
from talaria.core.markup import literal
from talaria.core.store import inbox, marks
from talaria.core.types import Outgoing
from talaria.gateway.app import App

log = structlog.get_logger()

PROBE_SECONDS = 30
RECOVERY_PROBE_SECONDS = 1
PROBE_BYTES = 1 << 20


@serviceclass
class StoreWatch:
    app: App
    fault: str = ""
    _failed: asyncio.Event = field(default_factory=asyncio.Event)

    def failed(self, error: StoreUnavailable) -> None:
        if not self.fault:
            log.critical("No messages can be taken in", reason=str(error))
        self.fault = self.fault or self.app.mask(str(error))
        self._failed.set()

    async def check(self) -> str:
        """What is wrong with the database, or nothing."""
        try:
            await marks.get(self.app.db, "probe")
        except StoreUnavailable as error:
            self.failed(error)
        return self.fault

    async def run(self) -> None:
        app = self.app
        while True:
            await app.clock.wait(self._failed, PROBE_SECONDS)
            if self.fault:
                await app.clock.sleep(RECOVERY_PROBE_SECONDS)
            self._failed.clear()
            try:
                await self._probe()
            except StoreUnavailable as error:
                self.failed(error)

    async def _probe(self) -> None:
        app, fault = self.app, self.fault
        async with app.db.transaction() as tx:
            if fault:  # a small write can work while intake still cannot
                marks.put(tx, "probe", " " * PROBE_BYTES, app.clock.now())
                inbox.remember(tx, "probe", app.clock.now())
            marks.put(tx, "probe", "", app.clock.now())
            if fault and await marks.first_time(
                tx, f"fault:{app.clock.now() // 3600}", app.clock.now()
            ):
                text = (
                    f"I could not take messages for a while, and am catching up. {literal(fault)}"
                )
                await app.notices.tell_owners(tx, Outgoing(text))
        if fault:
            log.info("The database works again")
            self.fault = ""
