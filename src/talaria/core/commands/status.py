"""Commands that show how the gateway is doing."""

import re
from dataclasses import asdict

from talaria.core.classes import serviceclass
from talaria.core.clock import DAY
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.conversation.models import Models
from talaria.core.conversation.outbox import Outbox
from talaria.core.errors import WrongUsage
from talaria.core.hooks import Hooks
from talaria.core.markup import counted, literal
from talaria.core.ports import Database
from talaria.core.store import conversations, inbox, outbox, turns, usage
from talaria.core.store.usage import Total
from talaria.core.types import LOCAL_PLATFORMS, Button, Json, Role


@serviceclass
class StatusCommands:
    db: Database
    models: Models
    outbox: Outbox
    hooks: Hooks

    def all(self) -> list[Command]:
        owner = Role.OWNER
        return [
            Command("status", "Show how I am doing", self.status, read_only=True),
            Command("usage", "Show tokens and cost", self.usage, read_only=True),
            Command("outbox", "List what was not delivered", self.undelivered, "", owner, True),
            Command("outbox retry", "Send it again", self.retry, "ID|all", owner),
        ]

    async def status(self, call: Call) -> Reply:
        scope, platforms = call.scope, self.outbox.platforms
        conversation = await conversations.get(self.db, call.place.key)
        model = self.outbox.mask(self.models.chain(scope.profile)[0].status())
        here = "working" if conversation and conversation.running_turn else "idle"
        lines = [f"Profile: {literal(scope.profile)}", f"Model: {literal(model)}"]
        if call.in_a_chat:
            lines.append(f"This conversation: {here}{', private' if call.session.private else ''}")
        data: Json = {"profile": scope.profile, "model": model}
        if scope.person.role is Role.OWNER:
            health = {n: h for n, h in platforms.health.items() if n not in LOCAL_PLATFORMS}
            lines += [
                f"{name.title()}: {h.state}{f' ({literal(h.reason)})' if h.reason else ''}"
                for name, h in health.items()
            ]
            queues = await self._queues()
            lines.append(
                "Queues: " + ", ".join(f"{count} {name}" for name, count in queues.items())
            )
            data |= {"platforms": {n: asdict(h) for n, h in health.items()}, "queues": queues}
        notes = [line for hook in self.hooks.status_lines if (line := await hook(scope))]
        text = "\n".join(f"- {line}" for line in [*lines, *notes])
        return Reply(text, data=data | {"notes": notes})

    async def _queues(self) -> dict[str, int]:
        sending = await outbox.counts(self.db)
        return {
            "running": await turns.count_running(self.db),
            "unanswered": await inbox.count_unanswered(self.db),
            "unsent": sending.get("queued", 0) + sending.get("sending", 0),
            "undelivered": sending.get("failed", 0),
        }

    async def usage(self, call: Call) -> Reply:
        scope = call.scope
        everyone = scope.person.role is Role.OWNER
        midnight = self.models.budget.midnight(scope.profile)
        month_ago = midnight - 29 * DAY
        lines = []
        data: Json = {}
        for period, since in (("Today", midnight), ("30 days", month_ago)):
            totals = await usage.totals(self.db, scope, since, everyone=everyone)
            lines += [f"- {period}, {kind}: {_spent(total)}" for kind, total in totals.items()]
            data[period.lower()] = {kind: asdict(total) for kind, total in totals.items()}
        heading = "Usage of the whole profile:" if everyone else "Your usage:"
        lines = [heading, "", *lines] if lines else ["No model has been called yet."]
        limits = self.models.config(scope.profile).budget
        if limit := limits.daily_tokens if everyone else limits.daily_tokens_per_person:
            lines.append(f"- Budget: {limit:,} tokens a day")
        if everyone:
            days = await usage.by_day(self.db, scope.profile, month_ago)
            data["days"] = [
                {"day": month_ago + day * DAY, "kind": kind, **asdict(total)}
                for (day, kind), total in days.items()
            ]
        return Reply("\n".join(lines), data=data)

    async def undelivered(self, call: Call) -> Reply:
        rows = await outbox.undelivered(self.db)
        if not rows:
            return Reply("Everything has been delivered.", data=[])
        lines = [
            f"- `{row.id}` to {literal(f'{row.platform}:{row.chat}')},"
            f" {'given up' if row.state == 'failed' else 'still trying'}: {literal(row.error)}"
            for row in rows
        ]
        buttons = ((Button("Retry all", "/outbox retry all"),),)
        return Reply("\n".join(lines), buttons, data=[asdict(row) for row in rows], personal=True)

    async def retry(self, call: Call) -> Reply:
        if not re.fullmatch("all|[1-9][0-9]{0,17}", call.text):  # an id fits 64 bits
            raise WrongUsage("Use `/outbox retry ID` or `/outbox retry all`.")
        async with self.db.transaction() as tx:
            number = await self.outbox.retry(tx, None if call.text == "all" else int(call.text))
        return Reply(f"Trying {counted(number, 'message')} again.")


def _spent(total: Total) -> str:
    cached = total.cached_tokens / total.input_tokens if total.input_tokens else 0
    cost = "" if total.cost is None else f", ${total.cost:,.4f}"
    return (
        f"{counted(total.calls, 'call')}, {total.input_tokens:,} tokens in ({cached:.0%} cached),"
        f" {total.output_tokens:,} out{cost}"
    )
