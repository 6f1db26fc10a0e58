"""What a command is, and which ones there are."""

import re
from collections.abc import Awaitable, Callable, Iterator

from talaria.core.classes import valueclass
from talaria.core.parts import Context, Image, Outside
from talaria.core.turn import Session
from talaria.core.types import LOCAL_PLATFORMS, Button, CommandInfo, File, Place, Role, Scope

_COMMAND = re.compile(r"[/!]([A-Za-z0-9](?a:[\w.-]){0,63})(?:\s+(.*))?", re.DOTALL)
NO_CHAT = "commands"  # the thread of commands that come from the command line or the API
TOPICS = {
    "This conversation": "new stop retry undo steer private compress sessions resume search",
    "What I learn": "memory skills learn good bad curator",
    "Jobs and tools": "cron approve deny",
    "You": "whoami timezone sethome link unlink forgetme",
    "The assistant": "status usage model profile people pair outbox help start",
}
"""How help and the platforms' menus are laid out. Any other command comes last."""
_ALIASES = {"reset": "new", "clear": "new"}


@valueclass
class Call:
    scope: Scope
    place: Place
    session: Session
    text: str = ""  # all that follows the command's name

    @property
    def words(self) -> list[str]:
        return self.text.split()

    @property
    def in_a_chat(self) -> bool:
        return self.place.platform not in LOCAL_PLATFORMS or self.place.thread != NO_CHAT


@valueclass
class Ask:
    """Turns the command into a message to the model."""

    text: str
    context: tuple[Context | Outside | Image, ...] = ()
    steer: bool = False  # it joins the turn that is running


@valueclass
class Reply:
    text: str = ""  # Markdown; pass other people's text through `markup.literal`
    buttons: tuple[tuple[Button, ...], ...] = ()
    files: tuple[File, ...] = ()
    data: object = None  # the same, fit for JSON: for `--json` and the API
    personal: bool = False  # in a room it goes to the asker alone
    ask: Ask | None = None
    replaces: str = ""  # the preview of a turn that it stopped


@valueclass
class Command:
    """`run` raises `Invalid` to refuse. A subcommand has a name of two words: `memory add`."""

    name: str
    summary: str
    run: Callable[[Call], Awaitable[Reply]]
    usage: str = ""  # its arguments, such as `ID|all`
    role: Role = Role.GUEST
    read_only: bool = False  # safe to run again after a crash


class CommandRegistry:
    def __init__(self) -> None:
        self._commands: dict[str, Command] = {}
        self.finders: list[Callable[[str, Scope], Awaitable[Command | None]]] = []
        """Look up a command that is not registered, such as a skill's name."""

    def add(self, *commands: Command) -> None:
        self._commands.update((command.name, command) for command in commands)

    def __iter__(self) -> Iterator[Command]:
        return iter(self._commands.values())

    def menu(self) -> list[CommandInfo]:
        commands = (command for topic in self.by_topic().values() for command in topic)
        return [CommandInfo(c.name, c.summary, c.usage) for c in commands]

    def by_topic(self) -> dict[str, list[Command]]:
        """Every command that is not a subcommand."""
        left = {command.name: command for command in self if " " not in command.name}
        topics = {
            topic: [left.pop(name) for name in names.split() if name in left]
            for topic, names in TOPICS.items()
        }
        return topics | {"More": list(left.values())}

    def family(self, name: str) -> list[Command]:
        """A command and its subcommands."""
        return [command for command in self if command.name.split()[0] == name]

    def registered(self, name: str, rest: str) -> tuple[Command, str] | None:
        """The command that a line names, and its arguments."""
        word, after = [*rest.split(maxsplit=1), "", ""][:2]
        if subcommand := self._commands.get(f"{name} {word.lower()}"):
            return subcommand, after
        return (self._commands[name], rest) if name in self._commands else None

    async def find(self, name: str, rest: str, scope: Scope) -> tuple[Command, str] | None:
        if found := self.registered(name, rest):
            return found
        for finder in self.finders:
            if command := await finder(name, scope):
                return command, rest
        return self.registered(_ALIASES.get(name, name), rest)


def parse(line: str) -> tuple[str, str] | None:
    """The name and the rest of a line that has a command's shape. `/etc/hosts` has not."""
    match = _COMMAND.fullmatch(line.strip())
    return (match[1].lower(), match[2] or "") if match else None
