"""On whose behalf a review acts."""

from collections.abc import Sequence
from dataclasses import replace

from talaria.core.parts import Message
from talaria.core.people.directory import People
from talaria.core.ports import Reader
from talaria.core.store import conversations, messages, reviews
from talaria.core.turn import Session, Turn
from talaria.core.types import Role, Scope


async def reviewing(
    db: Reader, people: People, session: Session, stretch: Sequence[Message], asker: str = ""
) -> Turn | None:
    """A turn with the session's live messages; None if none of the speakers may teach.

    It has an owner's reach only if all who spoke are owners, since any of them can sway the model.
    """
    conversation = await conversations.get(db, session.conversation)
    if conversation is None or session.private:
        return None
    where = replace(conversation, session=session)
    speakers = dict.fromkeys(filter(None, [asker, *await reviews.askers(db, stretch)]))
    scopes = [await people.scope(db, speaker, where) for speaker in speakers]
    teachers = [scope for scope in scopes if scope and scope.person.role.covers(Role.MEMBER)]
    if not teachers:
        return None
    scope = teachers[0]
    if not all(map(_is_owner, scopes)):
        scope = replace(scope, person=replace(scope.person, role=Role.MEMBER))
    return Turn(scope, session, where.place, messages=await messages.live(db, session.id))


def _is_owner(scope: Scope | None) -> bool:
    return scope is not None and scope.person.role is Role.OWNER
