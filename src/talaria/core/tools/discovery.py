"""Rare tools cost nothing until the model looks for them."""

import json
import re
from typing import Any

from talaria.core.errors import Invalid
from talaria.core.tools.executor import RELAY
from talaria.core.tools.registry import Arguments, Output, Tool, ToolRegistry
from talaria.core.turn import Turn
from talaria.core.types import Json

MOST_FOUND = 8


class Query(Arguments):
    query: str = ""


class Relayed(Arguments):
    name: str
    arguments: dict[str, Any]


def discovery_tools(registry: ToolRegistry) -> list[Tool[Any]]:
    """Call it once every tool is registered, since the description names the unlisted ones."""
    rare = [tool for tool in registry if not tool.listed]

    async def find(arguments: Query, turn: Turn) -> Output:
        words = set(re.findall(r"[^\W_]{3,}", arguments.query.lower()))
        served = [t for search in registry.searchers for t in await search(arguments.query, turn)]
        usable = [tool for tool in (*rare, *served) if turn.scope.person.role.covers(tool.role)]
        ranked = sorted(usable, key=lambda tool: -_score(tool, words))
        found = ([tool for tool in ranked if _score(tool, words)] or ranked)[:MOST_FOUND]
        text = json.dumps([_described(tool) for tool in found], ensure_ascii=False)
        return Output(text, outside=any(tool not in rare for tool in found))

    async def relay(arguments: Relayed, turn: Turn) -> str:
        raise Invalid(f"{RELAY} cannot call itself.")  # the executor unwraps every other use

    names = [tool.name for tool in rare]
    if registry.searchers:
        names.append("those of MCP servers")
    if not names:
        return []
    description = f"Get the arguments of more tools: {', '.join(names)}."
    return [
        Tool("find_tools", description, Query, find, read_only=True),
        Tool(RELAY, "Call a tool that find_tools gave.", Relayed, relay),
    ]


def _described(tool: Tool[Any]) -> Json:
    """A server's schema is passed on as it is: only our own are known to survive compacting."""
    parameters = tool.spec.parameters if tool.schema is None else tool.schema
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def _score(tool: Tool[Any], words: set[str]) -> int:
    name, description = tool.name.lower(), tool.description.lower()
    return sum(2 * (word in name) + (word in description) for word in words)
