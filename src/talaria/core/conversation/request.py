"""From a transcript to a request. It is pure, and repairs what a provider would refuse."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import assert_never

from talaria.core.markup import defused, fenced
from talaria.core.parts import (
    Context,
    Image,
    Message,
    ModelRequest,
    Outside,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    WireMessage,
    WirePart,
)

NO_RESULT = "This call was interrupted, and its outcome is unknown."


def build_request(
    system: Sequence[str],
    messages: Sequence[Message],
    tools: Sequence[ToolSpec] = (),
    *,
    images: bool = True,
) -> ModelRequest:
    """A longer transcript gives a request that only appends, so that providers' caches hit."""
    results = {(m.turn_id, result.call_id): result for m in messages for result in m.results}
    wire: list[WireMessage] = []
    for message in messages:
        if (key := "wire" if images else "blind wire") not in message.memo:
            message.memo[key] = _translated(message, images)
        if translated := message.memo[key]:
            wire.append(translated)
        if message.calls:
            wire.append(_answers(message, results))
    if wire and wire[0].role != "user":
        wire.insert(0, WireMessage("user", (Text("(The conversation began earlier.)"),)))
    return ModelRequest(tuple(filter(None, system)), tuple(wire), tuple(tools))


def _translated(message: Message, images: bool) -> WireMessage | None:
    if message.role != "assistant":
        shown = _joined(_shown(message.parts, images))
        return WireMessage("user", shown) if shown else None
    parts = tuple(
        part
        for part in message.parts
        if isinstance(part, Reasoning | ToolCall) or (isinstance(part, Text) and part.text.strip())
    )
    return WireMessage("assistant", parts) if message.calls or message.text.strip() else None


def _answers(message: Message, results: dict[tuple[int | None, str], ToolResult]) -> WireMessage:
    answers = (
        results.get((message.turn_id, call.id)) or ToolResult(call.id, call.name, NO_RESULT, True)
        for call in message.calls
    )
    return WireMessage("tool", tuple(map(_marked, answers)))


def _marked(result: ToolResult) -> ToolResult:
    if result.outside:
        return replace(result, text=fenced("outside", result.text, source=result.name))
    return result if result.text else replace(result, text="(no output)")


def _shown(parts: Iterable[Part], images: bool) -> Iterator[Text | Image]:
    for part in parts:
        match part:
            case Text():
                yield Text(defused(part.text))
            case Context():
                yield Text(fenced("context", part.text, about=part.label))
            case Outside():
                yield Text(fenced("outside", part.text, source=part.source))
            case Image():
                unseen = f"The image {part.name} was sent, but you cannot see images."
                yield part if images else Text(fenced("context", unseen))
            case Reasoning() | ToolCall() | ToolResult():
                pass
            case _:
                assert_never(part)


def _joined(parts: Iterable[Text | Image]) -> tuple[WirePart, ...]:
    """One text, since many servers take no list of parts unless there is an image."""
    shown = list(parts)
    text = "\n\n".join(part.text for part in shown if isinstance(part, Text) and part.text.strip())
    pictures = tuple(part for part in shown if isinstance(part, Image))
    return (*pictures, Text(text)) if text else pictures
