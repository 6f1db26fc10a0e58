"""`/help`, written from the registry."""

from talaria.core.commands.registry import Call, Command, CommandRegistry, Reply
from talaria.core.errors import Invalid

_WITHOUT_SLASHES = ("slack", "email")  # Slack keeps them from threads, and has its own /status
_GREETING = "Hello! Ask me anything, or tell me something to remember. /help lists the commands."


def help_commands(registry: CommandRegistry) -> list[Command]:
    async def show(call: Call) -> Reply:
        name = call.words[0].lstrip("/!").lower() if call.words else ""
        role = call.scope.person.role
        topics = {"": registry.family(name)} if name else registry.by_topic()
        sign = "!" if call.place.platform in _WITHOUT_SLASHES else "/"
        shown: list[Command] = []
        blocks = []
        for topic, commands in topics.items():
            if allowed := [command for command in commands if role.covers(command.role)]:
                shown += allowed
                lines = (_line(sign, command) for command in allowed)
                blocks += [topic and f"**{topic}**", "\n".join(lines)]
        if not shown:
            raise Invalid(f"There is no command /{name}.")
        if not name:
            blocks.append(f"`{sign}help memory` shows a command's other forms.")
        data = [{"name": c.name, "usage": c.usage, "summary": c.summary} for c in shown]
        return Reply("\n\n".join(filter(None, blocks)), data=data)

    async def start(call: Call) -> Reply:
        return Reply(_GREETING)

    return [
        Command("help", "List the commands", show, "[COMMAND]", read_only=True),
        Command("start", "Say hello", start, read_only=True),
    ]


def _line(sign: str, command: Command) -> str:
    form = f"{command.name} {command.usage}".strip()
    return f"- `{sign}{form}` {command.summary}"
