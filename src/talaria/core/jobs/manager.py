"""Making and changing jobs, for the `cronjob` tool and for `/cron` alike."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from talaria.config.loading import Config
from talaria.config.settings import zone_named
from talaria.core.classes import serviceclass, valueclass
from talaria.core.errors import Invalid
from talaria.core.ids import unused_id
from talaria.core.jobs.schedule import Schedule, zone_by_key
from talaria.core.jobs.scheduler import Scheduler
from talaria.core.markup import shortened, storable
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store import approvals, conversations, inbox, people
from talaria.core.store import jobs as store
from talaria.core.store.jobs import Job
from talaria.core.turn import Session
from talaria.core.types import ERRANDS, Json, Place, Role, Scope

MOST_EACH = 100  # jobs that one person has made and that are not completed
KEPT_COMPLETED = 20  # of one person; reminders would otherwise fill the list for ever


@valueclass
class Change:
    """What is None stays as it is."""

    prompt: str | None = None
    schedule: str | None = None
    name: str | None = None
    repeat: int | None = None
    deliver: str | None = None
    skills: tuple[str, ...] | None = None
    timezone: str | None = None
    grants: tuple[str, ...] | None = None


@serviceclass
class Jobs:
    db: Database
    config: Config
    scheduler: Scheduler

    async def create(self, scope: Scope, session: Session, change: Change) -> Job:
        job = await self.drafted(self.db, scope, session, change)
        async with self.db.transaction() as tx:
            own = await store.made_by(tx, scope.person.id)
            completed = [other for other in own if other.state == "completed"]
            if len(own) - len(completed) >= MOST_EACH:
                raise Invalid(f"One person may have {MOST_EACH} jobs. Remove one first.")
            for old in completed[:-KEPT_COMPLETED]:
                if not await inbox.unanswered(tx, Place(ERRANDS, old.id).key, limit=1):
                    await self._remove(tx, old)
            job = replace(job, id=await unused_id(partial(store.get, tx)))
            self._save(tx, job, change)
        return job

    async def drafted(self, reader: Reader, scope: Scope, session: Session, change: Change) -> Job:
        """The job that `create` would make, with no id yet."""
        require_kept(session)
        if not change.prompt or not change.schedule:
            raise Invalid("A job needs a `prompt` and a `schedule`.")
        zone = str(self.config.zone(scope.profile, scope.person.timezone))
        blank = Job(
            id="",
            profile=scope.profile,
            audience=scope.audience,
            person_id=scope.person.id,
            conversation=session.conversation,
            deliver_to=session.conversation,
            name=shortened(change.prompt, 40),
            prompt="",
            skills=(),
            schedule=Schedule("", zone),
            runs_left=None,
            state="scheduled",
            next_at=None,
            created_at=self.scheduler.clock.now(),
        )
        return await self._changed(reader, blank, change)

    async def update(self, scope: Scope, name: str, change: Change) -> Job:
        async with self.db.transaction() as tx:
            job = await self.find(tx, scope, name)
            if job.person_id != scope.person.id:
                raise Invalid(
                    "Only the person who made a job can change it, as it has their rights."
                )
            job = await self._changed(tx, job, change)
            self._save(tx, job, change)
        return job

    async def pause(self, scope: Scope, name: str) -> Job:
        async with self.db.transaction() as tx:
            job = replace(await self.find(tx, scope, name), state="paused")
            store.save(tx, job)
        return job

    async def resume(self, scope: Scope, name: str) -> Job:
        async with self.db.transaction() as tx:
            job = await self.find(tx, scope, name)
            next_at = job.schedule.after(self.scheduler.clock.now())
            if next_at is None or job.runs_left == 0:
                raise Invalid("That job has no run left. Give it a new schedule.")
            job = replace(job, state="scheduled", next_at=next_at)
            store.save(tx, job)
        return job

    async def run(self, scope: Scope, name: str) -> Job:
        job = await self.find(self.db, scope, name)
        skills = await self.scheduler.skills_of(job)
        async with self.db.transaction() as tx:
            job = await self.find(tx, scope, job.id)  # it may have been removed meanwhile
            if not await self.scheduler.start(tx, job, self.scheduler.clock.now(), skills):
                raise Invalid("That job is running already, or its maker has no access now.")
        return job

    async def remove(self, scope: Scope, name: str) -> Job:
        async with self.db.transaction() as tx:
            job = await self.find(tx, scope, name)
            await self._remove(tx, job)
        return job

    async def find(self, reader: Reader, scope: Scope, name: str) -> Job:
        wanted = name.strip(" `").lower()
        found = [j for j in await store.visible(reader, scope) if wanted in (j.id, j.name.lower())]
        if not found:
            raise Invalid("There is no such job here. Give its id, as the list shows it.")
        if len(found) > 1:
            ids = ", ".join(f"`{job.id}`" for job in found)
            raise Invalid(f"{len(found)} jobs have that name. Give the id of one: {ids}.")
        if found[0].person_id != scope.person.id and scope.person.role is not Role.OWNER:
            raise Invalid("Only the person who made that job, or an owner, can do that.")
        return found[0]

    async def described(self, job: Job) -> Json:
        run = await store.last_run(self.db, job)
        upcoming = job.next_at if job.state == "scheduled" else None
        return {
            "id": job.id,
            "name": job.name,
            "prompt": job.prompt,
            "schedule": job.schedule.text,
            "timezone": job.schedule.timezone,
            "skills": list(job.skills),
            "deliver": job.deliver_to,
            "state": job.state,
            "next_run_at": _local(job, upcoming),
            "last_run_at": _local(job, run.due_at if run else None),
            "last_status": run.state if run else None,
        }

    async def person_forgotten(self, tx: Transaction, person_id: str) -> None:
        for job in await store.made_by(tx, person_id):
            await self._remove(tx, job)

    async def audience_moved(self, tx: Transaction, old: str, new: str) -> None:
        store.move(tx, old, new)

    async def _remove(self, tx: Transaction, job: Job) -> None:
        if running := await conversations.get(tx, Place(ERRANDS, job.id).key):
            await self.scheduler.errands.sessions.stop(tx, running)
            inbox.finish(tx, await inbox.unanswered(tx, running.id))
        store.remove(tx, job)
        approvals.drop_of_holder(tx, job.id)

    def _save(self, tx: Transaction, job: Job, change: Change) -> None:
        store.save(tx, job)
        if change.grants is not None:
            approvals.drop_of_holder(tx, job.id)
            approvals.grant(tx, job.profile, job.person_id, job.id, change.grants)

    async def _changed(self, reader: Reader, job: Job, change: Change) -> Job:
        job = replace(
            job,
            prompt=storable(change.prompt or job.prompt),
            name=storable(shortened(change.name or job.name, 80)),
            skills=job.skills if change.skills is None else change.skills,
            runs_left=job.runs_left if change.repeat is None else change.repeat or None,
        )
        if change.deliver:
            job = replace(job, deliver_to=await _destination(reader, job, change.deliver))
        if change.schedule or change.timezone:
            try:
                zone = zone_named(change.timezone).key if change.timezone else job.schedule.timezone
            except ValueError as error:
                raise Invalid(f"timezone: {error}.") from None
            now = self.scheduler.clock.now()
            schedule = Schedule.parse(change.schedule or job.schedule.text, zone, now)
            state = "scheduled" if job.state == "completed" else job.state
            left = job.runs_left or None
            job = replace(
                job, schedule=schedule, next_at=schedule.after(now), state=state, runs_left=left
            )
        return job


def require_kept(session: Session) -> None:
    if session.private:
        raise Invalid("A private conversation keeps nothing, so it cannot make or change a job.")


async def _destination(reader: Reader, job: Job, wanted: str) -> str:
    """Where it was made, or one of its maker's private chats. Nowhere else may hear of it."""
    if wanted in ("origin", "local", "here", job.conversation):
        return job.conversation
    for place, _ in await people.private_chats(reader, job.person_id):
        if wanted in ("home", place.platform, place.key):
            return place.key
    raise Invalid(
        "`deliver` is `origin`, `home`, or a platform on which this person chats with me."
    )


def _local(job: Job, at: float | None) -> str | None:
    zone = zone_by_key(job.schedule.timezone)
    return None if at is None else datetime.fromtimestamp(at, zone).isoformat(timespec="minutes")
