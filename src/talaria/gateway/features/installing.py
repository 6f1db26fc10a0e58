"""Installing other people's skills."""

from talaria.adapters.skill_sources import SkillSources
from talaria.core.commands.installing import InstallCommands
from talaria.core.commands.skills import SkillCommands
from talaria.core.learning.installing.installer import Installer
from talaria.gateway.app import App
from talaria.gateway.features import knowledge


def install(app: App) -> Installer:
    known = app.use(knowledge.install)
    installer = Installer(known, SkillSources(), app.mask)
    skills = SkillCommands(app.db, app.config, known)
    app.commands.add(*InstallCommands(app.config, known, skills, installer).all())
    return installer
