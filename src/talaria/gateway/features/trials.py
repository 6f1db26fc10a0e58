"""`/skills trial`, and its result beside a diff."""

from talaria.core.commands.trials import TrialCommand
from talaria.core.learning.trials.bench import Bench
from talaria.core.learning.trials.replay import Replayer
from talaria.core.learning.trials.trial import Trials
from talaria.gateway.app import App
from talaria.gateway.features import knowledge, tools


def install(app: App) -> Trials:
    known, box = app.use(knowledge.install), app.use(tools.install)
    bench = Bench(app.config, box.workspaces, box.sandbox, app.executor)
    replayer = Replayer(app.prompts, known.skills, app.executor, bench, app.clock)
    trials = Trials(app.db, app.config, replayer)
    command = TrialCommand(app.db, known, trials, app.people, app.outbox, app.dispatcher)
    app.commands.add(command.command)
    app.dispatcher.add(command.queue)
    known.decisions.annotators.append(trials.annotation)
    app.hooks.audience_moved.append(trials.audience_moved)
    app.hooks.person_forgotten.append(trials.person_forgotten)
    return trials
