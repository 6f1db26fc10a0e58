"""One case, answered again by one side."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from talaria.core.classes import serviceclass, valueclass
from talaria.core.clock import Clock
from talaria.core.conversation.models import Models
from talaria.core.conversation.prompt import Prompts
from talaria.core.conversation.request import build_request
from talaria.core.errors import ContextOverflow, Invalid, OverBudget
from talaria.core.knowledge.lessons import Skill
from talaria.core.knowledge.skill_format import SKILL_FILE
from talaria.core.knowledge.skills import INVOKED, Skills, bare_name
from talaria.core.learning.outcomes.record import Cost
from talaria.core.learning.trials.bench import Bench
from talaria.core.learning.trials.cases import Case, Recording, key_of
from talaria.core.parts import Completion, Context, Message, ModelRequest, ToolCall, ToolResult
from talaria.core.store.usage import Payer
from talaria.core.tools.executor import Executor
from talaria.core.tools.file_view import SKILLS
from talaria.core.tools.registry import Tool
from talaria.core.tools.skills import ViewArguments
from talaria.core.turn import Turn

MOST_STEPS = 25
NOT_ON_RECORD = "Error: this call cannot be made just now."
NOT_KEPT = "Noted."


@dataclass
class Purse:
    """Makes a trial's model calls until its tokens are spent."""

    models: Models
    payer: Payer
    limit: int
    spent: int = 0

    async def complete(self, request: ModelRequest, *, auxiliary: bool = False) -> Completion:
        if self.spent >= self.limit:
            raise OverBudget(f"Its {self.limit:,} tokens (budget.trial_tokens) were spent.")
        completion = await self.models.complete(self.payer, request, auxiliary=auxiliary)
        self.spent += completion.usage.input_tokens + completion.usage.output_tokens
        return completion


@valueclass
class Replay:
    steps: list[Message]
    answered: bool
    off_record: bool  # it wanted something that neither the recording nor the bench could give
    cost: Cost


@serviceclass
class Replayer:
    prompts: Prompts
    skills: Skills
    executor: Executor
    bench: Bench
    clock: Clock

    async def replay(
        self, asker: Turn, case: Case, recording: Recording, shelf: "Shelf", purse: Purse
    ) -> Replay:
        model = await self.executor.models.describe(asker.scope.profile)
        stable = await self.prompts.stable(asker.scope.profile, model)
        system = map(shelf.unlisted, await self.prompts.write(stable, asker.scope, asker.place))
        tools = self.executor.registry.offered(asker.scope.person.role)
        *earlier, last = *case.lead_in, *case.request
        opening = [*earlier, replace(last, parts=(*await shelf.loaded(asker), *last.parts))]
        turn, prompt = replace(asker, messages=list(opening)), tuple(system)
        began, spent, answered = self.clock.now(), purse.spent, False
        async with self.bench.open(turn, shelf.files) as bench:
            bench.registry.add(shelf.tool)
            stage = _Stage(turn, recording, bench, self.executor)
            for step in range(MOST_STEPS):
                request = build_request(prompt, turn.messages, tools, images=model.sees_images)
                try:
                    completion = await purse.complete(request)
                except ContextOverflow:
                    break
                message = replace(completion.message, turn_id=-1 - step)  # call ids may repeat
                turn.messages.append(message)
                if answered := not message.calls:
                    break
                results = [await stage.answer(call) for call in message.calls]
                turn.messages.append(Message("tool", tuple(results), turn_id=message.turn_id))
        steps = turn.messages[len(opening) :]
        failures = [result.failed for step in steps for result in step.results]
        cost = Cost(len(failures), sum(failures), purse.spent - spent, self.clock.now() - began)
        return Replay(steps, answered, stage.off_record, cost)


@dataclass
class Shelf:
    """The library as one side has it: all as it is, but for the skill on trial."""

    skills: Skills
    name: str
    skill: Skill | None

    @property
    def tool(self) -> Tool[ViewArguments]:
        return Tool("skill_view", "", ViewArguments, self._view, read_only=True)

    def unlisted(self, layer: str) -> str:
        """The catalogue's line describes the skill as it is now, which may be neither side's."""
        lines = layer.split("\n")
        return "\n".join(line for line in lines if not line.startswith(f"- {self.name}: "))

    async def loaded(self, turn: Turn) -> list[Context]:
        if self.skill is None:
            return []
        return [Context(await self.skills.render(turn.scope, self.skill), INVOKED + self.name)]

    async def files(self, turn: Turn, name: str) -> Mapping[str, bytes] | None:
        skill = await self._find(turn, name)
        return await self.skills.bytes_of(skill.content) if skill else None

    async def _view(self, arguments: ViewArguments, turn: Turn) -> str:
        if (skill := await self._find(turn, arguments.name)) is None:
            raise Invalid(f"There is no skill called {arguments.name[:64]!r}.")
        return await self.skills.render(turn.scope, skill, arguments.file_path or SKILL_FILE)

    async def _find(self, turn: Turn, name: str) -> Skill | None:
        if bare_name(name) == self.name:
            return self.skill
        return await self.skills.find(turn.scope, name)


@dataclass
class _Stage:
    """Answers a replay's calls. Of the gateway's own tools it runs one, which can only read."""

    turn: Turn
    recording: Recording
    bench: Executor
    live: Executor
    off_record: bool = False
    _made: Counter[tuple[str, str]] = field(default_factory=Counter)

    async def answer(self, call: ToolCall) -> ToolResult:
        if call.name in ("memory", "skill_manage"):
            return ToolResult(call.id, call.name, NOT_KEPT)
        key = key_of(call)
        saves = '"save_to":' in key[1]
        # It runs even if it is on record, so that later calls find the files that it writes.
        on_bench = await self.bench.registry.find(call.name, self.turn)
        ran = await self.bench.run(call, self.turn) if on_bench else None
        if (recorded := self.recording.get(key)) and not _reads_a_skill(call, ran):
            self._made[key] += 1
            self.off_record |= saves  # the file is not there
            return replace(recorded[min(self._made[key], len(recorded)) - 1], call_id=call.id)
        if ran:
            return ran
        if call.name == "sql_query" and not saves:
            return await self.live.run(call, self.turn)
        self.off_record = True
        return ToolResult(call.id, call.name, NOT_ON_RECORD, failed=True)


def _reads_a_skill(call: ToolCall, ran: ToolResult | None) -> bool:
    """What is on record came from the skill as it was then, which may be the other side's."""
    return ran is not None and (call.name == "skill_view" or f"{SKILLS}/" in call.arguments)
