"""Sentence vectors scored by pgvector, so that no node has to hold them in memory."""

from collections.abc import Sequence

from talaria.core.ports import Database


async def offered(db: Database) -> bool:
    sql = "SELECT to_regproc('recall_embedding') IS NOT NULL"
    return db.dialect == "postgres" and bool(await db.value(sql))


async def products(
    db: Database, encoder: str, shelves: Sequence[int], others: Sequence[list[float]]
) -> bytes:
    """For each vector on the shelves: its key, and its products, at unit length, with the others.

    They come packed, as a big-endian int64 and float32s. Ranking wants all, so no index would help.
    """
    product = (
        " || float4send((inner_product(embedding, (SELECT ?::real[]::vector))"
        " / greatest(vector_norm(embedding), 1))::real)"
    )
    packed: bytes | None = await db.bulk.value(
        f"SELECT string_agg(int8send(key){product * len(others)}, '') FROM recall_vectors"
        " WHERE shelf = ANY(?::bigint[]) AND (SELECT encoder FROM recall_state) = ?",
        *others,
        list(shelves),
        encoder,
    )
    return packed or b""
