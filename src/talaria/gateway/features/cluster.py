"""What the nodes of a cluster tell each other: who is there, and what each has sent."""

import json
import os
import socket
from dataclasses import asdict, dataclass

from talaria.adapters.chat.pacing import Paced
from talaria.core.markup import literal
from talaria.core.store import marks
from talaria.core.types import LOCAL_PLATFORMS, Role, Scope
from talaria.gateway.app import App

LOOK_SECONDS = 0.5  # at this node's own state, in memory
REPORT_SECONDS = 10  # when nothing has changed
LISTED_SECONDS = 2.5 * REPORT_SECONDS


@dataclass(frozen=True, slots=True)
class Report:
    duty: str
    platforms: dict[str, str]
    at: float


def install(app: App) -> None:
    if app.db.dialect != "postgres":
        return

    async def share_pace() -> None:
        for adapter in app.platforms:
            if isinstance(adapter, Paced):
                adapter.pacer.share(app.peers, adapter.platform)

    roster = Roster(app, f"{socket.gethostname()}/{os.getpid()}")
    app.services |= {"pace": share_pace, "roster": roster.report}
    app.hooks.status_lines.append(roster.line)


@dataclass
class Roster:
    """Any node may be the one that answers `/status`, so each keeps its own state in a row."""

    app: App
    name: str

    async def report(self) -> None:
        app, last = self.app, Report("", {}, 0)
        try:
            while True:
                report = Report(app.node.duty, self._platforms(), app.clock.now())
                if report.platforms != last.platforms or report.at - last.at > REPORT_SECONDS:
                    await self._save(last := report)
                await app.clock.sleep(LOOK_SECONDS)
        finally:
            gone = json.dumps(asdict(Report(app.node.duty, {}, 0)))
            marks.put_soon(app.db, f"node:{self.name}", gone, app.clock.now())

    async def line(self, scope: Scope) -> str:
        if scope.person.role is not Role.OWNER:
            return ""
        nodes = [
            literal(
                f"{name} ({', '.join([report.duty, *map(' '.join, report.platforms.items())])})"
            )
            for name, report in sorted((await self._reports()).items())
            if not self._is_old(report)
        ]
        return f"Nodes: {'; '.join(nodes) or 'none'}"

    async def _save(self, report: Report) -> None:
        gone = [name for name, other in (await self._reports()).items() if self._is_old(other)]
        async with self.app.db.transaction() as tx:
            for name in gone:
                marks.remove(tx, f"node:{name}")
            marks.put(tx, f"node:{self.name}", json.dumps(asdict(report)), report.at)

    async def _reports(self) -> dict[str, Report]:
        stored = await marks.under(self.app.db, "node")
        return {name: Report(**json.loads(text)) for name, text in stored.items()}

    def _is_old(self, report: Report) -> bool:
        return self.app.clock.now() - report.at > LISTED_SECONDS

    def _platforms(self) -> dict[str, str]:
        return {
            name.title(): f"{health.state}: {health.reason}" if health.reason else health.state
            for name, health in self.app.platforms.health.items()
            if name not in LOCAL_PLATFORMS
        }
