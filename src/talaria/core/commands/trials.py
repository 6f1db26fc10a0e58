"""`/skills trial`. A trial takes minutes, so from a chat it is queued, and answers when it ends."""

from dataclasses import asdict, replace
from functools import partial

import structlog

from talaria.core.classes import serviceclass
from talaria.core.clock import MINUTE
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.conversation.outbox import Outbox
from talaria.core.errors import Invalid, StoreUnavailable, TalariaError
from talaria.core.learning.cards import decision_buttons
from talaria.core.learning.knowledge import Knowledge
from talaria.core.learning.trials.cases import cases_for
from talaria.core.learning.trials.contest import USAGE, contest_of
from talaria.core.learning.trials.trial import Trials
from talaria.core.markup import literal_outside_code
from talaria.core.people.directory import People
from talaria.core.ports import Database, Dispatcher, Queue
from talaria.core.store import conversations, trials
from talaria.core.store.conversations import Conversation
from talaria.core.store.trials import TrialRequest
from talaria.core.turn import Turn
from talaria.core.types import Outgoing, Role

log = structlog.get_logger()

QUEUE = "trials"
AT_ONCE = 2
MOST_STARTS = 3  # each one costs a budget


@serviceclass
class TrialCommand:
    db: Database
    knowledge: Knowledge
    trials: Trials
    people: People
    outbox: Outbox
    dispatcher: Dispatcher

    @property
    def command(self) -> Command:
        summary = "Replay its past requests two ways"
        return Command("skills trial", summary, self._request, USAGE, Role.MEMBER, read_only=True)

    @property
    def queue(self) -> Queue:
        return Queue(QUEUE, self.drain, partial(trials.asked, self.db), MINUTE, AT_ONCE)

    async def _request(self, call: Call) -> Reply:
        if call.session.private:
            raise Invalid("A trial's result is kept, so run it outside this private conversation.")
        if not call.in_a_chat:
            return await self._run(call)  # the command line and the API wait for their answer
        contest = await contest_of(self.knowledge, call.scope, call.words)
        await cases_for(self.db, call.scope, contest)
        async with self.db.transaction() as tx:
            request = TrialRequest(call.session.id, call.scope.person.id, call.text)
            if not await trials.ask(tx, call.place.key, request):
                return Reply("A trial is running here already. I will report when it ends.")
            self.dispatcher.wake(tx, QUEUE, call.place.key)
        return Reply(f"I am trying `{contest.skill.name}` on past requests, and will report here.")

    async def drain(self, conversation_id: str) -> None:
        async with self.db.transaction() as tx:
            request = await trials.start(tx, conversation_id)
        if request is None:
            return
        conversation = await conversations.get(self.db, conversation_id)
        reply = await self._answer(conversation, request) if conversation else None
        async with self.db.transaction() as tx:
            if await trials.close(tx, conversation_id) and conversation and reply:
                message = Outgoing(reply.text, reply.buttons, kind="command")
                self.outbox.put(tx, conversation.place, message)

    async def _answer(self, where: Conversation, request: TrialRequest) -> Reply | None:
        """Nothing if the asker, or the session that they asked in, is gone."""
        session = await conversations.session(self.db, request.session_id)
        if session is None:
            return None
        scope = await self.people.scope(self.db, request.person_id, replace(where, session=session))
        if scope is None or not scope.person.role.covers(Role.MEMBER):
            return None
        if request.starts > MOST_STARTS:
            return Reply(f"The trial was interrupted {MOST_STARTS} times, so I gave it up.")
        try:
            return await self._run(Call(scope, where.place, session, request.words))
        except StoreUnavailable:
            raise
        except TalariaError as error:
            return Reply(f"The trial has no result. {literal_outside_code(str(error))}")
        except Exception:
            log.exception("A trial failed")
            return Reply("The trial failed on my side. The log has the details.")

    async def _run(self, call: Call) -> Reply:
        contest = await contest_of(self.knowledge, call.scope, call.words)
        cases = await cases_for(self.db, call.scope, contest)
        asker = Turn(call.scope, call.session, call.place, "trial")
        result = await self.trials.run(asker, contest, cases)
        async with self.db.transaction() as tx:
            if await conversations.session(tx, call.session.id):  # or they were forgotten since
                trials.keep(tx, call.scope, contest.skill, result)
        buttons = (decision_buttons(contest.proposal),) if contest.proposal else ()
        return Reply(str(result), buttons, data=asdict(result))
