"""An OpenAI-compatible chat endpoint whose every answer comes from a Python callback."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web
from loopback import LoopbackServer

Json = dict[str, Any]

MODEL = "rig-model"
CONTEXT_TOKENS = 128_000
CHUNK_CHARACTERS = 32


@dataclass
class ToolCall:
    name: str
    arguments: Json


@dataclass
class Reply:
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()


@dataclass
class Failure:
    status: int
    retry_after: int | None = None


@dataclass
class ModelRequest:
    raw: bytes
    received_at: float = field(default_factory=time.monotonic)

    @property
    def body(self) -> Json:
        parsed: Json = json.loads(self.raw)
        return parsed


class FakeModel(LoopbackServer):
    """Serves `{url}/v1`. `respond` and `delay` may be replaced at any time."""

    def __init__(self, respond: Callable[[Json], str | Reply | Failure], delay: float = 0) -> None:
        super().__init__(
            {
                "/v1/chat/completions": self._complete,
                "/v1/models": self._describe,
                f"/v1/models/{MODEL}": self._describe,
            }
        )
        self.respond = respond
        self.delay = delay  # seconds before the first byte
        self.requests: list[ModelRequest] = []
        self.in_flight = 0
        self.peak_in_flight = 0

    async def _describe(self, request: web.Request) -> web.Response:
        card = {"id": MODEL, "object": "model", "created": 0, "owned_by": "rig"}
        card |= {"context_length": CONTEXT_TOKENS, "max_model_len": CONTEXT_TOKENS}
        listing = {"object": "list", "data": [card]}
        return web.json_response(card if request.path.endswith(MODEL) else listing)

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        record = ModelRequest(await request.read())
        self.requests.append(record)
        completion_id, body = f"rig{len(self.requests)}", record.body
        outcome = self.respond(body)
        if isinstance(outcome, Failure):
            return _error(outcome)
        await self._think()

        reply = Reply(outcome) if isinstance(outcome, str) else outcome
        message = _message(reply, completion_id)
        finish = "tool_calls" if reply.tool_calls else "stop"
        read, written = len(record.raw) // 4, len(json.dumps(message)) // 4
        usage = {"prompt_tokens": read, "completion_tokens": written}
        usage["total_tokens"] = read + written
        head = {"id": completion_id, "created": int(time.time()), "model": MODEL}
        if not body.get("stream"):
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            whole = {"object": "chat.completion", "choices": choices, "usage": usage}
            return web.json_response(head | whole)

        head["object"] = "chat.completion.chunk"
        chunks: list[Json] = [_chunk(delta) for delta in _deltas(message)] + [_chunk({}, finish)]
        if (body.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for chunk in chunks:
            await response.write(f"data: {json.dumps(head | chunk)}\n\n".encode())
        await response.write_eof(b"data: [DONE]\n\n")
        return response

    async def _think(self) -> None:
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay)
        finally:
            self.in_flight -= 1


def _error(failure: Failure) -> web.Response:
    kind = "rate_limit_exceeded" if failure.status == 429 else "server_error"
    headers = {} if failure.retry_after is None else {"Retry-After": str(failure.retry_after)}
    error = {"message": kind.replace("_", " "), "type": kind, "code": kind}
    return web.json_response({"error": error}, status=failure.status, headers=headers)


def _message(reply: Reply, completion_id: str) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    for index, call in enumerate(reply.tool_calls):
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        wire = {"id": f"call_{completion_id}_{index}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(wire)
    return message


def _chunk(delta: Json, finish: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for piece in _pieces(message["content"] or ""):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls", [])):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield {"tool_calls": [opening]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text: str) -> list[str]:
    return [text[at : at + CHUNK_CHARACTERS] for at in range(0, len(text), CHUNK_CHARACTERS)]
