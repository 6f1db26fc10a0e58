"""Scheduled jobs and their runs."""

import json
from dataclasses import fields
from typing import Literal

from talaria.core.classes import valueclass
from talaria.core.jobs.schedule import Schedule
from talaria.core.ports import Reader, Row, Transaction
from talaria.core.store.sql import slots
from talaria.core.types import Scope

KEPT_RUNS = 50


@valueclass
class Job:
    id: str
    profile: str
    audience: str
    person_id: str
    conversation: str
    deliver_to: str
    name: str
    prompt: str
    skills: tuple[str, ...]
    schedule: Schedule
    runs_left: int | None
    state: Literal["scheduled", "paused", "completed"]
    next_at: float | None
    created_at: float


@valueclass
class Run:
    due_at: float
    state: str


def _job(row: Row) -> Job:
    values = dict(row)
    values["schedule"] = Schedule(values["schedule"], values.pop("timezone"))
    values["skills"] = tuple(json.loads(values["skills"]))
    return Job(**values)


def save(tx: Transaction, job: Job) -> None:
    values = {each.name: getattr(job, each.name) for each in fields(job)}
    values |= {"skills": json.dumps(job.skills), "schedule": job.schedule.text}
    values["timezone"] = job.schedule.timezone
    changes = ", ".join(f"{name} = excluded.{name}" for name in values)
    tx.run(
        f"INSERT INTO jobs ({', '.join(values)}) VALUES ({slots(values)})"
        f" ON CONFLICT (id) DO UPDATE SET {changes}",
        *values.values(),
    )


async def get(reader: Reader, job_id: str) -> Job | None:
    """For the scheduler."""
    row = await reader.one("SELECT * FROM jobs WHERE id = ?", job_id)
    return _job(row) if row else None


async def visible(reader: Reader, scope: Scope) -> list[Job]:
    """The audience's jobs and, from a private chat, those that the person made in rooms."""
    rows = await reader.all(
        "SELECT * FROM jobs WHERE profile = ? AND (audience = ? OR person_id = ?)"
        " ORDER BY created_at, id",
        scope.profile,
        scope.audience,
        "" if scope.room else scope.person.id,
    )
    return [_job(row) for row in rows]


async def made_by(reader: Reader, person_id: str) -> list[Job]:
    sql = "SELECT * FROM jobs WHERE person_id = ? ORDER BY created_at, id"
    return [_job(row) for row in await reader.all(sql, person_id)]


async def in_profile(reader: Reader, profile: str) -> list[Job]:
    """For the curator, which spares a skill that any job names, a paused one too."""
    sql = "SELECT * FROM jobs WHERE profile = ?"
    return [_job(row) for row in await reader.all(sql, profile)]


async def due(reader: Reader, now: float) -> list[str]:
    rows = await reader.all("SELECT id FROM jobs WHERE state = 'scheduled' AND next_at <= ?", now)
    return [row["id"] for row in rows]


def remove(tx: Transaction, job: Job) -> None:
    tx.run("DELETE FROM jobs WHERE id = ?", job.id)


def move(tx: Transaction, old: str, new: str) -> None:
    """An audience's id holds that of its person, or of its chat."""
    old_id, new_id = old.partition(":")[2], new.partition(":")[2]
    tx.run("UPDATE jobs SET audience = ? WHERE audience = ?", new, old)
    for column in ("person_id", "conversation", "deliver_to"):
        tx.run(f"UPDATE jobs SET {column} = ? WHERE {column} = ?", new_id, old_id)


async def add_run(tx: Transaction, job: Job, due_at: float, state: str) -> bool:
    """False if this time has had its run."""
    tx.run(
        "DELETE FROM job_runs WHERE job_id = ? AND state <> 'running' AND id NOT IN"
        " (SELECT id FROM job_runs WHERE job_id = ? ORDER BY id DESC LIMIT ?)",
        job.id,
        job.id,
        KEPT_RUNS,
    )
    sql = "INSERT INTO job_runs (job_id, due_at, state) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    return await tx.one(f"{sql} RETURNING id", job.id, due_at, state) is not None


def end_run(tx: Transaction, job_id: str, turn_id: int | None, outcome: str) -> None:
    sql = "UPDATE job_runs SET state = ?, turn_id = ? WHERE job_id = ? AND state = 'running'"
    tx.run(sql, outcome, turn_id, job_id)


async def last_run(reader: Reader, job: Job) -> Run | None:
    row = await reader.one(
        "SELECT due_at, CASE WHEN EXISTS (SELECT 1 FROM outbox o WHERE o.turn_id = r.turn_id"
        " AND o.state = 'failed') THEN 'not delivered' ELSE state END AS state"
        " FROM job_runs r WHERE job_id = ? ORDER BY id DESC LIMIT 1",
        job.id,
    )
    return Run(**row) if row else None
