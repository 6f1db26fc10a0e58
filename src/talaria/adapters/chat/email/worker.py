"""A thread for calls that block on a server."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """Runs calls in order. The process can end without waiting for it, unlike for an executor."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        Thread(target=self._work, name=name, daemon=True).start()

    def submit(self, function: Callable[[], T]) -> Future[T]:
        outcome: Future[T] = Future()
        self._calls.put((function, outcome))
        return outcome

    def finish(self) -> None:
        """End the thread once the calls so far are done."""
        self._calls.put(None)

    def _work(self) -> None:
        while call := self._calls.get():
            function, outcome = call
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except Exception as error:  # noqa: BLE001 - the caller gets it
                    outcome.set_exception(error)
