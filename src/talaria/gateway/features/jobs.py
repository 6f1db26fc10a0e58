"""Scheduled jobs."""

from talaria.core.commands.cron import cron_commands
from talaria.core.jobs.manager import Jobs
from talaria.core.jobs.scheduler import Scheduler
from talaria.core.tools.cronjob import CronjobTool
from talaria.gateway.app import App


def install(app: App) -> Jobs:
    scheduler = Scheduler(app.db, app.people, app.errands, app.commands, app.clock)
    jobs = Jobs(app.db, app.config, scheduler)
    app.dispatcher.add(scheduler.queue)
    app.tools.add(CronjobTool(jobs, app.executor).tool)
    app.commands.add(*cron_commands(jobs))
    app.hooks.turn_ended.append(scheduler.turn_ended)
    app.hooks.person_forgotten.append(jobs.person_forgotten)
    app.hooks.audience_moved.append(jobs.audience_moved)
    return jobs
