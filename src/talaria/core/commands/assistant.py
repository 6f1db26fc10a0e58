"""Commands that choose which assistant answers: its model and its profile."""

import asyncio
from collections.abc import Awaitable, Callable

from talaria.config.files import BadSettings
from talaria.config.home import PROFILE_NAME
from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.commands.waiting import drop_private
from talaria.core.conversation.models import Models
from talaria.core.conversation.sessions import Sessions
from talaria.core.errors import Invalid, WrongUsage
from talaria.core.markup import literal
from talaria.core.ports import Database
from talaria.core.store import conversations, marks
from talaria.core.types import Role


@serviceclass
class AssistantCommands:
    db: Database
    config: Config
    models: Models
    sessions: Sessions
    reload: Callable[[], Awaitable[None]]

    def all(self) -> list[Command]:
        owner = Role.OWNER
        return [
            Command("model", "Show or change the model", self.model, "[NAME|reset]"),
            Command("profile", "Show or change this chat's profile", self.profile, "[NAME]"),
            Command("profile list", "List the profiles", self.list_profiles, "", owner, True),
            Command("profile create", "Make a separate assistant", self.create, "NAME", owner),
        ]

    async def model(self, call: Call) -> Reply:
        profile = call.scope.profile
        if call.text:
            _only_owner(call, "the model")
            if len(call.words) > 1:
                raise WrongUsage("Use `/model NAME`, or `/model reset`.")
            async with self.db.transaction() as tx:
                if call.text.lower() == "reset":
                    marks.remove(tx, f"model:{profile}")
                else:
                    marks.put(tx, f"model:{profile}", call.text, self.models.clock.now())
            await self.models.refresh()
        first, *others = (model.status() for model in self.models.chain(profile))
        lines = [f"Model: {literal(first)}", *(f"Fallback: {literal(other)}" for other in others)]
        return Reply("\n".join(lines), data={"model": first, "fallbacks": others})

    async def profile(self, call: Call) -> Reply:
        if not call.text:
            if call.scope.person.role is Role.OWNER:
                return await self.list_profiles(call)
            return Reply(f"This chat's profile is {literal(call.scope.profile)}.")
        _only_owner(call, "the profile")
        if not call.in_a_chat:  # later commands would act on that profile, whichever they named
            raise WrongUsage(
                "Use `/profile list` or `/profile create NAME`; `--profile` picks one."
            )
        await self._reload()
        if (name := call.text.lower()) not in self.config.profiles:
            raise Invalid(f"There is no profile {name}. `/profile create {name}` makes it.")
        erased = ""
        async with self.db.transaction() as tx:
            conversation = await conversations.get(tx, call.place.key)
            assert conversation
            conversations.choose_profile(tx, conversation.id, name)
            if name != conversation.session.profile:
                erased = await drop_private(tx, conversation)
                await self.sessions.begin(tx, conversation, profile=name, private=False)
        return Reply(f"{erased}This chat now talks to the profile {literal(name)}.")

    async def list_profiles(self, call: Call) -> Reply:
        data = [
            {"name": name, "current": name == call.scope.profile} for name in self.config.profiles
        ]
        lines = [
            f"- {literal(name)}{' (this one)' if name == call.scope.profile else ''}"
            for name in self.config.profiles
        ]
        return Reply("\n".join(lines), data=data)

    async def create(self, call: Call) -> Reply:
        name = call.text.lower()
        if not PROFILE_NAME.fullmatch(name):
            raise Invalid("A profile's name is up to 64 lower-case letters, digits, - and _.")
        if name in self.config.profiles:
            raise Invalid(f"The profile {name} exists already.")
        await asyncio.to_thread(self.config.home.profile(name).mkdir, parents=True, exist_ok=True)
        await self._reload()
        return Reply(
            f"Made the profile `{name}`. Send /profile {literal(name)} in a chat to talk to it."
        )

    async def _reload(self) -> None:
        try:
            await self.reload()
        except BadSettings as error:
            raise Invalid(f"The profiles cannot be read until this is mended: {error}") from None


def _only_owner(call: Call, what: str) -> None:
    if call.scope.person.role is not Role.OWNER:
        raise Invalid(f"Only an owner can change {what}.")
