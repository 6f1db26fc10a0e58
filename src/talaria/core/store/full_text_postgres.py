"""`FullText` on PostgreSQL, whose indexes follow the rows of `recall_texts` by themselves."""

import re
from collections.abc import Sequence

from talaria.core.ports import Reader, Transaction
from talaria.core.store.full_text import MATCH_LIMIT, FullText

_MATCHES = "t.words @@ ?::tsquery"


class Gin(FullText):
    async def holding(self, db: Reader, shelves: Sequence[int], term: str) -> list[int]:
        return await _keys(db, shelves, _MATCHES, _quoted(term))

    async def resembling(
        self, db: Reader, shelves: Sequence[int], term: str, prefix: str
    ) -> list[int]:
        return await _keys(db, shelves, _MATCHES, f"{_quoted(prefix)}:* & !{_quoted(term)}")

    async def containing(self, db: Reader, shelves: Sequence[int], text: str) -> list[int]:
        literal = re.sub(r"[\\%_]", r"\\\g<0>", text)
        return await _keys(db, shelves, "t.text LIKE ?", f"%{literal}%")

    def add(self, tx: Transaction, key: int) -> None:
        return

    def remove(self, tx: Transaction, key: int) -> None:
        return

    async def purge(self, tx: Transaction, *, begin: bool) -> bool:
        """The server's vacuum does it."""
        return False

    def clear(self, tx: Transaction) -> None:
        return


def _quoted(term: str) -> str:
    return "'" + re.sub(r"[\\']", r"\\\g<0>", term) + "'"


async def _keys(db: Reader, shelves: Sequence[int], condition: str, wanted: str) -> list[int]:
    keys: list[int] = await db.value(
        "SELECT ARRAY(SELECT e.key FROM recall_texts t JOIN recall_entries e USING (key)"
        f" WHERE {condition} AND e.shelf = ANY(?::bigint[]) ORDER BY e.key DESC LIMIT ?)",
        wanted,
        list(shelves),
        MATCH_LIMIT,
    )
    return keys
