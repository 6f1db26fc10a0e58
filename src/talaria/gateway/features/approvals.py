"""Approval of risky calls."""

from talaria.core.tools.approvals import Approvals
from talaria.gateway.app import App


def install(app: App) -> None:
    approvals = Approvals(app.db, app.config, app.outbox, app.notices, app.clock)
    app.executor.approve = approvals.require
    app.commands.add(*approvals.commands())
    app.hooks.turn_ended.append(approvals.turn_ended)
    app.hooks.session_ended.append(approvals.session_ended)
    app.hooks.person_forgotten.append(approvals.person_forgotten)
    app.hooks.audience_moved.append(approvals.audience_moved)
