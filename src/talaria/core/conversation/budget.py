"""Daily limits on tokens."""

from datetime import datetime

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.conversation.notices import Notices
from talaria.core.errors import OverBudget
from talaria.core.markup import literal
from talaria.core.ports import Database
from talaria.core.store import people, usage
from talaria.core.store.usage import Payer


@serviceclass
class Budget:
    config: Config
    db: Database
    notices: Notices
    clock: Clock

    def midnight(self, profile: str) -> float:
        """When today began, in the profile's time zone."""
        now = datetime.fromtimestamp(self.clock.now(), self.config.zone(profile))
        return now.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()

    async def check(self, payer: Payer) -> None:
        limits = self.config(payer.profile).budget
        if not limits.daily_tokens and not limits.daily_tokens_per_person:
            return
        midnight = self.midnight(payer.profile)
        everyone, own = await usage.tokens_since(self.db, payer, midnight)
        if limits.daily_tokens and everyone >= limits.daily_tokens:
            whose, key, limit = f"The profile {payer.profile}", "daily_tokens", limits.daily_tokens
        elif (each := limits.daily_tokens_per_person) and own >= each:
            person = await people.by_id(self.db, payer.person_id or "")
            whose, key, limit = (
                person.name if person else "Somebody",
                "daily_tokens_per_person",
                each,
            )
        else:
            return
        await self.notices.alert(
            f"budget:{payer.profile}:{whose}:{midnight}",
            f"{literal(whose)} has used today's budget of {limit:,} tokens (`budget.{key}`).",
        )
        raise OverBudget("Today's token budget is used up. It starts again at midnight.")
