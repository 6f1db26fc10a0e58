"""Every entry's vector, in memory for as long as the encoder is loaded. Search is exhaustive."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from talaria.core.knowledge.recall.ranking import Likeness
from talaria.core.ports import Row

BLOCK = 1024  # rows; as floats they still fit the processor's cache


@dataclass(frozen=True, slots=True)
class _Block:
    keys: NDArray[np.int64]
    shelves: NDArray[np.int64]
    vectors: NDArray[np.int8]
    lengths: NDArray[np.float32]


class Vectors:
    """Rows are only added. An edited message's later row wins; an erased one has no entry."""

    def __init__(self, background: Sequence[bytes]) -> None:
        self.last_id = 0
        self._background = _block([{"key": 0, "shelf": 0, "vector": v} for v in background])
        self._blocks: list[_Block] = []
        self._tail: list[Row] = []

    def add(self, rows: Sequence[Row]) -> None:
        self.last_id = rows[-1]["id"]
        rows = [*self._tail, *rows]
        whole = len(rows) // BLOCK * BLOCK
        self._blocks += [_block(rows[start : start + BLOCK]) for start in range(0, whole, BLOCK)]
        self._tail = rows[whole:]

    def likeness(self, query: bytes, shelves: Sequence[int], count: int) -> Likeness | None:
        blocks = [*self._blocks, _block(self._tail)] if self._tail else self._blocks
        if not blocks:
            return None
        direction = np.frombuffer(query, np.int8).astype(np.float32)
        readable = np.isin(np.concatenate([block.shelves for block in blocks]), shelves)
        keys = np.concatenate([block.keys for block in blocks])[readable]
        if not len(keys):
            return None
        scores = np.concatenate([_scores(block, direction) for block in blocks])[readable]
        # Unrelated sentences give "usual" a meaning in a history of three messages too.
        usual = np.concatenate([scores, _scores(self._background, direction)])
        scores = (scores - usual.mean()) / max(float(usual.std()), 1e-9)
        nearest = np.argpartition(-scores, min(count, len(keys) - 1))[:count]
        order = np.argsort(keys, kind="stable")
        return Likeness(keys[nearest].tolist(), _Table(keys[order], scores[order]).of)


@dataclass(frozen=True, slots=True)
class _Table:
    keys: NDArray[np.int64]  # sorted
    scores: NDArray[np.float32]

    def of(self, keys: Sequence[int], offsets: range) -> Sequence[Sequence[float]]:
        wanted = np.array(keys, np.int64)[:, None] + np.array(offsets)
        places = np.searchsorted(self.keys, wanted, side="right") - 1
        windows: list[list[float]] = (self.scores[places] * (self.keys[places] == wanted)).tolist()
        return windows


def _block(rows: Sequence[Row]) -> _Block:
    vectors = np.frombuffer(b"".join(row["vector"] for row in rows), np.int8).reshape(len(rows), -1)
    return _Block(
        np.array([row["key"] for row in rows], np.int64),
        np.array([row["shelf"] for row in rows], np.int64),
        vectors,
        np.maximum(np.linalg.norm(vectors.astype(np.float32), axis=1), 1),
    )


def _scores(block: _Block, direction: NDArray[np.float32]) -> NDArray[np.float32]:
    products: NDArray[np.float32] = np.einsum("ij,j", block.vectors.astype(np.float32), direction)
    return products / block.lengths
