"""Subagents."""

from talaria.core.tools.delegation import Delegation
from talaria.gateway.app import App


def install(app: App) -> None:
    delegation = Delegation(app.db, app.agent)
    app.tools.add(delegation.tool)
    app.hooks.session_ended.append(delegation.session_ended)
