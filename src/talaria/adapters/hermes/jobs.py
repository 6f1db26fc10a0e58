"""Brings scheduled jobs over. Each runs as whoever made it, in the chat that it was made in."""

import re
from dataclasses import replace
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from talaria.adapters.hermes.audiences import Audiences, Chat, Chats
from talaria.adapters.hermes.destination import Destination
from talaria.adapters.hermes.records import CronJob
from talaria.core.classes import serviceclass
from talaria.core.errors import Invalid
from talaria.core.ids import unused_id
from talaria.core.jobs.schedule import Schedule
from talaria.core.knowledge.skills import bare_name
from talaria.core.markup import shortened
from talaria.core.ports import Transaction
from talaria.core.store import jobs as store
from talaria.core.store.jobs import Job

_OPTIONS = ("model", "workdir", "context_from", "enabled_toolsets")
_ONLY_SKILLS = "Follow the skills that are loaded."


@serviceclass
class JobImport:
    to: Destination
    chats: Chats
    audiences: Audiences
    zone: ZoneInfo

    async def bring(self, theirs: CronJob) -> None:
        key, what = self.to.key("job", theirs.id), f"job {theirs.id} ({_name(theirs)})"
        remarks: list[str] = []
        try:
            async with self.to.step() as tx:
                if new := await self.to.receipt(tx, key) is None:
                    job = await self._job(tx, theirs, remarks)
                    store.save(tx, job)
                    if ran_at := self._seconds(theirs.last_run_at):
                        await store.add_run(tx, job, ran_at, _outcome(theirs))
                    self.to.give_receipt(tx, key)
        except Invalid as error:
            self.to.tally.leave(what, str(error))
            return
        self.to.tally.count("job", new=new)
        for remark in remarks:
            self.to.tally.note(what, remark)

    async def _job(self, tx: Transaction, theirs: CronJob, remarks: list[str]) -> Job:
        skills = _skills(theirs)
        if theirs.no_agent or not (theirs.prompt.strip() or skills):
            raise Invalid("it only runs a script, and a job here is a prompt")
        if (made_in := self.chats.of_job(theirs)) is None:
            raise Invalid("it was made in a chat that Talaria cannot reach")
        schedule = self._schedule(theirs)
        chat, target = await self._places(tx, made_in, self._target(theirs, made_in, remarks))
        party = await self.audiences.opened(tx, chat)
        usable = re.fullmatch("[0-9a-z]{1,32}", theirs.id) and not await store.get(tx, theirs.id)
        job = Job(
            theirs.id if usable else await unused_id(partial(store.get, tx)),
            self.to.profile,
            party.audience,
            party.person.id,
            conversation=chat.place.key,
            deliver_to=(target or chat).place.key,
            name=_name(theirs),
            prompt=theirs.prompt.strip() or _ONLY_SKILLS,
            skills=skills,
            schedule=schedule,
            runs_left=_runs_left(theirs),
            state="scheduled" if theirs.enabled and theirs.state != "paused" else "paused",
            next_at=self._next(theirs, schedule),
            created_at=self._seconds(theirs.created_at) or self.to.clock.now(),
        )
        if options := [name for name in _OPTIONS if getattr(theirs, name)]:
            remarks.append(f"it runs without its {' and '.join(options)}")
        if theirs.state == "completed" or job.runs_left == 0 or job.next_at is None:
            return replace(job, state="completed", next_at=None)
        if theirs.script or target is None:
            cause = "its script is not run" if target else "it would report to its own chat instead"
            remarks.append(f"paused, since {cause}; `/cron resume {job.id}` starts it")
            return replace(job, state="paused")
        return job

    def _schedule(self, theirs: CronJob) -> Schedule:
        timing = theirs.schedule
        forms = {"cron": timing.expr, "interval": f"every {timing.minutes}m", "once": timing.run_at}
        if timing.kind not in forms:
            raise Invalid(f"Talaria has no schedule of the kind {timing.kind!r}")
        return Schedule.parse(forms[timing.kind], self.zone.key, 0)  # its time may have passed

    def _next(self, theirs: CronJob, schedule: Schedule) -> float | None:
        """Missed rounds are passed over, but a reminder that never came is sent late."""
        now, due = self.to.clock.now(), self._seconds(theirs.next_run_at)
        if theirs.schedule.kind == "once":
            return schedule.after(now if theirs.last_run_at else 0)
        if theirs.schedule.kind == "interval" and due and due > now:
            return due
        return schedule.after(now, due)

    def _target(self, theirs: CronJob, made_in: Chat, remarks: list[str]) -> Chat | None:
        listed = theirs.deliver.split(",") if isinstance(theirs.deliver, str) else theirs.deliver
        first, *others = [name.strip() for name in listed if name.strip()] or ["local"]
        if others:
            remarks.append(f"a job has one destination, so it reports to {first} alone")
        if first in ("local", "all"):
            was = "only to a file" if first == "local" else "to every platform"
            remarks.append(f"it reported {was}, and now reports to {made_in.place.key}")
        return made_in if first in ("origin", "local", "all") else self.chats.named(first)

    async def _places(
        self, tx: Transaction, made_in: Chat, target: Chat | None
    ) -> tuple[Chat, Chat | None]:
        """Where it runs, and where it may report. What one audience knows is sent to no other."""
        if target is None or target.place == made_in.place:
            return made_in, target
        if target.room:
            moved = replace(target, user=made_in.user)
            return moved, moved
        if made_in == self.chats.local:
            return target, target
        maker = (await self.audiences.party(tx, made_in)).person
        reader = (await self.audiences.opened(tx, target)).person
        return made_in, target if reader.id == maker.id else None

    def _seconds(self, moment: datetime | None) -> float | None:
        return moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp() if moment else None


def _name(job: CronJob) -> str:
    return shortened(job.name or job.prompt or job.id, 80)


def _skills(job: CronJob) -> tuple[str, ...]:
    named = (job.skills,) if isinstance(job.skills, str) else job.skills
    return tuple(dict.fromkeys(bare_name(name) for name in (*named, job.skill) if name))


def _runs_left(job: CronJob) -> int | None:
    times = job.repeat.times
    return max(0, min(times, 2**31 - 1) - job.repeat.completed) if times and times > 0 else None


def _outcome(job: CronJob) -> str:
    if job.last_status not in ("", "ok"):
        return "failed"
    return "not delivered" if job.last_delivery_error else "finished"
