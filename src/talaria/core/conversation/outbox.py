"""The one way out. Whatever is put here commits with its cause, and is sent in order."""

from dataclasses import replace

from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.conversation.platforms import Platforms
from talaria.core.markup import storable
from talaria.core.masking import Masker
from talaria.core.ports import Dispatcher, Transaction
from talaria.core.store import outbox as store
from talaria.core.types import Inbound, Outgoing, Place

QUEUE = "deliveries"


@serviceclass
class Outbox:
    dispatcher: Dispatcher
    platforms: Platforms
    mask: Masker
    clock: Clock

    def put(
        self,
        tx: Transaction,
        place: Place,
        message: Outgoing,
        *,
        turn_id: int | None = None,
        replaces: str = "",
    ) -> None:
        if (safe := self.mask(storable(message.text))) != message.text:
            message = replace(message, text=safe)
        rides = message.kind == "notice" and self.platforms.traits(place.platform).notices_ride
        state = "riding" if rides else "queued"
        store.add(
            tx, place, message, self.clock.now(), state=state, turn_id=turn_id, replaces=replaces
        )
        self.dispatcher.wake(tx, QUEUE, place.chat_key)

    def answer(self, tx: Transaction, inbound: Inbound, message: Outgoing) -> None:
        self.put(tx, inbound.place, answering(inbound, message))

    async def retry(self, tx: Transaction, delivery_id: int | None) -> int:
        chats = await store.retry(tx, delivery_id, self.clock.now())
        for chat in set(chats):
            self.dispatcher.wake(tx, QUEUE, chat)
        return len(chats)


def answering(inbound: Inbound, message: Outgoing) -> Outgoing:
    return replace(message, reply_to=inbound.message_id, reply_context=inbound.reply_context)
