"""What email has to remember: threads, recent traffic, ignored mail and secret addresses."""

import secrets
from collections.abc import Sequence
from dataclasses import astuple

from talaria.core.classes import valueclass
from talaria.core.clock import DAY
from talaria.core.ports import Database, Transaction
from talaria.core.store.sql import slots
from talaria.core.types import Role, Scope, person_audience

KEEP_THREADS = 400 * DAY  # so that a yearly job still finds its thread
KEEP_IGNORED = 50
SECRET_CHARS = 24


@valueclass
class MailRecord:
    key: str
    correspondent: str
    thread: str
    message_id: str
    reply_context: str
    incoming: bool
    at: float


@valueclass
class IgnoredMail:
    sender: str
    reason: str
    at: float


class EmailStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def record(self, mail: MailRecord) -> None:
        async with self._db.transaction() as tx:
            tx.run(
                "INSERT INTO email_messages VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                mail.key,
                mail.correspondent,
                mail.thread,
                mail.message_id,
                mail.reply_context,
                int(mail.incoming),
                mail.at,
            )
            tx.run(
                "DELETE FROM email_messages WHERE correspondent = ? AND at < ?",
                mail.correspondent,
                mail.at - KEEP_THREADS,
            )

    async def threads_of(self, address: str, message_ids: Sequence[str]) -> dict[str, str]:
        """The thread of each of these mails that was exchanged with this address."""
        if not message_ids:
            return {}
        rows = await self._db.all(
            "SELECT message_id, thread FROM email_messages WHERE correspondent = ? "
            f"AND message_id IN ({slots(message_ids)})",
            address,
            *message_ids,
        )
        return {row["message_id"]: row["thread"] for row in rows}

    async def reply_context(self, address: str, thread: str) -> str:
        """That of the thread's newest incoming mail."""
        context = await self._db.value(
            "SELECT reply_context FROM email_messages "
            "WHERE correspondent = ? AND thread = ? AND incoming = 1 ORDER BY at DESC LIMIT 1",
            address,
            thread,
        )
        return context or ""

    async def day_before(self, mail: MailRecord) -> list[tuple[str, float]]:
        """The thread and time of the others that came from its correspondent within a day."""
        rows = await self._db.all(
            "SELECT thread, at FROM email_messages "
            "WHERE correspondent = ? AND incoming = 1 AND at > ? AND at <= ? AND key <> ?",
            *(mail.correspondent, mail.at - DAY, mail.at, mail.key),
        )
        return [(row["thread"], row["at"]) for row in rows]

    async def ignore(self, key: str, mail: IgnoredMail) -> None:
        async with self._db.transaction() as tx:
            tx.run(
                "INSERT INTO email_ignored VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                key,
                *astuple(mail),
            )
            tx.run(
                "DELETE FROM email_ignored WHERE key NOT IN "
                "(SELECT key FROM email_ignored ORDER BY at DESC LIMIT ?)",
                KEEP_IGNORED,
            )

    async def ignored(self, scope: Scope) -> list[IgnoredMail]:
        """Newest first. Only an owner sees it, and only in private."""
        if scope.room or scope.person.role is not Role.OWNER:
            return []
        rows = await self._db.all("SELECT sender, reason, at FROM email_ignored ORDER BY at DESC")
        return [IgnoredMail(**row) for row in rows]

    async def secret(self, scope: Scope) -> str:
        async with self._db.transaction() as tx:
            tx.run(
                "INSERT INTO email_secrets VALUES (?, ?) ON CONFLICT DO NOTHING",
                scope.person.id,
                secrets.token_hex(SECRET_CHARS // 2),
            )
            query = "SELECT secret FROM email_secrets WHERE person_id = ?"
            return str(await tx.value(query, scope.person.id))

    async def drop_secret(self, scope: Scope) -> None:
        async with self._db.transaction() as tx:
            tx.run("DELETE FROM email_secrets WHERE person_id = ?", scope.person.id)

    async def holder_of(self, secret: str) -> str | None:
        query = "SELECT person_id FROM email_secrets WHERE secret = ?"
        person_id: str | None = await self._db.value(query, secret)
        return person_id


async def move_secret(tx: Transaction, old: str, new: str) -> None:
    """When two people are linked, an address that only one of them had goes on working."""
    if old == new:
        return
    old_id, new_id = (audience.removeprefix(person_audience("")) for audience in (old, new))
    tx.run(
        "UPDATE email_secrets SET person_id = ? WHERE person_id = ? "
        "AND NOT EXISTS (SELECT 1 FROM email_secrets WHERE person_id = ?)",
        *(new_id, old_id, new_id),
    )
    tx.run("DELETE FROM email_secrets WHERE person_id = ?", old_id)


async def forget_person(tx: Transaction, person_id: str) -> None:
    theirs = "IN (SELECT id FROM identities WHERE person_id = ?)"
    tx.run("DELETE FROM email_secrets WHERE person_id = ?", person_id)
    tx.run(f"DELETE FROM email_ignored WHERE 'email:' || sender {theirs}", person_id)
    tx.run(
        f"DELETE FROM email_messages WHERE correspondent = ? OR 'email:' || correspondent {theirs}",
        person_audience(person_id),
        person_id,
    )
