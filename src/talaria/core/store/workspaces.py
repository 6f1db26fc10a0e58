"""What is still to be done to workspaces on disk."""

from talaria.core.classes import valueclass
from talaria.core.ports import Reader, Transaction


@valueclass
class Chore:
    audience: str
    session_id: str | None = None
    moves_to: str | None = None
    id: int = 0


def add_chore(tx: Transaction, chore: Chore) -> None:
    tx.run(
        "INSERT INTO workspace_chores (audience, session_id, moves_to) VALUES (?, ?, ?)",
        chore.audience,
        chore.session_id,
        chore.moves_to,
    )


async def open_chores(db: Reader) -> list[Chore]:
    return [Chore(**row) for row in await db.all("SELECT * FROM workspace_chores ORDER BY id")]


def finish_chore(tx: Transaction, chore: Chore) -> None:
    tx.run("DELETE FROM workspace_chores WHERE id = ?", chore.id)
