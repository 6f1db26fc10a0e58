"""The `cronjob` tool."""

import json
from dataclasses import replace
from typing import Literal

from pydantic import Field, NonNegativeInt

from talaria.core.classes import serviceclass
from talaria.core.errors import Invalid
from talaria.core.jobs.manager import Change, Jobs, require_kept
from talaria.core.jobs.schedule import in_words
from talaria.core.store import jobs as store
from talaria.core.tools.executor import Executor
from talaria.core.tools.registry import Arguments, Risk, Tool
from talaria.core.tools.web_client import Address
from talaria.core.turn import Turn

MOST_IN_A_TURN = 5
_DESCRIPTION = (
    "Run a prompt later, in a fresh conversation, and post the result here. schedule: cron"
    " ('0 9 * * 1'), 'every 2h', '30m' (once) or an ISO time. List the tools and hosts it needs."
)


class Cronjob(Arguments):
    action: Literal["create", "list", "update", "pause", "resume", "remove", "run"]
    job_id: str = ""
    prompt: str | None = None
    schedule: str | None = None
    name: str | None = None
    repeat: NonNegativeInt | None = None
    deliver: str | None = Field(None, description="origin, home or a platform")
    skills: list[str] | None = Field(None, fail_fast=True)
    timezone: str | None = None
    tools: list[str] | None = Field(None, fail_fast=True)
    hosts: list[str] | None = Field(None, fail_fast=True)


@serviceclass
class CronjobTool:
    jobs: Jobs
    executor: Executor

    @property
    def tool(self) -> Tool[Cronjob]:
        return Tool("cronjob", _DESCRIPTION, Cronjob, self._run, risk=self._risk)

    async def _run(self, arguments: Cronjob, turn: Turn) -> str:
        jobs, scope = self.jobs, turn.scope
        match arguments.action:
            case "list":
                listed = [await jobs.described(job) for job in await store.visible(jobs.db, scope)]
                return json.dumps(listed, ensure_ascii=False)
            case "create":
                job = await jobs.create(scope, turn.session, await self._change(arguments, turn))
            case "update":
                job = await jobs.update(
                    scope, arguments.job_id, await self._change(arguments, turn)
                )
            case "pause" | "resume" | "remove" | "run":
                job = await getattr(jobs, arguments.action)(scope, arguments.job_id)
        return json.dumps(
            {"done": arguments.action, **await jobs.described(job)}, ensure_ascii=False
        )

    async def _risk(self, arguments: Cronjob, turn: Turn) -> Risk | None:
        """What cannot be done is refused before anybody is asked."""
        if arguments.action == "list":
            return None
        if turn.origin != "chat":
            raise Invalid("Jobs are made and changed only in a conversation with a person.")
        if arguments.action == "update":
            require_kept(turn.session)
        change = await self._change(arguments, turn)
        if arguments.action == "create":
            own = await store.made_by(self.jobs.db, turn.scope.person.id)
            if sum(job.created_at >= turn.started_at for job in own) >= MOST_IN_A_TURN:
                raise Invalid(f"One turn may make {MOST_IN_A_TURN} jobs. Tell the person so.")
            job = await self.jobs.drafted(self.jobs.db, turn.scope, turn.session, change)
        else:
            job = await self.jobs.find(self.jobs.db, turn.scope, arguments.job_id)
        if not change.grants and not turn.holds_outside:
            return None
        when = in_words(job.schedule.text, job.schedule.timezone)
        lines = {
            f"{arguments.action.title()} the job": change.name or job.name,
            "When": when if arguments.action == "create" else change.schedule or when,
            "Time zone": change.timezone or job.schedule.timezone,
            "Prompt": change.prompt or job.prompt,
            "Skills": ", ".join(change.skills or job.skills),
            "Sent to": change.deliver,
            "May use without asking": ", ".join(change.grants or ()),
        }
        return Risk("\n".join(f"{label}: {value}" for label, value in lines.items() if value))

    async def _change(self, arguments: Cronjob, turn: Turn) -> Change:
        grants = None
        if arguments.tools is not None or arguments.hosts is not None:
            hosts = (Address.parse(host).host for host in arguments.hosts or ())
            grants = (*(f"tool:{n}" for n in arguments.tools or ()), *(f"host:{h}" for h in hosts))
        elif arguments.action == "create":
            grants = await self._used_just_now(turn)
        skills = None if arguments.skills is None else tuple(arguments.skills)
        given = arguments.model_dump(
            include={"prompt", "schedule", "name", "repeat", "deliver", "timezone"}
        )
        return Change(**given, skills=skills, grants=grants)

    async def _used_just_now(self, turn: Turn) -> tuple[str, ...]:
        """A job that names nothing is taken to repeat this turn's work, or the last one's."""
        turns = sorted({message.turn_id or 0 for message in turn.messages})[-2:]
        calls = [c for m in turn.messages if m.turn_id in turns for c in m.calls]
        as_a_job = replace(turn, origin="job")
        risks = [await self.executor.risk_of(call, as_a_job) for call in calls]
        return tuple(sorted({grant for risk in risks if risk for grant in risk.grants}))
