"""What the nodes of a cluster tell each other: who is there, and what each has sent."""

import json
import os
import socket
from dataclasses import asdict, field

from talaria.adapters.chat.pacing import Paced
from talaria.core.classes import serviceclass, valueclass
from talaria.core.ids import new_id
from talaria.core.markup import literal
from talaria.core.store import marks
from talaria.core.types import LOCAL_PLATFORMS, Role, Scope
from talaria.gateway.app import App

LOOK_SECONDS = 0.5  # at this node's own state, in memory
REPORT_SECONDS = 10  # when nothing has changed
LISTED_SECONDS = 2.5 * REPORT_SECONDS


@valueclass
class Report:
    text: str = ""
    at: float = 0


def install(app: App) -> None:
    if app.db.dialect != "postgres":
        return

    async def share_pace() -> None:
        for adapter in app.platforms:
            if isinstance(adapter, Paced):
                adapter.pacer.share(app.peers, adapter.platform)

    roster = Roster(app)
    app.services |= {"pace": share_pace, "roster": roster.report}
    app.hooks.status_lines.append(roster.line)


@serviceclass
class Roster:
    """Any node may be the one that answers `/status`, so each keeps its own state in a row."""

    app: App
    _mark: str = field(default_factory=lambda: f"node:{new_id()}")

    async def report(self) -> None:
        app, last = self.app, Report()
        try:
            while True:
                report = Report(self._state(), app.clock.now())
                if report.text != last.text or report.at - last.at > REPORT_SECONDS:
                    await self._save(last := report)
                await app.clock.sleep(LOOK_SECONDS)
        finally:
            marks.put_soon(app.db, self._mark, json.dumps(asdict(Report())), app.clock.now())

    async def line(self, scope: Scope) -> str:
        if scope.person.role is not Role.OWNER:
            return ""
        nodes = sorted(r.text for r in (await self._reports()).values() if not self._is_old(r))
        return f"Nodes: {literal('; '.join(nodes)) or 'none'}"

    async def _save(self, report: Report) -> None:
        gone = [name for name, other in (await self._reports()).items() if self._is_old(other)]
        async with self.app.db.transaction() as tx:
            for name in gone:
                marks.remove(tx, f"node:{name}")
            marks.put(tx, self._mark, json.dumps(asdict(report)), report.at)

    async def _reports(self) -> dict[str, Report]:
        stored = await marks.under(self.app.db, "node")
        return {name: Report(**json.loads(text)) for name, text in stored.items()}

    def _is_old(self, report: Report) -> bool:
        return self.app.clock.now() - report.at > LISTED_SECONDS

    def _state(self) -> str:
        platforms = (
            f"{name.title()} {health.state}{f': {health.reason}' if health.reason else ''}"
            for name, health in self.app.platforms.health.items()
            if name not in LOCAL_PLATFORMS
        )
        details = ", ".join([self.app.node.duty, *platforms])
        return f"{socket.gethostname()}/{os.getpid()} ({details})"
