"""Drains the outbox: one sender for each chat, one piece at a time."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import structlog

from talaria.core.classes import serviceclass
from talaria.core.clock import DAY, Clock
from talaria.core.conversation.notices import Notices
from talaria.core.conversation.outbox import QUEUE
from talaria.core.conversation.platforms import Platforms
from talaria.core.errors import NeedsOperator, StoreUnavailable, TryLater, Uncertain
from talaria.core.markup import is_plain, literal
from talaria.core.masking import Masker
from talaria.core.ports import ChatAdapter, Database, Queue, Transaction
from talaria.core.store import outbox as store
from talaria.core.store.outbox import Delivery
from talaria.core.types import LOCAL_PLATFORMS, Attempt

log = structlog.get_logger()

T = TypeVar("T")

GIVE_UP_AFTER = DAY
SEND_SECONDS = 300  # behind the adapter's own timeouts, for a send that hangs regardless
LONGEST_WAIT = 60
RECORD_RETRY_SECONDS = 0.5
INLINE_CHARACTERS = 8000  # longer messages, and any with markup, are rendered off the event loop


@serviceclass
class Sender:
    db: Database
    platforms: Platforms
    notices: Notices
    mask: Masker
    clock: Clock

    @property
    def queue(self) -> Queue:
        return Queue(QUEUE, self.drain, self._due, sweep_seconds=2, eager=True)

    async def _due(self) -> Sequence[str]:
        names = [adapter.platform for adapter in self.platforms]
        return await store.chats_waiting(self.db, names)

    async def drain(self, chat_key: str) -> float | None:
        if (adapter := self.platforms.get(chat_key.partition(":")[0])) is None:
            return None
        async with self.db.transaction() as tx:
            claimed = await self._claim(tx, adapter, chat_key)
        while isinstance(claimed, Delivery):
            delivery, message_id, failure = await self._send(adapter, claimed)
            conclude = partial(self._conclude, adapter, delivery, message_id, failure)
            given_up, claimed = await self._record(conclude)
            if given_up:
                await self._alert(delivery, failure)
        return claimed

    async def _record(self, write: Callable[[Transaction], Awaitable[T]]) -> T:
        """It waits for a database that is away, since an unrecorded send would be made again."""
        while True:
            with suppress(StoreUnavailable):
                async with self.db.transaction() as tx:
                    return await write(tx)
            await self.clock.sleep(RECORD_RETRY_SECONDS)

    async def _conclude(
        self,
        adapter: ChatAdapter[Any],
        delivery: Delivery,
        message_id: str,
        failure: Exception | None,
        tx: Transaction,
    ) -> tuple[bool, Delivery | float | None]:
        """Returns whether it was given up, and the next claim, which shares the commit."""
        if failure is None:
            store.note_piece(tx, delivery, message_id)
            store.mark_sent(tx, delivery)
        given_up = failure is not None and self._record_failure(tx, adapter, delivery, failure)
        return given_up, await self._claim(tx, adapter, delivery.place.chat_key)

    async def _claim(
        self, tx: Transaction, adapter: ChatAdapter[Any], chat_key: str
    ) -> Delivery | float | None:
        """The next message, now marked as being sent; or how long it has yet to wait."""
        if (delivery := await store.head(tx, chat_key)) is None:
            return None
        now = self.clock.now()
        if now < delivery.created_at - LONGEST_WAIT:  # the clock went back, so its times are void
            delivery = replace(delivery, created_at=now)
        elif (wait := delivery.next_at - now) > 0:
            return wait
        if adapter.traits.notices_ride and delivery.tries == 0:
            delivery = await store.take_riders(tx, delivery)
        delivery = replace(delivery, tries=delivery.tries + 1)
        store.save(tx, delivery, "sending")
        return delivery

    async def _send(
        self, adapter: ChatAdapter[Any], delivery: Delivery
    ) -> tuple[Delivery, str, Exception | None]:
        """Returns how far it got, with the last piece's id or what stopped it."""
        message_id = ""
        try:
            pieces = await _split(adapter, delivery)
            for index in range(delivery.pieces_sent, len(pieces)):
                replaces = "" if index else delivery.replaces
                attempt = Attempt(f"{delivery.key}-{index}", delivery.repeat, replaces)
                async with asyncio.timeout(SEND_SECONDS):
                    message_id = await adapter.send(delivery.place, pieces[index], attempt)
                delivery = replace(delivery, pieces_sent=index + 1, repeat=False, doubts=0)
                if delivery.pieces_sent < len(pieces):
                    await self._record(partial(_note_progress, delivery, message_id))
        except StoreUnavailable:
            raise
        except TimeoutError:
            return delivery, "", Uncertain("the send timed out")
        except Exception as error:  # noqa: BLE001 - this delivery ends here; the chat's others go on
            return delivery, "", error
        return delivery, message_id, None

    def _record_failure(
        self, tx: Transaction, adapter: ChatAdapter[Any], delivery: Delivery, error: Exception
    ) -> bool:
        """Schedule the next try, or give the message up and say so."""
        now, reason = self.clock.now(), self.mask(str(error)) or type(error).__name__
        again = isinstance(error, TryLater | NeedsOperator)
        if isinstance(error, Uncertain):
            delivery = replace(delivery, repeat=True, doubts=delivery.doubts + 1)
            again = adapter.traits.settles_repeats or delivery.doubts < 2
            reason = f"uncertain whether it arrived: {reason}"
        if not again or now - delivery.created_at > GIVE_UP_AFTER:
            store.save(tx, delivery, "failed", reason)
            return True
        wait = error.wait if isinstance(error, TryLater) else None
        if wait is None:  # in proportion to the outage so far, so a short one costs little
            outage = max(0, now - delivery.created_at)
            wait = min(LONGEST_WAIT, 0.5 + outage / 4) * random.uniform(1, 1.2)
        if delivery.tries == 1:
            chat = delivery.place.key
            tx.after_commit(
                lambda: log.info("A send will be tried again", chat=chat, reason=reason)
            )
        store.save(tx, replace(delivery, next_at=now + wait), "queued", reason)
        return False

    async def _alert(self, delivery: Delivery, error: Exception | None) -> None:
        log.error("A message was not delivered", chat=delivery.place.key, exc_info=error)
        platform = delivery.place.platform
        if platform not in LOCAL_PLATFORMS:
            await self.notices.alert(
                f"undelivered:{platform}:{int(self.clock.now() // DAY)}",
                f"A message on {platform} could not be delivered: {literal(str(error))}\n\n"
                "It is kept. See `/outbox`.",
            )


async def _note_progress(delivery: Delivery, message_id: str, tx: Transaction) -> None:
    store.note_piece(tx, delivery, message_id)
    store.save(tx, delivery, "sending")


async def _split(adapter: ChatAdapter[Any], delivery: Delivery) -> Sequence[Any]:
    text = delivery.message.text
    if len(text) > INLINE_CHARACTERS or not is_plain(text):
        return await asyncio.to_thread(adapter.split, delivery.message)
    return adapter.split(delivery.message)
