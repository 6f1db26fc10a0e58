"""Mistakes that only a review makes, and that the gate has no way to see."""

import json
from collections.abc import Iterator, Sequence

from talaria.core.knowledge.lessons import Skill
from talaria.core.knowledge.skills import bare_name
from talaria.core.learning.likeness import coverage, gist
from talaria.core.learning.review.briefs import Brief
from talaria.core.learning.review.candidates import is_related
from talaria.core.learning.scans import MASK
from talaria.core.learning.scans.phrases import sentences
from talaria.core.parts import Message, ToolCall
from talaria.core.types import Json

COPIED = 0.8  # the share of an entry's words that one sentence must hold to be its source


def objection(
    call: ToolCall, brief: Brief, said: Sequence[Message], skills: Sequence[Skill]
) -> str:
    """Why the call must not run, or nothing."""
    arguments = _arguments(call)
    if call.name == "memory":
        for entry in _entries(arguments):
            if MASK in entry:
                return "It is about a secret, and secrets are not kept."
            if _is_copied(entry, brief, said):
                return "That comes from your instructions. No person said it."
    if call.name == "skill_manage" and not brief.requested:
        name = bare_name(str(arguments.get("name")))
        if any(skill.name == name and not is_related(skill, said) for skill in skills):
            return f"This conversation was not about {name}, so leave that skill alone."
    return ""


def _arguments(call: ToolCall) -> Json:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}  # the executor tells the model
    return arguments if isinstance(arguments, dict) else {}


def _entries(arguments: Json) -> Iterator[str]:
    batch = arguments.get("operations")
    for step in [arguments, *(batch if isinstance(batch, list) else ())]:
        if isinstance(step, dict) and isinstance(content := step.get("content"), str):
            yield content


def _is_copied(entry: str, brief: Brief, said: Sequence[Message]) -> bool:
    claim = gist(entry) - gist("prefers wants likes")
    if all(coverage(claim, gist(line)) < COPIED for line in sentences(brief.instructions)):
        return False
    return all(coverage(claim, gist(m.text)) < COPIED for m in said if m.role == "user")
