"""Which history a scope may read, as conditions in SQL."""

from talaria.core.types import Role, Scope

_OPEN_ROOMS = """SELECT r.audience FROM rooms r JOIN identities i ON i.workspace = r.workspace
    WHERE r.open = 1 AND r.workspace <> '' AND i.person_id = ?"""


def readable(scope: Scope, table: str, speaker: str = "") -> tuple[str, list[object]]:
    """For any table with a `profile` and an `audience`.

    Given the column that names a row's speaker, a private chat also reads their own words in rooms.
    """
    ways: list[tuple[str, object]] = [(f"{table}.audience = ?", scope.audience)]
    if scope.room is None:
        if speaker:
            own_words = f"({speaker} = ? AND substr({table}.audience, 1, 5) = 'room:')"
            ways.append((own_words, scope.person.id))
        if scope.person.role.covers(Role.MEMBER):
            ways.append((f"{table}.audience IN ({_OPEN_ROOMS})", scope.person.id))
    either = " OR ".join(condition for condition, _ in ways)
    return f"({table}.profile = ? AND ({either}))", [scope.profile, *(param for _, param in ways)]


def readable_sessions(scope: Scope) -> tuple[str, list[object]]:
    """For `sessions s`: those that may be read whole."""
    condition, params = readable(scope, "s")
    return f"({condition} AND s.private = 0)", params


def readable_messages(scope: Scope) -> tuple[str, list[object]]:
    """For `messages m JOIN sessions s`."""
    condition, params = readable(scope, "s", "m.person_id")
    return f"({condition} AND s.private = 0 AND m.state <> 'undone')", params
