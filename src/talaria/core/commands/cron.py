"""`/cron`."""

import re
from collections.abc import Awaitable, Callable

from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.errors import WrongUsage
from talaria.core.jobs.manager import Change, Jobs
from talaria.core.jobs.schedule import WEEKLY, in_words
from talaria.core.markup import literal
from talaria.core.store import jobs as store
from talaria.core.store.jobs import Job
from talaria.core.types import Json, Role, Scope

_SCHEDULES = (  # the first that fits is taken, so longer forms come first
    WEEKLY,
    r"(?:[\d*][\d*/,-]*\s+){3}\S+\s+\S+",  # a cron expression
    r"\d{4}-\d\d-\d\d\s+\d\d?:\S+",  # a day and a time
    r"(?:every|in)\s+(?:\d+\s+)?\S+",
    r"\S+",
)
_ADD = re.compile(
    rf"""(?:["“'](?P<quoted>[^"”']+)["”']|(?P<bare>{"|".join(_SCHEDULES)}))\s+(?P<prompt>.+)""",
    re.DOTALL | re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(r"at\s+(\d|noon|midnight)", re.IGNORECASE)


def schedule_and_prompt(text: str) -> tuple[str, str]:
    """Divide what follows `/cron add`."""
    if (match := _ADD.fullmatch(text)) is None:
        raise WrongUsage(
            "Use `/cron add SCHEDULE PROMPT`, as in `/cron add every 2h check the queue`."
        )
    if match["bare"] and _TIME_OF_DAY.match(match["prompt"]):  # it would run at another time
        raise WrongUsage(
            "Write a time of day as in `every day at 12:00`, `every Monday at 9am`"
            " or `2030-01-15 09:00`."
        )
    return match["quoted"] or match["bare"], match["prompt"]


def cron_commands(jobs: Jobs) -> list[Command]:
    async def listing(call: Call) -> Reply:
        if call.text not in ("", "list"):
            raise WrongUsage(f"There is no `/cron {call.words[0][:32]}`; see `/help cron`.")
        data = [await jobs.described(job) for job in await store.visible(jobs.db, call.scope)]
        empty = "No jobs are scheduled here. Ask me for one, such as a reminder or a weekly report."
        return Reply("\n".join(map(_line, data)) or empty, data=data)

    async def add(call: Call) -> Reply:
        schedule, prompt = schedule_and_prompt(call.text)
        change = Change(prompt, schedule)
        data = await jobs.described(await jobs.create(call.scope, call.session, change))
        return Reply(f"Scheduled.\n{_line(data)}", data=data)

    def acting(
        name: str, act: Callable[[Scope, str], Awaitable[Job]], summary: str, done: str
    ) -> Command:
        async def run(call: Call) -> Reply:
            if not call.text:
                raise WrongUsage(f"Say which, as in `/cron {name} ID`.")
            job = await act(call.scope, call.text)
            return Reply(f"{done} “{literal(job.name)}”.", data=await jobs.described(job))

        return Command(f"cron {name}", summary, run, "ID", Role.MEMBER)

    return [
        Command("cron", "List the scheduled jobs", listing, "", Role.MEMBER, read_only=True),
        Command("cron add", "Schedule a prompt", add, "SCHEDULE PROMPT", Role.MEMBER),
        acting("pause", jobs.pause, "Pause a job", "Paused"),
        acting("resume", jobs.resume, "Resume a job", "Resumed"),
        acting("run", jobs.run, "Run a job now", "Started"),
        acting("remove", jobs.remove, "Remove a job", "Removed"),
    ]


def _line(job: Json) -> str:
    upcoming = job["next_run_at"]
    when = f"next {upcoming[:16].replace('T', ' ')}" if upcoming else job["state"]
    last = f"; last run: {job['last_status']}" if job["last_status"] else ""
    about = literal(
        f"{job['name']} ({in_words(job['schedule'], job['timezone'])}, {job['timezone']})"
    )
    return f"- `{job['id']}` {about}: {when}{last}"
