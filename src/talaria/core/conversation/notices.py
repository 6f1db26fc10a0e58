"""Messages to a person rather than to a conversation."""

from dataclasses import replace

from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.conversation.outbox import Outbox
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store import marks, people
from talaria.core.types import Outgoing, Place


@serviceclass
class Notices:
    db: Database
    outbox: Outbox
    clock: Clock

    async def home_of(self, reader: Reader, person_id: str, avoid: str = "") -> Place | None:
        """The private chat in which a person gets notices, on any platform but `avoid`."""
        for place, chosen in await people.private_chats(reader, person_id):
            if place.platform != avoid:
                # A notice has nothing to do with whichever thread they last wrote in.
                return place if chosen else replace(place, thread="")
        return None

    async def tell(
        self, tx: Transaction, person_id: str, message: Outgoing, avoid: str = ""
    ) -> bool:
        """False if they have no private chat with the assistant."""
        if place := await self.home_of(tx, person_id, avoid):
            self.outbox.put(tx, place, message)
        return place is not None

    async def tell_owners(self, tx: Transaction, message: Outgoing, avoid: str = "") -> None:
        for owner in await people.owners(tx):
            await self.tell(tx, owner.id, message, avoid)

    async def alert(self, name: str, text: str, avoid: str = "") -> None:
        """Tell the owners, once for each name."""
        async with self.db.transaction() as tx:
            if await marks.first_time(tx, name, self.clock.now()):
                await self.tell_owners(tx, Outgoing(text), avoid)
