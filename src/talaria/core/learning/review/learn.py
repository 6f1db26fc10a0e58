"""`/learn`: a review that a person asks for, to turn their conversation into a skill."""

import asyncio
from functools import partial

import structlog

from talaria.core.classes import serviceclass
from talaria.core.clock import MINUTE
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.conversation.outbox import Outbox
from talaria.core.errors import Invalid, StoreUnavailable, TalariaError
from talaria.core.learning.review.briefs import learn_brief
from talaria.core.learning.review.reviewer import Reviewer
from talaria.core.learning.review.standing import reviewing
from talaria.core.learning.review.worker import AT_ONCE, MOST_MESSAGES, REVIEW_SECONDS
from talaria.core.learning.routing import check_may_teach
from talaria.core.learning.scans import mask_secrets
from talaria.core.markup import literal, shortened
from talaria.core.people.directory import People
from talaria.core.ports import Database, Dispatcher, Queue
from talaria.core.store import conversations, messages, reviews
from talaria.core.store.reviews import LearnRequest
from talaria.core.turn import Session
from talaria.core.types import Outgoing, Role

log = structlog.get_logger()

QUEUE = "learn requests"
LONGEST_TOPIC = 4000  # characters
BUSY_WAIT = 3  # seconds


@serviceclass
class Learn:
    db: Database
    people: People
    reviewer: Reviewer
    outbox: Outbox
    dispatcher: Dispatcher

    @property
    def command(self) -> Command:
        summary = "Turn this conversation into a skill"
        return Command("learn", summary, self._request, "[WHAT TO COVER]", Role.MEMBER)

    @property
    def queue(self) -> Queue:
        return Queue(QUEUE, self.drain, partial(reviews.asked_to_learn, self.db), MINUTE, AT_ONCE)

    async def _request(self, call: Call) -> Reply:
        check_may_teach(call.session)
        if len(call.text) > LONGEST_TOPIC:
            raise Invalid("That is too long for a topic. Send it as a message, and then /learn.")
        if not await messages.live(self.db, call.session.id):
            raise Invalid("There is nothing to learn from yet. Do the task with me, or explain it.")
        topic = await asyncio.to_thread(mask_secrets, call.text)
        async with self.db.transaction() as tx:
            request = LearnRequest(call.scope.person.id, topic)
            if not await reviews.ask_to_learn(tx, call.session.id, request):
                return Reply("I am still working on the last /learn.")
            self.dispatcher.wake(tx, QUEUE, call.session.id)
        return Reply("I am writing this up as a skill.")

    async def drain(self, session_id: str) -> float | None:
        if (request := await reviews.learn_request(self.db, session_id)) is None:
            return None
        session = await conversations.session(self.db, session_id)
        conversation = session and await conversations.get(self.db, session.conversation)
        if conversation and conversation.running_turn:
            return BUSY_WAIT
        failure = await self._learn(session, request) if session else ""
        async with self.db.transaction() as tx:
            reviews.close_learn_request(tx, session_id)
            if conversation and failure:
                text = f"No skill came of /learn. {literal(failure)}"
                self.outbox.put(tx, conversation.place, Outgoing(text, kind="command"))
        return None

    async def _learn(self, session: Session, request: LearnRequest) -> str:
        """Why nothing came of it. If something did, the ledger has announced that."""
        stopped = await reviews.stopped_turns(self.db, session.id)
        live = await messages.live(self.db, session.id)
        stretch = [message for message in live if message.turn_id not in stopped][-MOST_MESSAGES:]
        turn = await reviewing(self.db, self.people, session, stretch, request.person_id)
        if turn is None or not stretch:
            return "There is no finished exchange to learn from."
        try:
            async with asyncio.timeout(REVIEW_SECONDS):
                verdict = await self.reviewer.examine(turn, learn_brief(request.topic), stretch)
        except StoreUnavailable:
            raise
        except TalariaError as error:
            return str(error)
        except TimeoutError:
            return "The model took too long."
        except Exception:
            log.exception("A review crashed")
            return "Something went wrong on my side. The log has the details."
        if not verdict.writes:
            return "I found no procedure here that would serve again."
        if all(result.failed for result in verdict.writes):
            return shortened(verdict.writes[-1].text.removeprefix("Error: "), 300)
        return ""
