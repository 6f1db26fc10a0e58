"""Calls that wait for approval, and what has been allowed for longer."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace

from talaria.core.classes import valueclass
from talaria.core.ports import Reader, Row, Transaction
from talaria.core.types import Role, Scope

ALWAYS = ""


@valueclass
class Approval:
    id: str
    call: str
    turn_id: int
    profile: str
    person_id: str
    conversation: str
    holder: str
    grants: tuple[str, ...]
    approver: Role
    state: str
    expires_at: float


def _approval(row: Row) -> Approval:
    stored = Approval(**row)
    return replace(stored, grants=tuple(json.loads(row["grants"])), approver=Role(row["approver"]))


def add(tx: Transaction, approval: Approval) -> None:
    stored = {"grants": json.dumps(approval.grants), "approver": approval.approver.value}
    values = (asdict(approval) | stored).values()
    tx.run("INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *values)


async def of_call(reader: Reader, call: str) -> Approval | None:
    row = await reader.one("SELECT * FROM approvals WHERE call = ?", call)
    return _approval(row) if row else None


async def waiting(reader: Reader, now: float) -> list[Approval]:
    sql = "SELECT * FROM approvals WHERE state = 'waiting' AND expires_at > ? ORDER BY expires_at"
    return [_approval(row) for row in await reader.all(sql, now)]


def decide(tx: Transaction, approval: Approval, state: str) -> None:
    tx.run("UPDATE approvals SET state = ? WHERE id = ?", state, approval.id)


def drop_of_turn(tx: Transaction, turn_id: int | None) -> None:
    tx.run("DELETE FROM approvals WHERE turn_id = ?", turn_id)


def grant(tx: Transaction, profile: str, person_id: str, holder: str, names: Iterable[str]) -> None:
    for name in names:
        sql = "INSERT INTO grants VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        tx.run(sql, profile, person_id, holder, name)


async def granted(reader: Reader, scope: Scope, *holders: str) -> set[str]:
    sql = "SELECT holder, name FROM grants WHERE profile = ? AND person_id = ?"
    rows = await reader.all(sql, scope.profile, scope.person.id)
    return {row["name"] for row in rows if row["holder"] in holders}


def revoke(tx: Transaction, scope: Scope, name: str, *holders: str) -> None:
    for holder in holders:
        sql = "DELETE FROM grants WHERE profile = ? AND person_id = ? AND holder = ? AND name = ?"
        tx.run(sql, scope.profile, scope.person.id, holder, name)


def drop_of_holder(tx: Transaction, holder: str) -> None:
    tx.run("DELETE FROM grants WHERE holder = ?", holder)


def drop_of_person(tx: Transaction, person_id: str) -> None:
    tx.run("DELETE FROM grants WHERE person_id = ?", person_id)


def hand_over(tx: Transaction, old: str, new: str) -> None:
    tx.run(
        "INSERT INTO grants SELECT profile, ?, holder, name FROM grants WHERE person_id = ?"
        " ON CONFLICT DO NOTHING",
        new,
        old,
    )
    drop_of_person(tx, old)
