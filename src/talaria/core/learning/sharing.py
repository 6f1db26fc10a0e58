"""How a lesson leaves the audience that taught it: shown first, then sent to the owners."""

from dataclasses import replace

from talaria.core.classes import serviceclass
from talaria.core.errors import Invalid
from talaria.core.ids import new_id
from talaria.core.knowledge.lessons import Content, Entry, Fact, Package, Skill, digest_of
from talaria.core.learning.announcer import Announcer
from talaria.core.learning.cards import summary
from talaria.core.learning.ledger import Conflict, Ledger
from talaria.core.learning.proposal import Change, Proposal, by_person, inverse
from talaria.core.learning.quotes import quotes_for, still_said
from talaria.core.learning.routing import check_may_decide
from talaria.core.learning.working_copy import WorkingCopy
from talaria.core.markup import literal
from talaria.core.ports import Database, Transaction
from talaria.core.store import lessons, proposals
from talaria.core.types import SHARED, Outgoing, Person, Role, Scope

MAX_SHARES_WAITING = 20  # of one person, so that nobody can fill the owners' queue


@serviceclass
class Sharing:
    db: Database
    ledger: Ledger
    files: WorkingCopy
    announcer: Announcer

    async def preview(self, scope: Scope, lesson: Entry | Skill) -> Proposal:
        """All that would leave. Nothing is stored."""
        if lesson.audience == SHARED:
            raise Invalid("That is shared already.")
        check_may_decide(scope, lesson.audience)
        history = await self.ledger.revisions(scope, lesson.id)
        taught = next((each for each in history if each.evidence), None)
        quotes = await quotes_for(self.db, scope, taught) if taught else []
        change = await self._change(scope, lesson.content)
        return replace(
            by_person(scope, SHARED, (change,), "Shared by its audience"),
            evidence=tuple(quote.message_id for quote in quotes),
            quotes=tuple(quotes),
            shares=lesson.id,
            doubts=() if scope.person.role is Role.OWNER else ("asked",),
        )

    async def share(self, scope: Scope, lesson: Entry | Skill, seal: str) -> Proposal:
        """`seal` is the preview's. An owner's own tap is the approval."""
        proposal = await self.preview(scope, lesson)
        async with self.files.transaction(scope.profile) as tx:
            proposal = replace(proposal, quotes=tuple(await still_said(tx, proposal.quotes)))
            if seal != seal_of(proposal):
                again = f"{proposal.command} share {lesson.id}"
                raise Invalid(f"That is out of date. See `{again}` again.")
            waiting = await proposals.open_in(tx, scope.profile, SHARED)
            if any(other.shares == lesson.id for other in waiting):
                raise Invalid("That has been sent to the owners already.")
            theirs = [o for o in waiting if o.shares and o.author_id == scope.person.id]
            if len(theirs) >= MAX_SHARES_WAITING:
                raise Invalid(f"The owners have yet to decide on {len(theirs)} of yours.")
            proposal = await self.ledger.propose(tx, proposal)
            if proposal.state == "pending":
                await self.announcer.announce(tx, proposal)
            await self.settle(tx, scope, proposal)
        return proposal

    async def settle(self, tx: Transaction, decider: Scope, proposal: Proposal) -> None:
        """Say what became of a share, and retire the private copy that would hide the shared."""
        if not proposal.shares or proposal.state not in ("applied", "rejected", "conflict"):
            return
        if proposal.taught_in != decider.audience:
            verdict = "shared" if proposal.state == "applied" else "not shared"
            said = f"An owner has {verdict} this: {literal(summary(proposal))}"
            await self.announcer.tell(tx, proposal.profile, proposal.taught_in, Outgoing(said))
        if proposal.state == "applied":
            await self._retire(tx, proposal)

    async def take_back(self, tx: Transaction, undone: Proposal) -> None:
        """When a share is undone, the private copy returns."""
        if not undone.shares or undone.audience != SHARED:
            return
        if retirement := await proposals.retirement_of(tx, undone):
            changes = tuple(map(inverse, retirement.changes))
            back = replace(retirement, id="", changes=changes, reason="It is no longer shared")
            try:
                await self.ledger.apply(tx, replace(back, undoes=retirement.id))
            except Conflict:
                return  # they have saved it again meanwhile
            proposals.set_state(tx, retirement.id, "undone")

    async def _retire(self, tx: Transaction, share: Proposal) -> None:
        found = await lessons.by_id(tx, share.profile, [share.shares])
        private = found.get(share.shares)
        if private and _same(private.content, share.changes[0].content):
            retirement = replace(
                share,
                id="",
                audience=private.audience,
                changes=(Change(private.id, private.content, None, private.revision),),
                reason="It is shared now",
            )
            owner = Person(share.decider_id, share.decided_by, Role.OWNER)
            await self.ledger.apply(tx, retirement, owner)

    async def _change(self, scope: Scope, content: Content) -> Change:
        if isinstance(content, Fact):
            return Change(new_id(), None, Fact(content.text, origin=content.origin))
        if content.standing != "active":
            raise Invalid(f"{content.name} is {content.standing}, so it cannot be shared.")
        shared = {s.name: s for s in await lessons.skills(self.db, scope.profile, SHARED)}
        content = replace(content, cleared=())
        if (old := shared.get(content.name)) is None:
            return Change(new_id(), None, content)
        if old.origin == "external" and old.state != "archived":
            raise Invalid(f"The shared {old.name} comes from a read-only external folder.")
        return Change(old.id, old.content, content, old.revision)


def seal_of(preview: Proposal) -> str:
    return digest_of(repr((preview.changes[0].after, preview.quotes)))[:8]


def _same(private: Content, shared: Content) -> bool:
    if isinstance(private, Package):
        return private == shared
    return isinstance(shared, Fact) and private.text == shared.text
