"""The ledger's rows, and the messages that are their evidence."""

import json
from collections.abc import Collection, Container, Sequence
from dataclasses import asdict, replace

from talaria.core.knowledge.lessons import Content, Kind, Package
from talaria.core.learning.proposal import Change, Proposal, Quote, State
from talaria.core.ports import Reader, Row, Transaction
from talaria.core.store import lessons
from talaria.core.store.scoping import readable_messages
from talaria.core.store.sql import slots
from talaria.core.types import SHARED, Json, Place, Role, Scope

_PLAIN = (
    *("id", "profile", "audience", "kind", "origin", "author_id", "author", "reason", "taught_in"),
    *("session_id", "version_scope", "undoes", "shares", "route", "state", "remark", "draft"),
    *("created_at", "decided_by", "decider_id", "decided_at"),
)
_LISTS = ("evidence", "doubts", "signs")
_COLUMNS = (*_PLAIN, *_LISTS, "changes", "quotes")
_SAVE = (
    f"INSERT INTO proposals ({', '.join(_COLUMNS)}) VALUES ({slots(_COLUMNS)})"
    f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in _COLUMNS[1:])}"
)
# An owner sees all of shared knowledge's past, in private or in the room that it came from.
# Anybody else sees only how the lessons that they can read now came to be.
_VISIBLE = f"""p.profile = ? AND (p.audience = ? OR p.audience = '{SHARED}' AND (
    p.state = 'applied' AND p.undoes = '' OR ? = 1 AND (? = 1 OR p.taught_in = ?)))"""
_NEWEST_FIRST = """ORDER BY coalesce(p.decided_at, p.created_at) DESC,
    (SELECT coalesce(max(id), 0) FROM revisions WHERE proposal_id = p.id) DESC"""


def save(tx: Transaction, proposal: Proposal) -> None:
    tx.run(
        _SAVE,
        *(getattr(proposal, column) for column in _PLAIN),
        *(json.dumps(getattr(proposal, column)) for column in _LISTS),
        _dumped(proposal.changes),
        _dumped(proposal.quotes),
    )
    afters = (change.after for change in proposal.changes)
    for digest in {
        d for after in afters if isinstance(after, Package) for d in after.files.values()
    }:
        tx.run("INSERT INTO blob_uses VALUES (?, ?) ON CONFLICT DO NOTHING", proposal.id, digest)
        if (data := proposal.blobs.get(digest)) is not None:
            tx.run("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", digest, data)


def add_revision(tx: Transaction, lesson_id: str, proposal_id: str) -> None:
    tx.run("INSERT INTO revisions (lesson_id, proposal_id) VALUES (?, ?)", lesson_id, proposal_id)


def set_state(tx: Transaction, id_: str, state: State) -> None:
    tx.run("UPDATE proposals SET state = ? WHERE id = ?", state, id_)


def withdraw_share(tx: Transaction, profile: str, lesson_id: str) -> None:
    """Take back the offer of a lesson, if it is still with the owners."""
    tx.run(
        "UPDATE proposals SET state = 'superseded'"
        " WHERE profile = ? AND audience = ? AND state = 'pending' AND shares = ?",
        profile,
        SHARED,
        lesson_id,
    )


def mark_shown(tx: Transaction, proposal: Proposal) -> None:
    tx.run("UPDATE proposals SET draft_shown = ? WHERE id = ?", proposal.draft, proposal.id)


async def draft_shown(db: Reader, proposal: Proposal) -> int:
    """The last draft whose diff was asked for, or 0."""
    return int(await db.value("SELECT draft_shown FROM proposals WHERE id = ?", proposal.id))


async def get(db: Reader, scope: Scope, id_: str) -> Proposal | None:
    return next(iter(await _seen(db, scope, "p.id = ?", id_)), None)


async def by_id(db: Reader, profile: str, id_: str) -> Proposal | None:
    """Whole, for the ledger to act on. It is not for showing."""
    return next(iter(await _select(db, "p.profile = ? AND p.id = ?", profile, id_)), None)


async def exists(db: Reader, id_: str) -> bool:
    """In any profile."""
    return await db.one("SELECT 1 FROM proposals WHERE id = ?", id_) is not None


async def retirement_of(db: Reader, share: Proposal) -> Proposal | None:
    """What removed the private lesson when the share landed, if that still stands."""
    where = "p.profile = ? AND p.shares = ? AND p.created_at = ? AND p.audience <> ?"
    found = await _select(
        db,
        f"{where} AND p.undoes = '' AND p.state = 'applied'",
        *(share.profile, share.shares, share.created_at, SHARED),
    )
    return next(iter(found), None)


async def waiting(db: Reader, scope: Scope) -> list[Proposal]:
    return await _seen(db, scope, "p.state IN ('pending', 'held') ORDER BY p.created_at, p.id")


async def decided(db: Reader, scope: Scope, kind: Kind, limit: int) -> list[Proposal]:
    closed = "p.kind = ? AND p.state IN ('applied', 'undone', 'refused', 'rejected', 'conflict')"
    return await _seen(db, scope, f"{closed} {_NEWEST_FIRST} LIMIT ?", kind, limit)


async def revisions(db: Reader, scope: Scope, lesson_id: str) -> list[Proposal]:
    """Every proposal that changed the lesson, the newest first, each with that change alone."""
    found = await _seen(
        db,
        scope,
        "p.id IN (SELECT proposal_id FROM revisions WHERE lesson_id = ?)"
        " ORDER BY (SELECT max(id) FROM revisions WHERE proposal_id = p.id) DESC",
        lesson_id,
    )
    return _narrowed(found, {lesson_id})


async def drafts(db: Reader, scope: Scope, session_id: str) -> list[Proposal]:
    """The skill changes that this conversation proposed, and that still wait."""
    return await _select(
        db,
        "p.session_id = ? AND p.state IN ('pending', 'held') AND p.kind = 'skill'"
        " AND p.profile = ? AND p.taught_in = ? AND p.shares = '' ORDER BY p.created_at",
        session_id,
        scope.profile,
        scope.audience,
    )


async def open_in(db: Reader, profile: str, audience: str) -> list[Proposal]:
    """For the gate and for reminders, which speak only to that audience's approvers."""
    where = "p.profile = ? AND p.audience = ? AND p.state IN ('pending', 'held')"
    return await _select(db, f"{where} ORDER BY p.created_at, p.id", profile, audience)


async def others_pending(db: Reader, proposal: Proposal) -> int:
    """How many wait for a person in its audience, besides itself."""
    sql = "SELECT count(*) FROM proposals WHERE profile = ? AND audience = ? AND state = 'pending'"
    where = proposal.profile, proposal.audience
    return int(await db.value(f"{sql} AND id <> ?", *where, proposal.id))


async def unwanted_in(
    db: Reader, profile: str, audience: str, kind: Kind, limit: int
) -> list[Proposal]:
    """What people rejected or undid, and their own changes, some of which forgot something.

    What was installed is left out: no model wrote it, and it may be many megabytes.
    """
    return await _select(
        db,
        "p.profile = ? AND p.audience = ? AND p.kind = ? AND p.origin <> 'installer'"
        " AND (p.state IN ('rejected', 'undone')"
        " OR p.state = 'applied' AND p.origin = 'human' AND p.undoes = '' AND p.shares = ''"
        """ AND p.changes LIKE '%"after": null%') ORDER BY p.decided_at DESC LIMIT ?""",
        profile,
        audience,
        kind,
        limit,
    )


async def shelf_of(db: Reader, id_: str) -> tuple[str, str] | None:
    """The profile and the audience of a proposal or a lesson."""
    row = await db.one(
        "SELECT profile, audience FROM proposals WHERE id = ?"
        " UNION ALL SELECT profile, audience FROM lessons WHERE id = ?",
        id_,
        id_,
    )
    return (row["profile"], row["audience"]) if row else None


async def quotes(db: Reader, scope: Scope, ids: Sequence[int]) -> list[Quote]:
    """Those of the messages that the scope may read."""
    if not ids:
        return []
    readable, params = readable_messages(scope)
    rows = await db.all(
        "SELECT m.id, m.author, m.text, m.sent_at FROM messages m"
        f" JOIN sessions s ON s.id = m.session_id WHERE m.id IN ({slots(ids)})"
        f" AND m.text <> '' AND {readable} ORDER BY m.id",
        *ids,
        *params,
    )
    return [Quote(row["id"], row["author"], row["text"], row["sent_at"]) for row in rows]


async def standing_words(db: Reader, ids: Collection[int]) -> dict[int, str]:
    """What those of the messages say that were neither erased nor undone. It is not for showing."""
    if not ids:
        return {}
    sql = f"SELECT id, text FROM messages WHERE id IN ({slots(ids)}) AND state <> 'undone'"
    return {row["id"]: row["text"] for row in await db.all(sql, *ids)}


async def all_quotes(db: Reader) -> dict[str, list[Quote]]:
    """The copies of people's words that the ledger holds, by proposal."""
    rows = await db.all("SELECT id, quotes FROM proposals WHERE quotes <> '[]'")
    return {row["id"]: _quotes(row) for row in rows}


def set_quotes(tx: Transaction, id_: str, kept: Sequence[Quote]) -> None:
    tx.run("UPDATE proposals SET quotes = ? WHERE id = ?", _dumped(kept), id_)


async def role_of(db: Reader, person_id: str | None) -> Role:
    """Somebody who was only overheard counts as a guest."""
    return Role(await db.value("SELECT role FROM people WHERE id = ?", person_id) or Role.GUEST)


async def place_of(db: Reader, room_audience: str, avoid: str) -> Place | None:
    """The room's latest conversation, on any platform but `avoid`."""
    row = await db.one(
        "SELECT platform, chat, thread FROM conversations WHERE audience = ?"
        " AND platform <> ? ORDER BY active_at DESC LIMIT 1",
        room_audience,
        avoid,
    )
    return None if row is None else Place(row["platform"], row["chat"], row["thread"])


async def unreminded(db: Reader, before: float) -> list[tuple[str, str]]:
    """The profiles and audiences in which a proposal has waited since before then."""
    rows = await db.all(
        "SELECT DISTINCT profile, audience FROM proposals"
        " WHERE state = 'pending' AND reminded = 0 AND created_at < ?",
        before,
    )
    return [(row["profile"], row["audience"]) for row in rows]


def mark_reminded(tx: Transaction, profile: str, audience: str) -> None:
    tx.run(
        "UPDATE proposals SET reminded = 1"
        " WHERE profile = ? AND audience = ? AND state = 'pending'",
        profile,
        audience,
    )


def move(tx: Transaction, old: str, new: str) -> None:
    tx.run("UPDATE proposals SET audience = ? WHERE audience = ?", new, old)
    tx.run("UPDATE proposals SET taught_in = ? WHERE taught_in = ?", new, old)
    people = new.removeprefix("person:"), old.removeprefix("person:")
    for column in ("author_id", "decider_id"):
        tx.run(f"UPDATE proposals SET {column} = ? WHERE {column} = ?", *people)


async def erase(tx: Transaction, person_id: str, audience: str, stand_in: str) -> None:
    """What they taught others stays, without their name or their words."""
    tx.run(
        "UPDATE proposals SET decided_by = ?, decider_id = '' WHERE decider_id = ?"
        " OR decider_id = '' AND decided_by = (SELECT name FROM people WHERE id = ?)",
        stand_in,
        person_id,
        person_id,
    )
    tx.run(
        "DELETE FROM proposals WHERE audience = ?"
        " OR author_id = ? AND state NOT IN ('applied', 'undone')",
        audience,
        person_id,
    )
    tx.run(
        "UPDATE proposals SET author = ?, author_id = '', reason = '', quotes = '[]',"
        " evidence = '[]' WHERE author_id = ?",
        stand_in,
        person_id,
    )
    tx.run("DELETE FROM blobs WHERE digest NOT IN (SELECT digest FROM blob_uses)")
    await _erase_quotes(tx, person_id)


async def _erase_quotes(tx: Transaction, person_id: str) -> None:
    """Anyone in a room may have shared their words. Those whose message is gone may be theirs."""
    for id_, held in (await all_quotes(tx)).items():
        quoted = {quote.message_id: quote for quote in held}
        others = await tx.all(
            f"SELECT id FROM messages WHERE id IN ({slots(quoted)})"
            " AND coalesce(person_id, '') <> ? ORDER BY id",
            *quoted,
            person_id,
        )
        set_quotes(tx, id_, [quoted[message["id"]] for message in others])


async def _seen(db: Reader, scope: Scope, where: str, *params: object) -> list[Proposal]:
    owner, private = scope.person.role is Role.OWNER, scope.room is None
    reader = scope.profile, scope.audience, int(owner), int(private), scope.audience
    found = await _select(db, f"{_VISIBLE} AND {where}", *reader, *params)
    partly = [
        each
        for each in found
        if each.audience == SHARED and not (owner and (private or each.taught_in == scope.audience))
    ]
    ids = {change.lesson for each in partly for change in each.changes}
    current = await lessons.by_id(db, scope.profile, ids)
    readable = {id_ for id_, lesson in current.items() if owner or not _quarantined(lesson.content)}
    shown = {each.id: each for each in _narrowed(partly, readable)}
    hidden = {each.id for each in partly} - shown.keys()
    return [shown.get(each.id, each) for each in found if each.id not in hidden]


def _quarantined(content: Content) -> bool:
    return isinstance(content, Package) and content.standing == "quarantined"


def _narrowed(found: Sequence[Proposal], lesson_ids: Container[str]) -> list[Proposal]:
    narrowed = (
        replace(each, changes=tuple(c for c in each.changes if c.lesson in lesson_ids))
        for each in found
    )
    return [each for each in narrowed if each.changes]


async def _select(db: Reader, where: str, *params: object) -> list[Proposal]:
    rows = await db.all(f"SELECT p.* FROM proposals p WHERE {where}", *params)
    return [_proposal(row) for row in rows]


def _proposal(row: Row) -> Proposal:
    fields: Json = {column: row[column] for column in _PLAIN}
    fields |= {column: tuple(json.loads(row[column])) for column in _LISTS}
    return Proposal(
        **fields,
        changes=tuple(map(_change, json.loads(row["changes"]))),
        quotes=tuple(_quotes(row)),
    )


def _quotes(row: Row) -> list[Quote]:
    return [Quote(**quote) for quote in json.loads(row["quotes"])]


def _dumped(values: Sequence[Change | Quote]) -> str:
    return json.dumps([asdict(value) for value in values], ensure_ascii=False)


def _change(fields: Json) -> Change:
    before, after = (
        fields[side] and lessons.content_from(fields[side]) for side in ("before", "after")
    )
    return Change(fields["lesson"], before, after, fields["base"], fields["parent"])
