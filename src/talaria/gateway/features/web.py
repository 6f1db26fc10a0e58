"""The terminal, the web page and the API, as platforms like any other."""

from collections.abc import Sequence

from talaria.adapters.chat.local.adapter import LocalAdapter
from talaria.adapters.chat.local.desk import Desk
from talaria.adapters.chat.local.followers import Followers
from talaria.core.clock import DAY, HOUR
from talaria.core.ports import Queue, Transaction
from talaria.core.store import local_chat
from talaria.core.turn import Outcome, Turn
from talaria.core.types import LOCAL_PLATFORMS
from talaria.gateway.app import App


def install(app: App) -> Desk:
    followers = Followers(app.peers)

    async def end_draft(tx: Transaction, turn: Turn, outcome: Outcome) -> None:
        if turn.place.platform in LOCAL_PLATFORMS:
            tx.after_commit(lambda: followers.wake(turn.place, ""))

    async def follow_changes(tx: Transaction, message_ids: Sequence[int]) -> None:
        local_chat.follow_changes(tx, message_ids)

    async def with_retention() -> Sequence[str]:
        return [name for name in app.config.profiles if app.config(name).retention.attachment_days]

    async def drop_old_files(profile: str) -> None:
        if days := app.config(profile).retention.attachment_days:
            async with app.db.transaction() as tx:
                local_chat.drop_files(tx, profile, app.clock.now() - days * DAY)

    for platform in LOCAL_PLATFORMS:
        app.platforms.add(LocalAdapter(platform, app.db, app.sessions, followers))
    app.hooks.turn_ended.append(end_draft)
    app.hooks.messages_changed.append(follow_changes)
    app.dispatcher.add(Queue("local files", drop_old_files, with_retention, sweep_seconds=HOUR))
    return Desk(app.db, app.inbox, app.models, followers, app.clock)
