"""Passing news between the processes of a cluster. Whatever must not be lost is a row instead."""

from collections.abc import Callable


class Peers:
    """The other nodes. This is the case of a single process, which has none."""

    def tell(self, topic: str, text: str) -> None:
        """Reach every other node, in order, unless the database or that node is away."""

    def on(self, topic: str, hear: Callable[[str], None]) -> None:
        """Hear what other nodes tell, never what this one does."""

    async def run(self) -> None:
        """Carry the news until cancelled."""
