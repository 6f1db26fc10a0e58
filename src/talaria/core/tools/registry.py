"""What a tool is, and which ones there are."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from talaria.core.classes import valueclass
from talaria.core.parts import ToolSpec
from talaria.core.turn import Turn
from talaria.core.types import Json, Role


class Arguments(BaseModel):
    """Base of a tool's arguments. Unknown ones are ignored: skills written elsewhere pass some."""

    model_config = ConfigDict(defer_build=True, frozen=True)


A = TypeVar("A", bound=BaseModel)


@valueclass
class Output:
    text: str
    outside: bool = False  # it holds content that nobody here wrote
    failed: bool = False


@valueclass
class Risk:
    """Why a call has to be approved first."""

    summary: str  # exactly what would be done, in plain text
    grants: tuple[
        str, ...
    ] = ()  # all must be held, such as `host:example.org`; none: ask each time
    approver: Role = Role.MEMBER


@dataclass(frozen=True)
class Tool(Generic[A]):
    """`run` raises a `TalariaError` to tell the model what went wrong."""

    name: str
    description: str
    arguments: type[A]
    run: Callable[[A, Turn], Awaitable[str | Output]]
    read_only: bool = False  # safe to run again after a crash, and beside other calls
    role: Role = Role.MEMBER
    deadline: float = 60
    listed: bool = True  # False for a rare tool, which the model has to search for
    risk: Callable[[A, Turn], Awaitable[Risk | None]] | None = None
    schema: Json | None = None  # in place of the one that `arguments` gives

    @cached_property
    def spec(self) -> ToolSpec:
        schema = self.schema or _schema_of(self.arguments)
        return ToolSpec(self.name, self.description, _compact(schema, schema.get("$defs", {})))


class ToolRegistry:
    def __init__(self) -> None:
        self._tools: dict[str, Tool[Any]] = {}
        self._offers: dict[tuple[Role, frozenset[str] | None], tuple[ToolSpec, ...]] = {}
        self.finders: list[Callable[[str, Turn], Awaitable[Tool[Any] | None]]] = []
        """Look up a tool that is not registered, such as an MCP server's."""
        self.searchers: list[Callable[[str, Turn], Awaitable[Sequence[Tool[Any]]]]] = []
        """Give those of such tools that match a query."""

    def add(self, *tools: Tool[Any]) -> None:
        self._tools.update((tool.name, tool) for tool in tools)
        self._offers.clear()

    def __iter__(self) -> Iterator[Tool[Any]]:
        return iter(self._tools.values())

    async def find(self, name: str, turn: Turn) -> Tool[Any] | None:
        if tool := self._tools.get(name):
            return tool
        for finder in self.finders:
            if tool := await finder(name, turn):
                return tool
        return None

    def offered(self, role: Role, only: frozenset[str] | None = None) -> tuple[ToolSpec, ...]:
        """What a request lists. It is the same from turn to turn, so that caches hit."""
        if (role, only) not in self._offers:
            self._offers[role, only] = tuple(
                tool.spec
                for tool in self
                if role.covers(tool.role) and (tool.listed if only is None else tool.name in only)
            )
        return self._offers[role, only]


@lru_cache(maxsize=128)
def _schema_of(arguments: type[BaseModel]) -> Json:
    return arguments.model_json_schema()


def _compact(given: Json | bool, definitions: Json, depth: int = 0) -> Json:
    """Drop what costs tokens and tells a model nothing, and inline references."""
    schema = _as_object(given)
    if reference := schema.get("$ref"):
        target = definitions.get(reference.rpartition("/")[2], {}) if depth < 8 else {}
        rest = {key: value for key, value in schema.items() if key != "$ref"}
        return _compact(_as_object(target) | rest, definitions, depth + 1)
    choices = [_as_object(choice) for choice in schema.get("anyOf", [])]
    choices = [choice for choice in choices if choice.get("type") != "null"]
    if len(choices) == 1:
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        return _compact(choices[0] | rest, definitions, depth)
    compact: Json = {}
    for key, value in schema.items():
        if key == "properties":
            compact[key] = {
                name: _compact(part, definitions, depth) for name, part in value.items()
            }
        elif key == "items" and isinstance(value, dict):
            compact[key] = _compact(value, definitions, depth)
        elif key == "anyOf":
            compact[key] = [_compact(choice, definitions, depth) for choice in choices]
        elif key not in ("title", "$defs") and not (key == "default" and value in (None, "", [])):
            compact[key] = value
    return compact


def _as_object(schema: Json | bool) -> Json:
    """`true` is a schema that anything fits, and `false` one that nothing does."""
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    return schema
