"""The loop of a turn: ask the model, run what it calls, and ask again until it answers."""

from collections import Counter
from dataclasses import replace

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import DAY, Clock
from talaria.core.conversation.journal import Journal
from talaria.core.conversation.models import Models
from talaria.core.conversation.progress import Progress
from talaria.core.conversation.prompt import Prompts
from talaria.core.conversation.request import build_request
from talaria.core.conversation.sessions import Sessions
from talaria.core.errors import ContextOverflow, Stuck
from talaria.core.hooks import Hooks
from talaria.core.ids import new_id
from talaria.core.markup import storable
from talaria.core.masking import Masker
from talaria.core.parts import Completion, Context, Message, ModelInfo, Part, Text, ToolCall
from talaria.core.store import conversations
from talaria.core.store.usage import Payer
from talaria.core.tools.executor import Executor
from talaria.core.turn import Turn

EMPTY_ANSWERS = 2  # how often a model that says nothing is asked again
LONGEST_EPOCH = DAY  # so that a chat that never pauses still gets a fresh prompt
_NUDGE = Context("Your reply was empty. Answer the person now, in words.", "nudge")
_TOO_LONG = "This conversation no longer fits the model's window. Send /new to start afresh."


@serviceclass
class Agent:
    config: Config
    models: Models
    prompts: Prompts
    sessions: Sessions
    executor: Executor
    hooks: Hooks
    mask: Masker
    clock: Clock

    async def run(self, journal: Journal, progress: Progress) -> Message:
        """Go on from the turn's last committed step, and return the answer, not yet committed."""
        turn, empty_answers = journal.turn, 0
        while True:
            if calls := _unanswered(turn):
                progress.working([call.name for call in calls])
                await self.executor.run_all(calls, journal)
                await journal.take_steering()
            completion = await self._ask(journal, progress)
            message = self._tidied(completion, turn)
            if message.calls:
                self._check_limits(turn, message)
                await journal.append(message)
            elif message.text.strip():
                return message
            elif completion.stop == "refusal":
                raise Stuck("The model declined to answer this.")
            elif (empty_answers := empty_answers + 1) > EMPTY_ANSWERS:
                raise Stuck("The model returned nothing.")
            else:
                await journal.append(Message("user", (_NUDGE,)))

    async def enter_epoch(self, journal: Journal, model: ModelInfo) -> bool:
        """Give the turn's session a prompt. Returns whether it is new, and has yet to be stored."""
        turn = journal.turn
        stable = await self.prompts.stable(turn.scope.profile, model)
        if (prompt := turn.session.prompt) is not None:
            if prompt[0] == stable and not self._epoch_is_over(turn):
                return False
            async with journal.transaction() as tx:
                await self.sessions.end_epoch(tx, turn.session)
            await journal.reload()
        written = await self.prompts.write(stable, turn.scope, turn.place)
        turn.session = replace(turn.session, prompt=written, epoch_at=self.clock.now())
        return True

    def _epoch_is_over(self, turn: Turn) -> bool:
        idle = self.config(turn.scope.profile).agent.epoch_idle_seconds
        session, now = turn.session, turn.started_at
        return now - session.active_at > idle or now - session.epoch_at > LONGEST_EPOCH

    async def _ask(self, journal: Journal, progress: Progress) -> Completion:
        try:
            await self._make_room(journal, overflowed=False)
            return await self._complete(journal, progress)
        except ContextOverflow:
            if not await self._make_room(journal, overflowed=True):
                raise Stuck(_TOO_LONG) from None
        try:
            return await self._complete(journal, progress)
        except ContextOverflow:
            raise Stuck(_TOO_LONG) from None

    async def _make_room(self, journal: Journal, *, overflowed: bool) -> bool:
        if journal.stale:
            await journal.reload()
        changed = False
        for hook in self.hooks.make_room:
            changed |= await hook(journal.turn, overflowed)
        if changed:
            await journal.reload()
        return changed

    async def _complete(self, journal: Journal, progress: Progress) -> Completion:
        turn = journal.turn
        model = await self.models.describe(turn.scope.profile)
        if turn.session.prompt is None and await self.enter_epoch(journal, model):
            async with journal.transaction() as tx:
                conversations.freeze(tx, turn.session)
        tools = self.executor.registry.offered(turn.scope.person.role, turn.tools)
        prompt = turn.session.prompt or ()
        request = build_request(prompt, turn.messages, tools, images=model.sees_images)
        return await self.models.complete(Payer.of(turn), request, listener=progress)

    def _tidied(self, completion: Completion, turn: Turn) -> Message:
        """Make the answer safe to store, with call ids that the transcript has not used."""
        parts: list[Part] = []
        used: set[str] | None = None
        cut = completion.stop == "length"
        for part in completion.parts:
            if isinstance(part, Text):
                part = Text(self.mask(storable(part.text)))
            elif isinstance(part, ToolCall):
                used = used or {call.id for message in turn.messages for call in message.calls}
                call_id = part.id if part.id and part.id not in used else f"call_{new_id()}"
                used.add(call_id)
                # Nothing at all means no arguments, unless the answer was cut before they came.
                arguments = part.arguments.strip() or ("" if cut else "{}")
                part = ToolCall(call_id, storable(part.name), self.mask(storable(arguments)))
            parts.append(part)
        if cut and used is None and completion.message.text.strip():
            parts.append(Text("(Cut off at the model's limit. Say “continue” for the rest.)"))
        return Message("assistant", tuple(parts))

    def _check_limits(self, turn: Turn, message: Message) -> None:
        limits, own = self.config(turn.scope.profile).agent, turn.own
        if sum(earlier.role == "assistant" for earlier in own) >= limits.max_steps:
            raise Stuck(
                f"I reached the limit of {limits.max_steps} steps. Say “continue” to go on."
            )
        results = {result.call_id: result.text for earlier in own for result in earlier.results}
        made = [(c.name, c.arguments, results.get(c.id)) for earlier in own for c in earlier.calls]
        for call in message.calls:
            same = Counter(got for *asked, got in made if asked == [call.name, call.arguments])
            stuck = max(same.values(), default=0) >= limits.max_repeats
            if stuck or same.total() >= 3 * limits.max_repeats:
                raise Stuck(f"I kept repeating the same {call.name} call, so I stopped.")


def _unanswered(turn: Turn) -> list[ToolCall]:
    own = turn.own
    answered = {result.call_id for message in own for result in message.results}
    return [call for message in own for call in message.calls if call.id not in answered]
