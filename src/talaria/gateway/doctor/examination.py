"""All the checks, run side by side and reported in order."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping
from typing import Any

from talaria.config.files import BadSettings
from talaria.config.home import Home
from talaria.config.loading import Config
from talaria.config.settings import Settings
from talaria.core.conversation.models import beside
from talaria.gateway import instance, logs
from talaria.gateway.doctor import database, machine
from talaria.gateway.doctor.database import Stored
from talaria.gateway.doctor.findings import Finding, attempt
from talaria.gateway.doctor.models import try_model
from talaria.gateway.doctor.platforms import mail_authentication, platforms_on, try_platform

Check = Coroutine[Any, Any, Finding]


async def examine(
    environ: Mapping[str, str], profile: str, *, download: bool
) -> AsyncIterator[Finding]:
    home, config = Home.from_environment(environ), None
    try:
        config = Config(environ)
    except (BadSettings, OSError) as error:
        remedy = "Mend that, and check again. The model and the platforms were not checked."
        yield Finding("settings", "failed", str(error), remedy)
    else:
        if profile not in config.profiles:
            raise BadSettings(f"There is no profile {profile}; see `talaria profile list`")
        logs.configure(config, serving=False)
        for warning in config.warnings:
            yield Finding("settings", "warning", warning, "It is ignored; rename or remove it.")
        if not config.warnings:
            yield Finding("settings", "ok", "Every setting is known and valid.")
    stored = Stored()
    yield await database.examine(home, config, stored)
    permissions = "Check who owns the home."
    checks: list[Check] = [
        attempt("disk", machine.disk(home), permissions),
        attempt("file modes", machine.file_modes(home), permissions),
        attempt(
            "gateway", _gateway(home, platforms_on(config()) if config else [], stored), permissions
        ),
    ]
    if config:
        settings = config(profile)
        checks.append(attempt("sandbox", machine.sandbox(home, settings), "Check bubblewrap."))
        checks += _platforms(config(), stored)
        checks += _models(settings, stored.models.get(profile), download)
    async with asyncio.TaskGroup() as group:
        for task in [group.create_task(check) for check in checks]:
            yield await task


def _models(settings: Settings, chosen: str | None, download: bool) -> Iterator[Check]:
    main = settings.model
    named = [("model", main), *(("fallback model", model) for model in settings.fallback_models)]
    if settings.auxiliary_model:
        named.append(("auxiliary model", settings.auxiliary_model))
    if chosen and all(model.name != chosen for _, model in named):
        named.append(("/model", main.model_copy(update={"name": chosen, "context_tokens": None})))
    for check, model in named:
        yield try_model(check, beside(model, main), settings, download=download)


def _platforms(settings: Settings, stored: Stored) -> Iterator[Check]:
    on = platforms_on(settings)
    for name in on:
        yield try_platform(name, settings)
    if "email" in on:
        yield mail_authentication(settings)
    if stored.readable or not on:
        yield _owners(on, [*settings.owners, *stored.owners])


async def _owners(platforms: list[str], owners: list[str]) -> Finding:
    if not platforms:
        detail = "None is connected, so it answers only in the web chat and the terminal."
        return Finding("platforms", "skipped", detail, "`talaria setup` adds one.")
    if reachable := sorted({owner for owner in owners if owner.partition(":")[0] in platforms}):
        return Finding("owners", "ok", ", ".join(reachable))
    detail = "No account on a platform is an owner, so none can approve people or shared lessons."
    return Finding("owners", "warning", detail, "`talaria setup` makes you one.")


async def _gateway(home: Home, platforms: list[str], stored: Stored) -> Finding:
    if not (gateway := instance.running(home)):
        return Finding("gateway", "skipped", "It is not running here.", "`talaria` starts it.")
    detail = f"It is running, as process {gateway.pid}"
    for name in platforms if stored.readable else ():
        if (health := stored.platforms.get(name)) is None or health.state == "stopped":
            remedy = f"Restart it once the check of {name} passes."
            return Finding("gateway", "warning", f"{detail}, but without {name}.", remedy)
    return Finding("gateway", "ok", f"{detail}.")
