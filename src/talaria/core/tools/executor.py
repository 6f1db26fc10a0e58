"""Runs the calls that a model makes. Whatever happens, each one gets a result."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

import structlog
from pydantic import BaseModel, ValidationError

from talaria.core.classes import serviceclass, valueclass
from talaria.core.conversation.journal import Journal
from talaria.core.conversation.models import Models
from talaria.core.errors import Invalid, LeaseLost, StoreUnavailable, TalariaError
from talaria.core.markup import shortened, storable
from talaria.core.masking import Masker
from talaria.core.parts import Message, ToolCall, ToolResult
from talaria.core.tools.registry import Output, Risk, Tool, ToolRegistry
from talaria.core.turn import Turn

log = structlog.get_logger()

RELAY = "call_tool"  # how a model calls a tool that its request does not list
RESULT_CHARACTERS = 40_000
MOST_AT_ONCE = 8
FAULTS_NAMED = 5
PIECE_CHARACTERS = 1 << 18
UNKNOWN_OUTCOME = (
    "Outcome unknown: the gateway restarted during this call, which may or may not have taken"
    " effect. Check, or ask the person, before running it again."
)

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]|[\ud800-\udfff]")


@valueclass
class _Bound:
    call: ToolCall
    tool: Tool[Any]
    arguments: BaseModel


@serviceclass
class Executor:
    registry: ToolRegistry
    models: Models
    mask: Masker
    approve: Callable[[Turn, ToolCall, Risk], Awaitable[None]] | None = None
    """Returns once the call is approved, and raises `Invalid` if it is not."""
    keep_output: Callable[[Turn, str, Output], Awaitable[str]] | None = None
    """Saves an oversized result under a name, and returns its path."""

    async def run_all(self, calls: Sequence[ToolCall], journal: Journal) -> None:
        """Calls that only read run side by side. One with side effects waits for those before."""
        reading: list[_Bound] = []
        for call in calls:
            try:
                bound = await self._bind(call, journal.turn)
            except TalariaError as error:
                await journal.append(_message(await self._failed(call, error, journal.turn)))
                continue
            if not bound.tool.read_only or len(reading) == MOST_AT_ONCE:
                await self._run_together(reading, journal)
                reading = []
            if bound.tool.read_only:
                reading.append(bound)
            else:
                await self._run_together([bound], journal)
        await self._run_together(reading, journal)

    async def run(self, call: ToolCall, turn: Turn) -> ToolResult:
        """Run one call of background work, which keeps no journal."""
        try:
            return await self._run(await self._bind(call, turn), turn, None)
        except Invalid as error:
            return await self._failed(call, error, turn)

    async def risk_of(self, call: ToolCall, turn: Turn) -> Risk | None:
        """What a call would have to be approved for, without running it."""
        try:
            bound = await self._bind(call, turn)
            return await bound.tool.risk(bound.arguments, turn) if bound.tool.risk else None
        except Invalid:
            return None

    async def _run_together(self, calls: list[_Bound], journal: Journal) -> None:
        if not calls:
            return
        tasks = [asyncio.create_task(self._run(call, journal.turn, journal)) for call in calls]
        try:
            results = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        await journal.append(_message(*results))

    async def _bind(self, call: ToolCall, turn: Turn) -> _Bound:
        name, given = call.name, _decoded(call.arguments)
        if name == RELAY:
            name, given = str(given.get("name")), given.get("arguments") or {}
            given = _decoded(given) if isinstance(given, str) else given
        tool = await self.registry.find(name, turn)
        if tool is None or (turn.tools is not None and name not in turn.tools):
            raise Invalid(f"There is no tool called {shortened(name, 200)} here.")
        if not turn.scope.person.role.covers(tool.role):
            raise Invalid(f"A {turn.scope.person.role} may not use {name}.")
        try:
            return _Bound(call, tool, tool.arguments.model_validate(given))
        except ValidationError as error:
            raise Invalid(f"Wrong arguments, so nothing was run. {_faults(error, name)}") from None

    async def _run(self, bound: _Bound, turn: Turn, journal: Journal | None) -> ToolResult:
        call, tool = bound.call, bound.tool
        journal = None if tool.read_only else journal
        try:
            if journal and await journal.has_started(call.id):
                raise Invalid(UNKNOWN_OUTCOME)
            if tool.risk and (risk := await tool.risk(bound.arguments, turn)):
                if self.approve is None:
                    raise Invalid("This call needs approval, which cannot be asked for here.")
                await self.approve(turn, call, risk)
            if journal:
                await journal.start_call(call.id)
            async with asyncio.timeout(tool.deadline):
                output = await tool.run(bound.arguments, turn)
        except (LeaseLost, StoreUnavailable):
            raise
        except TalariaError as error:
            return await self._failed(call, error, turn)
        except TimeoutError:
            late = f"{tool.name} did not finish within {tool.deadline:g} seconds, and was ended."
            return await self._failed(call, late, turn)
        except Exception as error:
            log.exception("A tool failed", tool=tool.name)
            return await self._failed(call, f"{tool.name} failed: {error!r}", turn)
        return await self._result(call, Output(output) if isinstance(output, str) else output, turn)

    async def _failed(self, call: ToolCall, reason: object, turn: Turn) -> ToolResult:
        return await self._result(call, Output(f"Error: {reason}", failed=True), turn)

    async def _result(self, call: ToolCall, output: Output, turn: Turn) -> ToolResult:
        if len(output.text) > PIECE_CHARACTERS:
            text = await asyncio.to_thread(self._cleaned, output.text)
        else:
            text = self._cleaned(output.text)
        window = (await self.models.describe(turn.scope.profile)).context_tokens
        limit = min(RESULT_CHARACTERS, max(window, 2000))  # about a quarter of the window
        if len(text) > limit:
            note = f"[Cut: these are the first {limit:,} of {len(text):,} characters."
            if self.keep_output and turn.id is not None:
                try:
                    path = await self.keep_output(turn, call.name, replace(output, text=text))
                    note += f" All of it is in {path}"
                except (TalariaError, OSError) as error:
                    log.warning("A long result could not be saved", reason=str(error))
            text = f"{text[:limit]}\n{note}]"
        return ToolResult(call.id, call.name, text, output.failed, output.outside)

    def _cleaned(self, text: str) -> str:
        """In pieces, and copied only if need be, since each such step holds the GIL to its end."""
        pieces = [text[at : at + PIECE_CHARACTERS] for at in range(0, len(text), PIECE_CHARACTERS)]
        mended = [storable(piece) for piece in pieces]
        return self.mask(text if mended == pieces else "".join(mended))


def _faults(error: ValidationError, tool: str) -> str:
    named = []
    for fault in error.errors(include_url=False, include_context=False)[:FAULTS_NAMED]:
        where = shortened(".".join(map(str, fault["loc"])), 200)
        named.append(f"{where or tool}: {fault['msg']}")
    if more := error.error_count() - len(named):
        named.append(f"and {more:,} more")
    return "; ".join(named)


def _decoded(arguments: str) -> dict[str, Any]:
    try:
        given = json.loads(arguments)
        if _SURROGATE.search(arguments):  # once decoded, only those without a partner are left
            given = json.loads(storable(json.dumps(given, ensure_ascii=False)))
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise Invalid("The arguments were cut off or are not a JSON object, so nothing was run.")
    return given


def _message(*results: ToolResult) -> Message:
    return Message("tool", results)
