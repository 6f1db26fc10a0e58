"""Tells people what was saved or is waiting, in the transaction that makes it true."""

from collections.abc import Sequence
from dataclasses import replace

from talaria.config.home import DEFAULT_PROFILE
from talaria.core.classes import serviceclass
from talaria.core.clock import DAY, HOUR, Clock
from talaria.core.conversation.notices import Notices
from talaria.core.knowledge.memory_format import is_room
from talaria.core.learning.cards import landed_card, waiting_card, whose
from talaria.core.learning.diffs import differences
from talaria.core.learning.proposal import Proposal
from talaria.core.markup import counted, literal
from talaria.core.ports import Database, Queue, Transaction
from talaria.core.store import conversations, proposals
from talaria.core.types import ERRANDS, SHARED, Outgoing, Place

REMIND_AFTER = DAY


@serviceclass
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
        if (message := await _notice(tx, proposal)) is None:
            return
        chat = None
        if place and place.platform != ERRANDS:
            chat = await conversations.get(tx, place.key)
        # A review comes later, and by then the chat may be another person's or another profile's.
        if chat is None or chat.session.audience != proposal.taught_in:
            await self.tell(tx, proposal.profile, proposal.audience, message)
        elif chat.session.profile != proposal.profile:
            self.notices.outbox.put(tx, chat.place, _in_profile(message, proposal.profile))
        else:
            self.notices.outbox.put(tx, chat.place, message)

    async def tell(self, tx: Transaction, profile: str, audience: str, message: Outgoing) -> None:
        """Where the audience's approvers are, whichever profile they talk to there."""
        if profile != DEFAULT_PROFILE:
            message = _in_profile(message, profile)
        if audience == SHARED:
            await self.notices.tell_owners(tx, message)
        elif not is_room(audience):
            await self.notices.tell(tx, audience.partition(":")[2], message)
        elif place := await proposals.place_of(tx, audience, avoid=ERRANDS):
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
            text = f"Still waiting: {counted(len(waiting), 'change')} to {places}. See {commands}."
            await self.tell(tx, profile, audience, Outgoing(text))


async def _notice(tx: Transaction, proposal: Proposal) -> Outgoing | None:
    """A guess is held in silence, unless it is a skill that a person may be waiting for."""
    in_chat = proposal.origin == "chat"
    if proposal.state == "applied":
        return landed_card(proposal)
    if proposal.state == "pending" or (proposal.open and in_chat and proposal.kind == "skill"):
        return await waiting_card(proposal, await differences(tx, proposal))
    if proposal.route == "reject-sensitive" and in_chat:
        return Outgoing(f"Not saved, because {literal(proposal.remark)}.")
    return None


def _in_profile(message: Outgoing, profile: str) -> Outgoing:
    return replace(message, text=f"{message.text}\n\nThis is in the profile {literal(profile)}.")
