"""Writes each use of a skill, and each verdict, in the transaction of the event itself."""

from collections.abc import Awaitable, Callable
from dataclasses import field

from talaria.core.classes import serviceclass
from talaria.core.clock import DAY, Clock
from talaria.core.conversation.failures import got_stuck
from talaria.core.knowledge.lessons import Package, Skill
from talaria.core.learning.outcomes.record import Signal, Verdict
from talaria.core.learning.outcomes.sources import source_of
from talaria.core.learning.proposal import Proposal
from talaria.core.learning.review.triggers import is_correction
from talaria.core.ports import Database, Transaction
from talaria.core.store import outcomes
from talaria.core.store.outcomes import PastTurn
from talaria.core.turn import Outcome, Turn
from talaria.core.types import Person, Reaction, Role, Scope

CORRECTS_WITHIN = DAY  # after that, "no, ..." is about something else


@serviceclass
class Recorder:
    db: Database
    clock: Clock
    on_change: list[Callable[[Transaction, PastTurn], Awaitable[None]]] = field(
        default_factory=list
    )
    """Told when a turn gets its figures or a verdict."""
    _unmeasured: set[int] = field(default_factory=set)  # so that no other turn costs a read

    async def loaded(self, turn: Turn, skill: Skill) -> None:
        if turn.id is None:
            return
        self._unmeasured.add(turn.id)
        async with self.db.transaction() as tx:
            outcomes.add_use(tx, turn.root, skill, self.clock.now())

    async def turn_resumed(self, turn: Turn) -> None:
        """It may have loaded a skill before the restart."""
        if turn.id is not None:
            self._unmeasured.add(turn.id)

    async def turn_ended(self, tx: Transaction, turn: Turn, outcome: Outcome) -> None:
        if turn.id is None:
            return
        unmeasured = turn.id in self._unmeasured
        tx.after_commit(lambda: self._unmeasured.discard(turn.id))
        if turn.session.private:
            return
        if outcome == "failed" and got_stuck(turn.messages[-1]):
            outcomes.judge(tx, turn.id, "bad", "failure")
        if unmeasured and (past := await outcomes.turn(tx, turn.id)):
            await _measure(tx, past)
            await self._changed(tx, past)
        if turn.origin == "chat" and is_correction(turn.asked):
            await self._corrected(tx, turn)

    async def turn_undone(self, tx: Transaction, turn_id: int, retrying: bool) -> None:
        if retrying and (past := await outcomes.turn(tx, turn_id)):
            await self.judge(tx, past, "bad", "retry")

    async def reacted(self, tx: Transaction, scope: Scope, turn_id: int, thumb: Reaction) -> None:
        if (past := await outcomes.turn(tx, turn_id)) and may_judge(scope.person, past):
            await self.judge(tx, past, "good" if thumb.good else "bad", "thumb")

    async def judge(
        self, tx: Transaction, past: PastTurn, verdict: Verdict, signal: Signal
    ) -> None:
        if not past.private:
            outcomes.judge(tx, past.id, verdict, signal)
            await self._changed(tx, past)

    async def landed(self, tx: Transaction, proposal: Proposal) -> None:
        for change in proposal.changes:
            if not (isinstance(change.after, Package) and change.rewrites):
                continue
            skill = Skill(change.lesson, proposal.audience, change.after, proposal.id)
            outcomes.add_edition(tx, proposal, skill)
            new = change.before is None and proposal.evidence
            if new and (past := await source_of(tx, proposal)):
                outcomes.add_source(tx, past, skill.id, proposal.id)
                await _measure(tx, past)
                if past.state == "running":
                    self._unmeasured.add(past.id)

    async def forgotten(self, tx: Transaction, person_id: str) -> None:
        outcomes.erase(tx, person_id)

    async def _corrected(self, tx: Transaction, turn: Turn) -> None:
        earlier = [m.turn_id for m in turn.messages if m.turn_id and m.turn_id != turn.id]
        past = await outcomes.turn(tx, earlier[-1]) if earlier else None
        if past is None or turn.started_at - (past.ended_at or 0) > CORRECTS_WITHIN:
            return
        if may_judge(turn.scope.person, past):
            await self.judge(tx, past, "bad", "correction")

    async def _changed(self, tx: Transaction, past: PastTurn) -> None:
        for listener in self.on_change:
            await listener(tx, past)


def may_judge(person: Person, past: PastTurn) -> bool:
    return person.id == past.person_id or person.role is Role.OWNER


async def _measure(tx: Transaction, past: PastTurn) -> None:
    """A turn that was stopped says nothing of what the whole job costs."""
    if past.ended_at is None or past.state == "stopped":
        return
    results = [result for step in await outcomes.steps_of(tx, past) for result in step.results]
    errors = sum(result.failed for result in results)
    outcomes.measure(tx, past.id, len(results), errors, past.ended_at - past.started_at)
