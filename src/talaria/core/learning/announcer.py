"""Tells people what was saved or is waiting, in the transaction that makes it true."""

from collections.abc import Sequence
from dataclasses import dataclass

from talaria.core.clock import DAY, HOUR, Clock
from talaria.core.conversation import errands
from talaria.core.conversation.notices import Notices
from talaria.core.knowledge.memory_format import is_room
from talaria.core.learning.cards import landed_card, waiting_card, whose
from talaria.core.learning.diffs import differences
from talaria.core.learning.proposal import Proposal
from talaria.core.markup import counted, literal
from talaria.core.ports import Database, Queue, Transaction
from talaria.core.store import proposals
from talaria.core.types import SHARED, Outgoing, Place

REMIND_AFTER = DAY


@dataclass
class Announcer:
    db: Database
    notices: Notices
    clock: Clock

    @property
    def reminders(self) -> Queue:
        return Queue("proposal reminders", self._remind, self._unreminded, sweep_seconds=HOUR / 4)

    async def announce(
        self, tx: Transaction, proposal: Proposal, place: Place | None = None
    ) -> None:
        """In the conversation that taught it or, with no place, where its approvers are."""
        if proposal.state == "applied":
            message = landed_card(proposal)
        elif proposal.state == "pending":
            message = waiting_card(proposal, await differences(tx, proposal))
        elif proposal.route == "reject-sensitive" and proposal.origin == "chat":
            message = Outgoing(f"Not saved, because {literal(proposal.remark)}.")
        else:
            return
        if place and place.platform != errands.PLATFORM:
            self.notices.outbox.put(tx, place, message)
        else:
            await self.tell(tx, proposal.audience, message)

    async def tell(self, tx: Transaction, audience: str, message: Outgoing) -> None:
        if audience == SHARED:
            await self.notices.tell_owners(tx, message)
        elif not is_room(audience):
            await self.notices.tell(tx, audience.partition(":")[2], message)
        elif place := await proposals.place_of(tx, audience):
            self.notices.outbox.put(tx, place, message)

    async def _unreminded(self) -> Sequence[str]:
        due = await proposals.unreminded(self.db, self.clock.now() - REMIND_AFTER)
        return [f"{profile} {audience}" for profile, audience in due]

    async def _remind(self, key: str) -> None:
        """One reminder covers all that waits in an audience, and none of it gets another."""
        profile, audience = key.split(" ", 1)
        async with self.db.transaction() as tx:
            if (profile, audience) not in await proposals.unreminded(tx, self.clock.now()):
                return
            waiting = [
                p for p in await proposals.open_in(tx, profile, audience) if p.state == "pending"
            ]
            proposals.mark_reminded(tx, profile, audience)
            places = " and ".join(sorted({whose(audience, p.kind) for p in waiting}))
            commands = " and ".join(sorted({f"`{p.command} pending`" for p in waiting}))
            text = f"Still waiting: {counted(len(waiting), 'change')} to {places}"
            text += f" in the profile {literal(profile)}" if profile != "default" else ""
            await self.tell(tx, audience, Outgoing(f"{text}. See {commands}."))
