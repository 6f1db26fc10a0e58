"""An answer being put together from a stream, whatever its wire format."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from talaria.adapters.models.requests import CHARACTERS_PER_TOKEN, all_parts, rough_tokens
from talaria.core.parts import Completion, ModelRequest, Reasoning, Text, ToolCall, Usage
from talaria.core.types import Json

Stop = Literal["end", "length", "refusal"]

_THINK, _END_THINK = "<think>", "</think>"


@dataclass(slots=True)
class CallDraft:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: Json = field(default_factory=dict)  # the provider's own fields, such as a signature


class Answer:
    def __init__(self, request: ModelRequest, on_text: Callable[[str], None]) -> None:
        self._request = request
        self._on_text = on_text
        self._text: list[str] = []
        self._opening = ""  # held back until it is known not to be thinking
        self.calls: list[CallDraft] = []
        self.usage: Usage | None = None
        self.stop: Stop | None = None

    def say(self, piece: str) -> None:
        """Add visible text. Some servers leave the model's thinking at its start, in tags."""
        if not self._text:
            self._opening = (self._opening + piece).lstrip()
            if self._opening.startswith(_THINK) and _END_THINK in self._opening:
                self._opening = self._opening.partition(_END_THINK)[2].lstrip()
            if _THINK.startswith(self._opening[: len(_THINK)]):
                return
            piece, self._opening = self._opening, ""
        if piece:
            self._text.append(piece)
            self._on_text(piece)

    def settle_ids(self) -> None:
        """Some servers leave ids out, or number every answer's calls from zero."""
        if not self.calls:
            return
        taken = {"", *(call.id for call in all_parts(self._request, ToolCall))}
        for call in self.calls:
            if call.id in taken:
                call.id = secrets.token_hex(5)[:9]
            taken.add(call.id)

    def completion(self, origin: str, reasoning: Json) -> Completion:
        text = "".join(self._text) or ("" if self._opening.startswith(_THINK) else self._opening)
        parts: list[Text | Reasoning | ToolCall] = []
        if reasoning:
            parts.append(Reasoning(origin, reasoning))
        if text:
            parts.append(Text(well_formed(text)))
        absent = "" if self.stop == "length" else "{}"  # cut off is not the same as none
        for call in self.calls:
            parts.append(ToolCall(call.id, call.name, well_formed(call.arguments) or absent))
        return Completion(tuple(parts), self.usage or self._estimate(text), self.stop or "end")

    def _estimate(self, text: str) -> Usage:
        """A budget must hold even when the server counts nothing."""
        written = len(text) + sum(len(call.arguments) for call in self.calls)
        return Usage(rough_tokens(self._request), written // CHARACTERS_PER_TOKEN + 1)


def well_formed(text: str) -> str:
    """Join the halves of a character that two events split. A lone half cannot be stored."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
