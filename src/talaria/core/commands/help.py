"""`/help`, written from the registry."""

from talaria.core.commands.registry import Call, Command, CommandRegistry, Reply
from talaria.core.errors import Invalid

_WITHOUT_SLASHES = ("slack", "email")  # Slack keeps them from threads, and has its own /status
_GREETING = "Hello! Ask me anything, or tell me something to remember. /help lists the commands."


def help_commands(registry: CommandRegistry) -> list[Command]:
    async def show(call: Call) -> Reply:
        name = call.text.lstrip("/!").lower()
        commands = registry.family(name) if name else [c for c in registry if " " not in c.name]
        allowed = [c for c in commands if call.scope.person.role.covers(c.role)]
        if not allowed:
            raise Invalid(f"There is no command /{name}.")
        sign = "!" if call.place.platform in _WITHOUT_SLASHES else "/"
        lines = [f"- `{sign}{f'{c.name} {c.usage}'.strip()}` {c.summary}" for c in allowed]
        foot = f"`{sign}help memory` shows a command's other forms."
        data = [{"name": c.name, "usage": c.usage, "summary": c.summary} for c in allowed]
        return Reply("\n".join(lines if name else [*lines, "", foot]), data=data)

    async def start(call: Call) -> Reply:
        return Reply(_GREETING)

    return [
        Command("help", "List the commands", show, "[COMMAND]", read_only=True),
        Command("start", "Say hello", start, read_only=True),
    ]
