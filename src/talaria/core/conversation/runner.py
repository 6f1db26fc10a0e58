"""Runs a conversation's turns, one at a time, each to an end that the person hears of."""

import asyncio
from collections.abc import Sequence
from functools import partial

import structlog

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.conversation.agent import Agent
from talaria.core.conversation.claims import Claim, Claims
from talaria.core.conversation.errands import Errands
from talaria.core.conversation.failures import failure
from talaria.core.conversation.journal import Journal
from talaria.core.conversation.outbox import Outbox, answering
from talaria.core.conversation.preparation import Preparation
from talaria.core.conversation.progress import Progress
from talaria.core.conversation.queues import TURNS
from talaria.core.errors import LeaseLost, Refused, StoreUnavailable, Stuck, TalariaError
from talaria.core.hooks import Hooks
from talaria.core.markup import literal, literal_outside_code, storable
from talaria.core.parts import Context, Image, Message
from talaria.core.ports import Database, Queue, Transaction
from talaria.core.store import conversations, inbox, marks, messages, turns
from talaria.core.turn import Outcome, Turn
from talaria.core.types import Outgoing, Role

log = structlog.get_logger()

MOST_CRASHES = 3
SUBSTANTIAL = 400  # characters; this much text beside a tool call is part of the answer


@serviceclass
class Runner:
    db: Database
    config: Config
    claims: Claims
    preparation: Preparation
    agent: Agent
    errands: Errands
    outbox: Outbox
    hooks: Hooks
    clock: Clock

    @property
    def queue(self) -> Queue:
        return Queue(TURNS, self.drain, self._due, eager=True)

    async def _due(self) -> Sequence[str]:
        return await inbox.conversations_with(self.db, "message", "steer")

    async def drain(self, conversation_id: str) -> float | None:
        claim = await self.claims.next(conversation_id)
        if not isinstance(claim, Claim):
            return claim
        turn = claim.turn
        adapter = self.outbox.platforms.get(turn.place.platform)
        note_preview = partial(turns.note_preview, self.db, turn)
        asked = claim.entries[-1].received.inbound.message_id
        progress = Progress(
            adapter, turn.place, self.outbox.mask, asked, claim.row.preview, note_preview
        )
        try:
            await self._run(claim, Journal(self.db, self.clock, turn), progress)
        except LeaseLost:
            log.debug("A turn was stopped or taken over", turn=turn.id)
        except (asyncio.CancelledError, StoreUnavailable):
            turns.checkpoint(self.db, turn)
            raise
        finally:
            progress.abandon()
        return 0 if claim.more else None

    async def _run(self, claim: Claim, journal: Journal, progress: Progress) -> None:
        seconds = self.config(claim.turn.scope.profile).agent.turn_seconds
        try:
            await self._check_allowed(claim)
            await self.agent.models.describe(claim.turn.scope.profile)  # a download is not the turn
            async with asyncio.timeout(seconds):
                if claim.row.prepared:
                    for hook in self.hooks.turn_resumed:
                        await hook(claim.turn)
                else:
                    await self._prepare(claim, journal)
                answer = await self.agent.run(journal, progress)
        except (LeaseLost, StoreUnavailable):
            raise
        except TalariaError as error:
            reason = self.outbox.mask(storable(str(error)))  # a provider may quote our key
            answer = failure(reason, stuck=isinstance(error, Stuck))
        except TimeoutError:
            answer = failure(f"It took longer than the limit of {seconds:g} seconds.", stuck=True)
        except Exception:
            log.exception("A turn failed", turn=claim.turn.id)
            answer = failure("Something went wrong on my side. The log has the details.")
        await progress.end()
        await self._finish(claim, journal, answer, progress.handle)

    async def _check_allowed(self, claim: Claim) -> None:
        if claim.row.crashes > MOST_CRASHES:
            raise Refused(
                f"I was interrupted {MOST_CRASHES} times while working on it, so I gave up."
            )
        scope = claim.turn.scope
        if scope.person.role is Role.GUEST:
            quota = self.config(scope.profile).limits.guest_turns_per_day
            midnight = self.agent.models.budget.midnight(scope.profile)
            if await turns.count_since(self.db, scope.person.id, midnight) > quota:
                raise Refused(
                    f"Guests have a daily quota of {quota} answers, and yours is used up."
                )

    async def _prepare(self, claim: Claim, journal: Journal) -> None:
        turn, sessions = claim.turn, self.agent.sessions
        epochs_ended = sessions.epochs_ended
        for hook in self.hooks.before_turn:
            await hook(turn.scope.profile)
        if sessions.epochs_ended != epochs_ended:  # a hand edit took something out of a prompt
            await journal.reload()
        model = await self.agent.models.describe(turn.scope.profile)
        fresh_prompt = await self.agent.enter_epoch(journal, model)
        words = [message.text for message in turn.own]
        prepared, problems = await self.preparation.prepare(claim, model)
        last = claim.entries[-1].received.inbound

        def keep(tx: Transaction) -> None:
            for message, said in zip(prepared, words, strict=True):
                messages.fill_out(tx, message.without_riders() if journal.stale else message, said)
            if fresh_prompt:
                conversations.freeze(tx, turn.session)
            turns.mark_prepared(tx, turn)
            conversations.mark_asked(tx, turn.place.key, last.message_id, self.clock.now())

        journal.postpone(keep)
        if claim.plain:
            return  # the time and the riders are cheap to work out again, so they cost no commit
        async with journal.transaction() as tx:
            conversations.mark_unread(tx, turn.place.key, unread=False)
            if words != [message.text for message in prepared]:  # by a voice note's transcript
                for changed in self.hooks.messages_changed:
                    await changed(tx, [message.id for message in prepared])
            if problems and not turn.errand:
                self.outbox.answer(tx, last, Outgoing("\n\n".join(problems)))

    async def _finish(self, claim: Claim, journal: Journal, answer: Message, preview: str) -> None:
        """The answer, its delivery and the turn's end commit together."""
        turn, now = claim.turn, self.clock.now()
        outcome: Outcome = "finished" if answer.role == "assistant" else "failed"
        reply = Outgoing(_reply_text(turn, answer), files=tuple(turn.files), kind="reply")
        last = claim.entries[-1].received.inbound
        shortcomings = await self._shortcomings(turn) if outcome == "finished" else {}
        async with journal.transaction() as tx:
            await journal.add(tx, answer)
            turns.end(tx, turn, outcome, now)
            conversations.touch(tx, turn.session, "", now)
            if turn.errand:
                await self.errands.deliver(tx, turn, reply)
            else:
                for name, notice in shortcomings.items():
                    if await marks.first_time(tx, name, now):
                        self.outbox.put(tx, turn.place, Outgoing(literal_outside_code(notice)))
                reply = answering(last, reply)
                self.outbox.put(tx, turn.place, reply, turn_id=turn.id, replaces=preview)
            for hook in self.hooks.turn_ended:
                await hook(tx, turn, outcome)
        if outcome == "finished" and not journal.stale:  # so all that it holds is as stored
            self.claims.transcripts.keep(turn.session, turn.messages)

    async def _shortcomings(self, turn: Turn) -> dict[str, str]:
        """What the model turned out not to do, each under a name by which it is said once."""
        try:
            model = await self.agent.models.describe(turn.scope.profile)
        except Refused:
            return {}
        toolless = f"The model {model.name} cannot call tools, so I can only talk."
        notice = model.notice or ("" if model.calls_tools else toolless)
        found = {f"notice:{turn.session.id}:{notice}": notice} if notice else {}
        if not model.sees_images and any(isinstance(p, Image) for m in turn.own for p in m.parts):
            found[f"images:{turn.id}"] = f"The model ({model.name}) cannot see images."
        return found


def _reply_text(turn: Turn, answer: Message) -> str:
    if isinstance(reason := answer.parts[0], Context):
        what = "I could not finish that."
        if errand := turn.errand:
            what = "This run failed." if errand.heading else f"“{literal(errand.title)}” failed."
        return f"{what} {literal_outside_code(reason.text)}"
    earlier = (m.text for m in turn.own if m.role == "assistant" and len(m.text) >= SUBSTANTIAL)
    return "\n\n".join(dict.fromkeys([*earlier, answer.text]))
