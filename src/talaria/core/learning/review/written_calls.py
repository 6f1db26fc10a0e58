"""Reads the calls that a model without tools has written as JSON, however it wrapped them."""

import json
import re
from collections.abc import Iterator

from talaria.core.ids import new_id
from talaria.core.parts import ToolCall
from talaria.core.types import Json

LONGEST_ANSWER = 200_000  # characters
MOST_OPENINGS = 200  # brackets from which JSON is tried
DEEPEST = 4

_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks in strings


def calls_in(answer: str) -> list[ToolCall]:
    text, position = answer[:LONGEST_ANSWER].rpartition("</think>")[2], 0
    calls: list[ToolCall] = []
    for opening in list(re.finditer(r"[\[{]", text))[:MOST_OPENINGS]:
        if opening.start() >= position:
            try:
                value, position = _DECODER.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            calls += _calls(value, DEEPEST)
    return calls


def _calls(value: object, depth: int) -> Iterator[ToolCall]:
    if isinstance(value, dict) and (call := _call(value)):
        yield call
    elif depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _calls(item, depth - 1)


def _call(fields: Json) -> ToolCall | None:
    if isinstance(arguments := fields.get("arguments"), dict):
        tool = fields.get("tool") or fields.get("name")
    else:
        arguments = {key: value for key, value in fields.items() if key != "tool"}
        named = "skill_manage" if "name" in fields and "action" in fields else None
        tool = fields.get("tool") or ("memory" if "target" in fields else named)
    return ToolCall(new_id(), tool, json.dumps(arguments)) if isinstance(tool, str) else None
