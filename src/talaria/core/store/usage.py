"""What model calls have cost."""

from talaria.core.classes import valueclass
from talaria.core.parts import Usage
from talaria.core.ports import Database, Reader, Row
from talaria.core.turn import Turn
from talaria.core.types import Scope


@valueclass
class Payer:
    """Whose budget a call counts against, and what it was for."""

    profile: str
    purpose: str
    person_id: str | None = None
    session_id: str | None = None
    turn_id: int | None = None

    @classmethod
    def of(cls, turn: Turn, purpose: str = "") -> "Payer":
        scope = turn.scope
        return cls(scope.profile, purpose or turn.origin, scope.person.id, turn.session.id, turn.id)


@valueclass
class Total:
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None


_SUMS = (
    "count(*) AS calls, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,"
    " sum(cached_tokens) AS cached_tokens, sum(cost) AS cost"
)
_KIND = "CASE WHEN purpose IN ('chat', 'subagent') THEN 'chat' ELSE 'background' END"


def record(db: Database, payer: Payer, model: str, usage: Usage, now: float) -> None:
    db.run_soon(
        "INSERT INTO usage (at, profile, person_id, session_id, turn_id, purpose, model,"
        " input_tokens, output_tokens, cached_tokens, cost)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        now,
        payer.profile,
        payer.person_id,
        payer.session_id,
        payer.turn_id,
        payer.purpose,
        model,
        usage.input_tokens,
        usage.output_tokens,
        usage.cached_tokens,
        usage.cost,
    )


async def tokens_since(reader: Reader, payer: Payer, since: float) -> tuple[int, int]:
    """The profile's, and the person's share of them."""
    rows = await reader.all(
        "SELECT sum(input_tokens + output_tokens) AS everyone,"
        " sum(CASE WHEN person_id = ? THEN input_tokens + output_tokens END) AS own"
        " FROM usage WHERE profile = ? AND at >= ?",
        payer.person_id or "",
        payer.profile,
        since,
    )
    return int(rows[0]["everyone"] or 0), int(rows[0]["own"] or 0)


async def totals(reader: Reader, scope: Scope, since: float, *, everyone: bool) -> dict[str, Total]:
    """Under `chat` and `background`."""
    whose = () if everyone else (scope.person.id,)
    rows = await reader.all(
        f"SELECT {_KIND} AS kind, {_SUMS} FROM usage WHERE profile = ? AND at >= ?"
        f" {'AND person_id = ?' if whose else ''} GROUP BY 1 ORDER BY 1 DESC",
        scope.profile,
        since,
        *whose,
    )
    return {row["kind"]: _total(row) for row in rows}


async def by_day(reader: Reader, profile: str, since: float) -> dict[tuple[int, str], Total]:
    """By the number of whole days after `since`, and `chat` or `background`."""
    whole = "CAST(at - ? AS BIGINT) / 86400"
    rows = await reader.all(
        f"SELECT {whole} AS day, {_KIND} AS kind, {_SUMS} FROM usage"
        " WHERE profile = ? AND at >= ? GROUP BY 1, 2 ORDER BY 1, 2",
        since,
        profile,
        since,
    )
    return {(row["day"], row["kind"]): _total(row) for row in rows}


def _total(row: Row) -> Total:
    return Total(
        calls=row["calls"],
        input_tokens=int(row["input_tokens"]),
        output_tokens=int(row["output_tokens"]),
        cached_tokens=int(row["cached_tokens"]),
        cost=row["cost"],
    )
