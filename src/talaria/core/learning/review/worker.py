"""Works each conversation's watermark forward, in the background and ahead of compression."""

import asyncio
from collections.abc import Sequence
from dataclasses import field

import structlog

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import HOUR, MINUTE, Clock
from talaria.core.conversation.models import Models
from talaria.core.errors import ContextOverflow, OverBudget, Refused, StoreUnavailable, TalariaError
from talaria.core.learning.review.briefs import Brief, rescue_brief, review_brief
from talaria.core.learning.review.reviewer import Outdated, Reviewer
from talaria.core.learning.review.standing import reviewing
from talaria.core.learning.review.triggers import IDLE, QUEUE
from talaria.core.parts import Message
from talaria.core.people.directory import People
from talaria.core.ports import Database, Queue
from talaria.core.store import conversations, reviews, turns
from talaria.core.store.reviews import Progress
from talaria.core.turn import Session, Turn

log = structlog.get_logger()

AT_ONCE = 4
SWEEP_SECONDS = 10
MOST_DUE = 100  # taken up by one sweep
MOST_MESSAGES = 400  # read for one review
REVIEW_SECONDS = 10 * MINUTE
RESCUE_SECONDS = 90  # a person is waiting
MOST_FAILURES = 12  # about two days of tries
LONGEST_BACKOFF = 6 * HOUR
ONE_AT_A_TIME = ("embedded", "ollama")  # providers where a review would keep a reply waiting


@serviceclass
class ReviewWorker:
    db: Database
    config: Config
    people: People
    models: Models
    reviewer: Reviewer
    clock: Clock
    _yielding: set[asyncio.Timeout] = field(default_factory=set)

    @property
    def queue(self) -> Queue:
        return Queue(QUEUE, self.drain, self._due, SWEEP_SECONDS, AT_ONCE)

    async def _due(self) -> Sequence[str]:
        return await reviews.due(self.db, self.clock.now(), MOST_DUE)

    async def turn_begins(self, turn: Turn) -> None:
        """Break off the reviews that hold an engine which this turn needs."""
        while self._yielding:
            self._yielding.pop().reschedule(0)

    async def drain(self, session_id: str) -> float | None:
        progress = await reviews.progress(self.db, session_id)
        if progress is None or progress.due_at is None or progress.due_at > self.clock.now():
            return None
        session = await conversations.session(self.db, session_id)
        if session is None or (brief := review_brief(self.config(session.profile))) is None:
            async with self.db.transaction() as tx:
                reviews.remove(tx, session_id)
            return None
        if progress.urgent <= progress.reviewed:  # it has gone idle
            async with self.db.transaction() as tx:
                reviews.hasten(tx, session_id, self.clock.now())
        try:
            reached = await self._behind_turns(session, brief, progress)
        except Outdated:
            return 0
        except StoreUnavailable:
            raise
        except Exception as error:  # each try costs tokens, so even a fault of ours has to back off
            if not isinstance(error, TalariaError | TimeoutError):
                log.exception("A review crashed")
            await self._failed(session_id, progress, error)
            return None
        if reached is None:
            return None  # the end of the turn, or the next sweep, brings it back
        async with self.db.transaction() as tx:
            reviews.advance(tx, session_id, reached, self.clock.now() + IDLE)
        return 0

    async def rescue(self, turn: Turn, leaving: Sequence[Message]) -> str:
        """Save facts from messages that are about to be compressed.

        The watermark stays where it is, so whatever this misses is left to the next review.
        """
        settings, session = self.config(turn.scope.profile), turn.session
        if not settings.compression.rescue or session.kind != "chat" or turn.origin != "chat":
            return ""
        progress = settings.memory.nudge_interval and await reviews.progress(self.db, session.id)
        reviewed = progress.reviewed if progress else 0
        stopped = await reviews.stopped_turns(self.db, session.id)
        stretch = [m for m in leaving if m.id > reviewed and m.turn_id and m.turn_id not in stopped]
        live = await reviewing(self.db, self.people, session, stretch)
        try:
            async with asyncio.timeout(RESCUE_SECONDS):
                while live and stretch:
                    verdict = await self.reviewer.examine(live, rescue_brief(), stretch)
                    stretch = stretch[verdict.covered :]
        except (Refused, ContextOverflow, OverBudget, Outdated, TimeoutError) as error:
            log.warning("The rescue before compression failed", reason=_reason(error))
        return ""

    async def _behind_turns(self, session: Session, brief: Brief, progress: Progress) -> int | None:
        """The id that the review reached; None if it gave way to a turn."""
        conversation = await conversations.get(self.db, session.conversation)
        if conversation and conversation.running_turn:
            return None
        model = await self.models.describe(session.profile, auxiliary=True)
        interruption = asyncio.timeout(None)
        try:
            async with asyncio.timeout(REVIEW_SECONDS), interruption:
                if model.provider in ONE_AT_A_TIME:
                    self._yielding.add(interruption)
                    if await turns.count_running(self.db):
                        return None
                return await self._review(session, brief, progress)
        except TimeoutError:
            if interruption.expired():
                return None
            raise
        finally:
            self._yielding.discard(interruption)

    async def _review(self, session: Session, brief: Brief, progress: Progress) -> int:
        last = progress.latest
        stretch = await reviews.said(self.db, session.id, progress.reviewed, last, MOST_MESSAGES)
        if not stretch:
            return last
        covered = len(stretch)
        if live := await reviewing(self.db, self.people, session, stretch):
            shrink = min(progress.failures, 4)
            covered = (await self.reviewer.examine(live, brief, stretch, shrink)).covered
        return stretch[covered - 1].id

    async def _failed(self, session_id: str, progress: Progress, error: Exception) -> None:
        now = self.clock.now()
        async with self.db.transaction() as tx:
            if isinstance(error, OverBudget):
                reviews.postpone(tx, session_id, progress.failures, now + HOUR)
                return
            if progress.failures >= MOST_FAILURES:  # something in it may be what the model refuses
                stuck = await reviews.said(
                    tx, session_id, progress.reviewed, progress.latest, MOST_MESSAGES
                )
                first_turn = [m.id for m in stuck if m.turn_id == stuck[0].turn_id]
                reviews.advance(tx, session_id, max(first_turn, default=progress.latest), now)
                log.error("A turn was passed over, because its review kept failing")
            wait = min(MINUTE * 4**progress.failures, LONGEST_BACKOFF)
            reviews.postpone(tx, session_id, min(progress.failures + 1, MOST_FAILURES), now + wait)
        log.warning("A review failed, and will be tried again", reason=_reason(error))


def _reason(error: Exception) -> str:
    return str(error) or "It took too long."
