"""Starts each due job as an errand. A run commits with its message, so it happens once."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from talaria.core.classes import serviceclass
from talaria.core.clock import MINUTE, Clock
from talaria.core.commands.registry import Call, CommandRegistry
from talaria.core.conversation.errands import SILENT, Errands
from talaria.core.errors import Invalid
from talaria.core.jobs.schedule import zone_by_key
from talaria.core.markup import literal
from talaria.core.parts import Context, Image, Outside
from talaria.core.people.directory import People
from talaria.core.ports import Database, Queue, Reader, Transaction
from talaria.core.store import conversations, inbox
from talaria.core.store import jobs as store
from talaria.core.store.conversations import Conversation
from talaria.core.store.inbox import Received
from talaria.core.store.jobs import Job
from talaria.core.turn import Errand, Outcome, Turn
from talaria.core.types import ERRANDS, Inbound, Outgoing, Place, Role, Scope, Sender

QUEUE = "jobs"
LATE_AFTER = 2 * MINUTE
_TASK = Context(
    "This is a scheduled run, and nobody can answer questions. Your reply is sent to the chat as it"
    f" is. If there is nothing to report, reply with only {SILENT}.",
    "task",
)


@serviceclass
class Scheduler:
    db: Database
    people: People
    errands: Errands
    commands: CommandRegistry
    clock: Clock

    @property
    def queue(self) -> Queue:
        return Queue(QUEUE, self.drain, self._due, sweep_seconds=2)

    async def _due(self) -> Sequence[str]:
        return await store.due(self.db, self.clock.now())

    async def drain(self, job_id: str) -> None:
        job, now = await store.get(self.db, job_id), self.clock.now()
        if job is None or job.state != "scheduled" or job.next_at is None or job.next_at > now:
            return
        skills = await self.skills_of(job)
        async with self.db.transaction() as tx:
            if await store.get(tx, job_id) != job:
                return
            if await self._standing(tx, job) is None:
                store.save(tx, replace(job, state="paused"))
                text = f"The job `{job.id}` is paused: whoever made it has no access there now."
                await self.errands.notices.tell_owners(tx, Outgoing(text))
                return
            ran = await self.start(tx, job, job.next_at, skills)
            left = job.runs_left - 1 if ran and job.runs_left else job.runs_left
            next_at = None if left == 0 else job.schedule.after(now, job.next_at)
            state = job.state if next_at else "completed"
            store.save(tx, replace(job, runs_left=left, next_at=next_at, state=state))

    async def start(
        self,
        tx: Transaction,
        job: Job,
        due_at: float,
        skills: tuple[Context | Outside | Image, ...],
    ) -> bool:
        """False if the last run is still going, so that runs cannot pile up."""
        place = Place(ERRANDS, job.id)
        standing = await self._standing(tx, job)
        busy = standing is None or bool(await inbox.unanswered(tx, place.key, limit=1))
        first_time = await store.add_run(tx, job, due_at, "skipped" if busy else "running")
        if standing is None or busy or not first_time:
            return False
        heading = f"**{literal(job.name)}**"
        if self.clock.now() - due_at > LATE_AFTER:
            due = datetime.fromtimestamp(due_at, zone_by_key(job.schedule.timezone))
            heading += f" (late: it was due {due:%a %d %b %H:%M})"
        sender = Sender(job.person_id, "")
        inbound = Inbound(f"{job.id}@{due_at}", place, sender, job.prompt, self.clock.now())
        errand = Errand(job.id, job.name, job.deliver_to, heading=heading)
        await self.errands.start(
            tx, Received(inbound, (_TASK, *skills), errand), job.person_id, standing[0]
        )
        return True

    async def skills_of(self, job: Job) -> tuple[Context | Outside | Image, ...]:
        """Each is loaded just as `/<skill-name>` would load it."""
        if not job.skills or (standing := await self._standing(self.db, job)) is None:
            return ()
        where, scope = standing
        loaded: list[Context | Outside | Image] = []
        for name in job.skills:
            try:
                loaded += await self._skill(name, Call(scope, where.place, where.session))
            except Invalid as error:
                loaded.append(Context(f"The skill {name} could not be loaded: {error}", "skill"))
        return tuple(loaded)

    async def _skill(self, name: str, call: Call) -> tuple[Context | Outside | Image, ...]:
        for finder in self.commands.finders:
            command = await finder(name, call.scope)
            if command and (ask := (await command.run(call)).ask):
                return ask.context
        raise Invalid("there is none by that name. Say so in your reply.")

    async def turn_ended(self, tx: Transaction, turn: Turn, outcome: Outcome) -> None:
        if turn.place.platform == ERRANDS:
            store.end_run(tx, turn.place.chat, turn.id, outcome)

    async def _standing(self, reader: Reader, job: Job) -> tuple[Conversation, Scope] | None:
        """Where it was made and its creator's rights there, as they are now."""
        where = await conversations.get(reader, job.conversation)
        if where is None or where.session.audience != job.audience:
            return None
        where = replace(where, session=replace(where.session, profile=job.profile))
        scope = await self.people.scope(reader, job.person_id, where)
        return (where, scope) if scope and scope.person.role.covers(Role.MEMBER) else None
