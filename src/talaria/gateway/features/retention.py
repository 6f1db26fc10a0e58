"""Erases history that has outlived `retention`."""

from talaria.core.conversation.retention import Retention
from talaria.gateway.app import App


def install(app: App) -> None:
    app.dispatcher.add(Retention(app.db, app.config, app.sessions, app.clock).queue)
