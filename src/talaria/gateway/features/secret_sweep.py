"""Erases pasted secrets from history when their epoch ends."""

from talaria.core.conversation.secret_sweep import SecretSweep
from talaria.gateway.app import App


def install(app: App) -> None:
    sweep = SecretSweep(app.db, app.sessions, app.dispatcher)
    app.hooks.epoch_ended.append(sweep.epoch_ended)
    app.hooks.make_room.insert(0, sweep.before_call)
    app.dispatcher.add(sweep.queue)
